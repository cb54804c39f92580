//! What is wrong with the request or with the data, in words.

use std::collections::{BTreeMap, BTreeSet};

use wavetap_base::words::{counted, some_listed};
use wavetap_counters::near::did_you_mean;
use wavetap_diagnose::Panel;
use wavetap_diagnose::profile::{Profile, Unmatched};
use wavetap_hotspots::Hotspots;
use wavetap_model::CaveatKind;

use super::{Analysis, Arguments, how_to_record};
use crate::{Result, print};

const MOST_UNMATCHED_LINES: usize = 5;
const MOST_OWN_FAULTS: usize = 8;
const MOST_IDS_IN_A_LINE: usize = 8;

/// Fails if there is nothing to analyse.
pub fn check_choice(arguments: &Arguments, profile: &Profile, hotspots: &Hotspots) -> Result<()> {
    let path = arguments.recording.display();
    let absent = arguments.dispatch.iter().find(|id| !profile.found_ids.contains(id));
    let problem = match (profile.ids, absent, &arguments.kernels, arguments.process) {
        (None, ..) => format!("{path} has no kernels"),
        _ if profile.columns.names.is_empty()
            && hotspots.kernels.iter().any(|it| it.samples > 0) =>
        {
            format!(
                "{path} has PC samples but no counters. `wavetap source` shows the samples. For a diagnosis too, \
             add a recording made with {}",
                how_to_record()
            )
        }
        _ if profile.columns.names.is_empty() && profile.unmatched.is_empty() => format!(
            "{path} has no counters. Collect them with {}. `wavetap summary` shows its times",
            how_to_record()
        ),
        (.., Some(process)) if !profile.processes.contains(&process) => {
            let known = &profile.processes;
            format!(
                "process {process} ran no kernel. These did: {}",
                some_listed(known, MOST_IDS_IN_A_LINE)
            )
        }
        (Some((lowest, highest)), Some(id), ..) => {
            format!("there is no dispatch {id}. The ids in {path} go from {lowest} to {highest}")
        }
        (.., Some(pattern), _) if profile.groups.is_empty() => format!(
            "--kernels `{pattern}` matches no chosen dispatch. `wavetap summary {path} --full-names` lists the kernels"
        ),
        _ => return Ok(()),
    };
    // One of them may be the cause.
    print::caveats(&profile.caveats);
    Err(problem.into())
}

/// Fails if a metric, a counter, a constant or an architecture that was named is unknown.
pub fn check_names(analysis: &Analysis) -> Result<()> {
    let (arguments, profile) = (analysis.arguments, analysis.profile);
    let is_shown = |panel: &Panel, name: &String| {
        let ids = panel.expand(std::slice::from_ref(name));
        panel.model.catalogue.set(name).is_some() || ids.iter().any(|id| panel.knows(id))
    };
    let panels = || analysis.panels.iter();
    let unshown = arguments.show.iter().filter(|name| !panels().any(|one| is_shown(one, name)));
    let unexplained = arguments.explain.iter().filter(|name| !panels().any(|one| one.knows(name)));
    if let Some(name) = unshown.chain(unexplained).next() {
        let model = &profile.models[profile.groups.first().map_or(0, |group| group.model)];
        if model.catalogue.set(name).is_some() {
            return Err(
                format!("{name} is a set. Use --show {name}, and explain one of those").into()
            );
        }
        let near =
            model.catalogue.did_you_mean(name, profile.columns.names.iter().map(|one| &**one));
        let hint = if near.is_empty() { ". `--show all` has every metric" } else { &near };
        let device = model.title();
        return Err(format!(
            "{name} is not a metric or a set for {device}, and not a counter that was collected{hint}"
        )
        .into());
    }
    let constants: BTreeSet<_> = panels().flat_map(Panel::constant_names).collect();
    if let Some((name, _)) =
        arguments.constant.iter().find(|(name, _)| !constants.contains(&**name))
    {
        let near = did_you_mean(name, constants);
        return Err(format!("no metric uses a constant called {name}{near}").into());
    }
    match &arguments.architecture {
        Some(name) if !panels().any(Panel::has_counter_metrics) => Err(format!(
            "there are no metrics for the architecture {name}. Give one such as gfx942 or sm_90, or a --metrics file"
        )
        .into()),
        _ => Ok(()),
    }
}

pub fn check_strictly(analysis: &Analysis) -> Result<()> {
    let profile = analysis.profile;
    let problem = match (unmatched_dispatches(&profile.unmatched), &profile.shortfall) {
        _ if !analysis.arguments.strict => return Ok(()),
        (0, None) => return Ok(()),
        (0, Some(loss)) => loss.text.clone(),
        (count, _) => format!(
            "{} could not be joined to every pass. --unmatched lists them",
            counted(count, "dispatch")
        ),
    };
    Err(format!("--strict: {problem}").into())
}

fn unmatched_dispatches(all: &[Unmatched]) -> usize {
    let known = BTreeSet::from_iter(all.iter().filter_map(|one| one.dispatch));
    known.len() + all.iter().filter(|one| one.dispatch.is_none()).count()
}

/// A mistyped name passes for a counter, and a file for another architecture for an empty one.
fn faults_of_own_files(analysis: &Analysis) -> BTreeSet<String> {
    let Profile { models, columns, .. } = analysis.profile;
    let files = analysis.arguments.metrics.iter().map(|path| path.display().to_string());
    let unused =
        files.filter(|file| !models.iter().any(|one| one.catalogue.own_files().contains(file)));
    let mut faults: BTreeSet<_> = unused
        .map(|file| format!("{file} was not used: its `architectures` are of other devices"))
        .collect();
    for model in BTreeSet::from_iter(analysis.counted().map(|(_, group)| group.model)) {
        for gauge in analysis.panels[model].gauges().filter(|gauge| gauge.metric.is_own) {
            let Some(name) = gauge.uncollected() else { continue };
            let near =
                models[model].catalogue.did_you_mean(name, columns.names.iter().map(|one| &**one));
            faults
                .insert(format!("{} needs {name}, which was not collected{near}", gauge.metric.id));
        }
    }
    faults
}

/// Every reason that a view may not be the whole truth, a line each.
pub fn caveats(analysis: &Analysis) -> Vec<String> {
    let profile = analysis.profile;
    let own = faults_of_own_files(analysis);
    // What is unmatched is told below, of the chosen dispatches alone.
    let recorded = profile.caveats.iter().filter(|one| one.kind != CaveatKind::UnmatchedPasses);
    let mut lines: Vec<_> = recorded.map(ToString::to_string).collect();
    lines.extend(own.iter().take(MOST_OWN_FAULTS).map(|text| format!("Warning: {text}")));
    if analysis.arguments.unmatched {
        return lines;
    }
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for one in &profile.unmatched {
        alike.entry((one.pass, &one.reason, one.dispatch.is_none())).or_default().push(one);
    }
    for ((pass, reason, _), all) in alike.iter().take(MOST_UNMATCHED_LINES) {
        let ids: Vec<_> = all.iter().filter_map(|one| Some(one.dispatch?.1)).collect();
        let which = match ids.len() {
            0 => format!("{} left out", counted(all.len(), "dispatch")),
            1 => format!("no values for dispatch {}", ids[0]),
            _ => format!("no values for dispatches {}", some_listed(ids, MOST_IDS_IN_A_LINE)),
        };
        let is_of_one_kernel = all.iter().all(|one| one.kernel == all[0].kernel);
        let kernel = analysis.labels.kernel(&all[0].kernel);
        let others = if is_of_one_kernel { "" } else { " and others" };
        lines.push(format!("Unmatched in pass {pass}: {which} ({kernel}{others}): {reason}."));
    }
    let is_cut = alike.values().any(|all| all.len() > MOST_IDS_IN_A_LINE);
    if is_cut || alike.len() > MOST_UNMATCHED_LINES {
        let count = counted(unmatched_dispatches(&profile.unmatched), "dispatch");
        lines.push(format!("In all, {count} could not be matched. --unmatched lists them."));
    }
    lines
}
