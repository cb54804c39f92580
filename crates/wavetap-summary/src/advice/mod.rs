//! What to change, and what that would gain. Every front shows these items as they are.

mod device;
mod host;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Serialize;
use wavetap_attribution::TimeAtLine;
use wavetap_attribution::products::{Product, Products};
use wavetap_base::{names, units, words};
use wavetap_model::patterns::{Framework, Remedy};
use wavetap_model::timeline::{Timeline, Work};
use wavetap_model::{CaveatKind, Loss, Model};
use wavetap_store::schema::TableId;
use wavetap_store::{Recording, Result};

use crate::ranks::Job;
use crate::steady::lines::Lines;
use crate::steady::pauses::Kind;
use crate::steady::replay::Change;
use crate::steady::{Cause, Study};

/// Of a step, below which a gain is left out.
const LEAST_GAIN: f64 = 0.02;
/// Of a step, spent waiting for input, from which other gains are told as if it were not.
const STARVED: f64 = 0.1;

/// Field names are keys of `summary --format json`.
#[derive(Serialize, Debug)]
pub struct Advice {
    pub id: String,
    /// For each step or, where there are none, for the run. Items' gains overlap, and do not add up.
    pub gain_ns: u64,
    /// The least and the most, if it rests on a rule of thumb.
    pub gain_range_ns: Option<[u64; 2]>,
    pub gain_percent: f64,
    /// The gain and its cause, in one sentence.
    pub title: String,
    pub evidence: String,
    pub remedy: String,
    /// The one that it is chiefly about.
    pub kernel: Option<String>,
    /// Where in the recording it can be seen.
    pub example_ns: Option<[i64; 2]>,
    /// The line to change.
    pub python: Option<TimeAtLine>,
}

impl Advice {
    /// Adds what Python's stacks and PyTorch's operators say of the place to change.
    pub(crate) fn locate(&mut self, recording: &Recording, lines: &Lines) -> Result<()> {
        let cause = match (self.id.as_str(), &self.kernel) {
            ("host_wait", _) => Cause::HostWait,
            ("stall", _) => Cause::Stall,
            ("sync", _) => Cause::Sync,
            ("pageable_copy" | "exposed_copy", _) => Cause::Copy,
            ("misaligned_gemm", Some(kernel)) => {
                if let Some((product, misalignment)) =
                    Products::of(&recording.whole())?.misaligned(kernel)
                {
                    let Product { operator, shapes_in_words, modules, .. } = product;
                    let module =
                        modules.first().map_or(String::new(), |name| format!(" in {name}"));
                    self.remedy = format!(
                        "The longest is {operator} of {shapes_in_words}{module}: {misalignment}."
                    );
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.python = lines.get(&cause).cloned();
        if let Some(TimeAtLine { line, share, innermost }) = &self.python {
            let mut place = line.to_string();
            place.extend(innermost.iter().map(|frame| format!(", and mostly in {frame}")));
            self.evidence += &match cause {
                Cause::Sync => format!(" The costliest wait is at {place}."),
                _ => format!(" For {:.0}% of that time, Python is at {place}.", share * 100.0),
            };
        }
        Ok(())
    }
}

/// An item with its gains over all the steps, before it is ranked.
struct Finding {
    id: &'static str,
    cause: &'static str,
    gain: Gain,
    evidence: String,
    remedy: &'static Remedy,
    kernel: Option<u32>,
    example: Option<(i64, i64)>,
}

#[derive(Clone, Copy)]
enum Gain {
    Replayed(u64),
    /// At the least, usually, and at the most.
    RuleOfThumb([u64; 3]),
}

fn remedy(name: &str) -> &'static Remedy {
    static ALL: LazyLock<BTreeMap<String, Remedy>> = LazyLock::new(|| {
        toml::from_str(include_str!("remedies.toml")).expect("every test of advice reads this file")
    });
    &ALL[name]
}

impl Study<'_> {
    fn short_name(&self, name: u32) -> String {
        names::short(self.timeline.name(name))
    }

    /// A total over the steps, as "3 ms a step".
    fn time_words(&self, total_ns: u64) -> String {
        units::time(self.each(total_ns)) + if self.steps.is_some() { " a step" } else { "" }
    }

    /// A total over the steps, as "3 copies a step" or "3 copies in 40 steps".
    fn count_words(&self, total: usize, noun: &str) -> String {
        match self.steps {
            Some(steps) if total as u64 * 10 >= steps * 9 => {
                words::counted(self.each(total as u64), noun) + " a step"
            }
            Some(steps) => {
                format!("{} in {}", words::counted(total, noun), words::counted(steps, "step"))
            }
            None => words::counted(total, noun),
        }
    }

    fn is_worth(&self, total_ns: u64) -> bool {
        total_ns as f64 >= self.total_ns as f64 * LEAST_GAIN
    }
}

/// Why neither the causes of idle time nor gains can be told, if they cannot.
pub(crate) fn obstacle(model: &Model, timeline: &Timeline) -> Option<&'static str> {
    let is_timed = |table| matches!(table, TableId::Kernels | TableId::Copies | TableId::ApiCalls);
    let has =
        |kinds: &[CaveatKind]| model.caveats().iter().any(|caveat| kinds.contains(&caveat.kind));
    // What conditional nodes ran leaves no hole, as long as the timeline accounts for their graphs' time.
    let work_ns = || timeline.works.iter().map(Work::ns).fold(0, u64::saturating_add);
    let are_graphs_filled = || timeline.unfilled_graphs_ns <= work_ns() / 10;
    let leaves_holes = |loss: &Loss| {
        loss.kind.known().is_some_and(is_timed)
            && !(loss.is_within_timed_graphs() && are_graphs_filled())
    };
    let kernels = || timeline.works.iter().filter(|work| work.is_kernel());
    let are_most_unknown =
        || kernels().filter(|work| work.ns() == 0).count() * 2 > kernels().count();
    if model.losses().iter().any(leaves_holes) {
        Some("records were lost, and what they held would look like idle time")
    } else if has(&[CaveatKind::CountedTimes, CaveatKind::InstrumentedTimes]) {
        Some("counter collection or memory analysis changed the timing. Record again without it")
    } else if has(&[CaveatKind::NoStarts, CaveatKind::Untimed, CaveatKind::UnknownTimes]) {
        Some("some kernels' times are not known")
    } else if model.is_light() && are_most_unknown() {
        Some("most kernels were never timed, and their time would look like idle time")
    } else if model.waited_ns.saturating_mul(50)
        > model.wall().map_or(u64::MAX, |(start, end)| end.abs_diff(start))
    {
        Some("the program was held up waiting for buffer space")
    } else {
        None
    }
}

/// Largest gain first, after a starved input. `whole_ns` is what a gain is a part of: all the steps, or else the run.
pub(crate) fn of(
    study: &mut Study,
    idle: &BTreeMap<Cause, u64>,
    job: &Job,
    whole_ns: u64,
) -> Vec<Advice> {
    let framework = Framework::of(study.timeline.names.iter().map(|(name, _)| name));
    let waiting = host::host_wait(study);
    let starved =
        study.gain_ns(Change { drops_pause: &|kind| kind == Kind::Input, ..Change::default() });
    if starved as f64 >= study.total_ns as f64 * STARVED {
        study.feed();
    }
    let others = host::findings(study, idle).into_iter().chain(device::findings(study, idle, job));
    let findings = waiting.into_iter().chain(others);
    let each = findings.filter_map(|finding| {
        let (gain, range) = match finding.gain {
            Gain::Replayed(ns) => (ns, None),
            Gain::RuleOfThumb([least, usual, most]) => {
                (usual, Some([least.min(usual), most.max(usual)]))
            }
        };
        let share = |ns: u64| ns as f64 / whole_ns as f64;
        let gain_range_ns = range.map(|range| range.map(|ns| study.each(ns)));
        let amount = match gain_range_ns.map(|range| range.map(units::time)) {
            Some([least, most]) if least != most => {
                format!("{least} to {}", study.time_words(range?[1]))
            }
            _ => format!("about {}", study.time_words(gain)),
        };
        let percent = match range.unwrap_or([gain; 2]).map(|ns| format!("{:.0}", share(ns) * 100.0))
        {
            [least, most] if least != most => format!("{least} to {most}%"),
            [least, _] => format!("{least}%"),
        };
        (share(gain) >= LEAST_GAIN).then(|| Advice {
            id: finding.id.into(),
            gain_ns: study.each(gain),
            gain_range_ns,
            gain_percent: (share(gain) * 1e3).round() / 10.0,
            title: match study.is_fed && finding.id != "host_wait" {
                true => format!("Gain {amount} once the input keeps up: {}.", finding.cause),
                false => format!("Gain {amount} ({percent}): {}.", finding.cause),
            },
            evidence: finding.evidence,
            remedy: finding.remedy.for_users_of(framework).into(),
            kernel: finding.kernel.map(|name| study.timeline.name(name).into()),
            example_ns: finding.example.map(<[i64; 2]>::from),
            python: None,
        })
    });
    let mut advice = Vec::from_iter(each);
    // The other gains are then to be had only after that one.
    let comes_first = |item: &Advice| study.is_fed && item.id == "host_wait";
    advice.sort_by_key(|item| Reverse((comes_first(item), item.gain_ns)));
    advice
}
