//! Changes in the memory findings of kernels that both recordings inspected.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use wavetap_base::units::number;
use wavetap_memory::{Error, Finding, Report};
use wavetap_store::Recording;
use wavetap_store::schema::{AccessKind, Coverage, Space, Word};

use crate::{Options, Presence, percent_change};

/// A source line's accesses of one space and kind, which waste something on at least one side.
#[derive(Serialize, Debug)]
pub struct MemoryChange {
    pub kernel: String,
    pub space: Word<Space>,
    pub kind: Word<AccessKind>,
    /// What the counts are of.
    pub unit: String,
    pub presence: Presence,
    pub a: Option<MemorySite>,
    pub b: Option<MemorySite>,
    /// In `excess`.
    pub change_percent: Option<f64>,
}

/// Counts are for one inspected launch, since the recordings may have inspected different numbers.
#[derive(Serialize, Debug)]
pub struct MemorySite {
    /// `file:line`, or else `function+offset`.
    pub place: String,
    pub code: Option<String>,
    pub pattern: Option<String>,
    pub needed: f64,
    pub used: f64,
    pub excess: f64,
}

impl MemorySite {
    fn of(finding: &Finding, launches: f64) -> Self {
        let each = |count: u64| count as f64 / launches;
        Self {
            place: finding.place(),
            code: finding.code().map(|code| code.trim().into()),
            pattern: finding.pattern.clone(),
            needed: each(finding.counts.needed),
            used: each(finding.counts.used),
            excess: each(finding.counts.excess()),
        }
    }

    /// Without the folder, since two checkouts are in two.
    pub fn short_place(&self) -> &str {
        Path::new(&self.place).file_name().and_then(|name| name.to_str()).unwrap_or(&self.place)
    }
}

/// The changes, largest first, and notes on what could not be compared.
pub fn compare(
    [a, b]: [&Recording; 2],
    options: &Options,
) -> Result<(Vec<MemoryChange>, Vec<String>), Error> {
    let read = |recording, model| {
        let chosen = options.kernels.as_ref();
        Report::read_some(recording, model, |_, name| chosen.is_none_or(|only| only.is_match(name)))
    };
    let refusal = |note: String| Ok((Vec::new(), vec![note]));
    let (mut of_a, mut of_b) = (read(a, None)?, read(b, None)?);
    match (of_a.dispatches.is_empty(), of_b.dispatches.is_empty()) {
        (true, true) => return Ok(Default::default()),
        (false, true) => {
            return refusal("Only A has memory findings, so none are compared.".into());
        }
        (true, false) => {
            return refusal("Only B has memory findings, so none are compared.".into());
        }
        (false, false) => {}
    }
    if of_a.model.name != of_b.model.name {
        let is_simulated = |of: &Report| of.dispatches.iter().all(|one| one.simulator.is_some());
        if is_simulated(&of_b) {
            of_b = read(b, Some(of_a.model))?;
        } else if is_simulated(&of_a) {
            of_a = read(a, Some(of_b.model))?;
        } else {
            let (a, b) = (&of_a.model.name, &of_b.model.name);
            return refusal(format!(
                "Memory findings are not compared, because A uses the hardware model {a}, and B uses {b}."
            ));
        }
    }
    Ok((changes([&of_a, &of_b]), notes([&of_a, &of_b])))
}

/// How many of each kernel's launches were seen at all. A sampled one counts as its share of one.
fn inspected(report: &Report) -> BTreeMap<&str, f64> {
    let mut launches = BTreeMap::new();
    for dispatch in report.dispatches.iter().filter(|dispatch| dispatch.coverage != Coverage::None)
    {
        *launches.entry(&*dispatch.kernel).or_default() += dispatch.share();
    }
    launches
}

fn notes(reports: [&Report; 2]) -> Vec<String> {
    let [in_a, in_b] = reports.map(|report| BTreeSet::from_iter(inspected(report).into_keys()));
    let (alone, mut notes) = (in_a.symmetric_difference(&in_b).count(), Vec::new());
    notes.extend((alone > 0).then(|| {
        let alone = number(alone as f64);
        format!("Memory findings leave out the kernels that only one side inspected ({alone}).")
    }));
    let [blocks_a, blocks_b] = reports.map(|report| {
        BTreeSet::from_iter(report.dispatches.iter().map(|one| (one.first_block, one.last_block)))
    });
    if blocks_a != blocks_b {
        notes.push("A and B inspected different blocks, so compare the ratio of used to needed, and not the totals.".into());
    }
    if reports.iter().flat_map(|report| &report.dispatches).any(|one| one.share() < 1.0) {
        notes.push(
            "Some memory counts are estimates for a whole launch, from a sample of its blocks."
                .into(),
        );
    }
    notes
}

fn changes(reports: [&Report; 2]) -> Vec<MemoryChange> {
    let launches = reports.map(inspected);
    let mut groups = BTreeMap::<_, [Vec<MemorySite>; 2]>::new();
    for (side, report) in reports.into_iter().enumerate() {
        let mut findings = Vec::from_iter(&report.findings);
        findings.retain(|one| launches.iter().all(|seen| seen.contains_key(&*one.kernel)));
        findings.sort_by_key(|one| one.line);
        for one in findings {
            let site = MemorySite::of(one, launches[side][&*one.kernel]);
            groups.entry((&one.kernel, one.space, one.kind)).or_default()[side].push(site);
        }
    }
    let excess = |site: &Option<MemorySite>| site.as_ref().map(|site| site.excess);
    let mut changes = Vec::new();
    for ((kernel, space, kind), [in_a, in_b]) in groups {
        let pairs = pair(in_a, in_b).into_iter();
        let wasteful = pairs.filter(|sites| sites.iter().any(|site| excess(site) > Some(0.0)));
        changes.extend(wasteful.map(|[a, b]| MemoryChange {
            kernel: kernel.clone(),
            space,
            kind,
            unit: reports[0].model.unit(space).into(),
            presence: Presence::of(&a, &b),
            change_percent: percent_change(excess(&a), excess(&b)),
            a,
            b,
        }));
    }
    let size = |change: &MemoryChange| {
        (excess(&change.b).unwrap_or(0.0) - excess(&change.a).unwrap_or(0.0)).abs()
    };
    changes.sort_by(|left, right| size(right).total_cmp(&size(left)));
    changes
}

/// An edit moves lines, so a line is first looked for by its text. Without text, places are trusted
/// only if all are the same, or one line might get its neighbour's counts.
fn pair(mut in_a: Vec<MemorySite>, mut in_b: Vec<MemorySite>) -> Vec<[Option<MemorySite>; 2]> {
    let [places_a, places_b] =
        [&in_a, &in_b].map(|sites| BTreeSet::from_iter(sites.iter().map(MemorySite::short_place)));
    let has_text = in_a.iter().chain(&in_b).all(|site| site.code.is_some());
    let (trusts_places, mut pairs) = (has_text || places_a == places_b, Vec::new());
    let same_text = |a: &MemorySite, b: &MemorySite| a.code.is_some() && a.code == b.code;
    let same_place =
        |a: &MemorySite, b: &MemorySite| trusts_places && a.short_place() == b.short_place();
    for is_same in [&same_text as &dyn Fn(&MemorySite, &MemorySite) -> bool, &same_place] {
        for a in std::mem::take(&mut in_a) {
            match in_b.iter().position(|b| is_same(&a, b)) {
                Some(position) => pairs.push([Some(a), Some(in_b.remove(position))]),
                None => in_a.push(a),
            }
        }
    }
    pairs.extend(in_a.into_iter().map(|a| [Some(a), None]));
    pairs.extend(in_b.into_iter().map(|b| [None, Some(b)]));
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each side's places and their text, which is unknown if empty. Gives the pairs of places.
    fn paired(sides: [&[(&str, &str)]; 2]) -> Vec<String> {
        let site = |&(place, code): &(&str, &str)| {
            let code = (!code.is_empty()).then(|| code.into());
            MemorySite {
                place: place.into(),
                code,
                pattern: None,
                needed: 1.,
                used: 1.,
                excess: 0.,
            }
        };
        let [in_a, in_b] = sides.map(|sites| sites.iter().map(site).collect());
        let place = |site: Option<MemorySite>| site.map_or("-".into(), |site| site.place);
        pair(in_a, in_b).into_iter().map(|sites| sites.map(place).join(" ")).collect()
    }

    #[test]
    fn a_moved_line_is_found_by_its_text_and_an_edited_one_by_its_place() {
        let before = [("a/k.cu:1", "w[9 * i]"), ("a/k.cu:2", "x[i]"), ("a/k.cu:3", "y[i]")];
        let after = [("b/k.cu:1", "w[i]"), ("b/k.cu:3", "x[i]"), ("b/k.cu:7", "z[i]")];
        let expected = ["a/k.cu:2 b/k.cu:3", "a/k.cu:1 b/k.cu:1", "a/k.cu:3 -", "- b/k.cu:7"];
        assert_eq!(paired([&before, &after]), expected);
    }

    #[test]
    fn without_text_places_match_only_if_none_moved() {
        let (before, after) = ([("f+0x10", ""), ("f+0x20", "")], [("f+0x20", ""), ("f+0x30", "")]);
        assert_eq!(paired([&before, &before]), ["f+0x10 f+0x10", "f+0x20 f+0x20"]);
        assert_eq!(paired([&before, &after]), ["f+0x10 -", "f+0x20 -", "- f+0x20", "- f+0x30"]);
    }
}
