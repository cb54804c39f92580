//! One metric of one profile, and its value for a group of dispatches.
//!
//! Each input stands for its mean over the dispatches that have them all. So a ratio is a ratio of
//! sums, a count is for one dispatch, and no dispatch is in a numerator but not in its denominator.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use wavetap_base::units;
use wavetap_base::words::listed;
use wavetap_counters::catalogue::Metric;
use wavetap_counters::formula::Input;

use crate::bind::{Bound, Node, bind};
use crate::profile::{Group, Profile};

/// Counters of different passes, and clocks that wander, disagree by about this much.
const PEAK_TOLERANCE: f64 = 1.01;

/// Why a metric has no value.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Blank {
    Undefined,
    NotCollected(String),
    NotRecorded(String),
    NoConstant(BTreeSet<String>),
    /// With the reason, if the recording has one.
    NoCounters(Option<String>),
    NoValue {
        input: String,
        pass: Option<i64>,
        reason: Option<String>,
    },
    Disjoint,
    ZeroDivisor,
}

pub(crate) fn unknown(constants: &BTreeSet<String>) -> String {
    let verb = if constants.len() == 1 { "is" } else { "are" };
    format!("the device's {} {verb} unknown", listed(constants))
}

pub(crate) fn how_to_give(constants: &BTreeSet<String>) -> String {
    let settings: Vec<_> = constants.iter().map(|name| format!("{name}=VALUE")).collect();
    format!("give --constant {}", settings.join(","))
}

impl fmt::Display for Blank {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Undefined => write!(out, "it is not defined for this device"),
            Self::NotCollected(name) => write!(out, "{name} was not collected"),
            Self::NotRecorded(name) => write!(out, "the launch's {name} was not recorded"),
            Self::NoConstant(names) => write!(out, "{}; {}", unknown(names), how_to_give(names)),
            Self::NoCounters(None) => write!(out, "no counters were collected for it"),
            Self::NoCounters(Some(reason)) => write!(out, "it has no counters: {reason}"),
            Self::NoValue { input, pass, reason } => {
                write!(out, "{input} has no value")?;
                pass.iter().try_for_each(|pass| write!(out, " in pass {pass}"))?;
                reason.iter().try_for_each(|reason| write!(out, ": {reason}"))
            }
            Self::Disjoint => write!(out, "no single dispatch has all the counters that it needs"),
            Self::ZeroDivisor => write!(out, "its formula would divide by 0"),
        }
    }
}

pub struct Reading {
    pub value: Result<f64, Blank>,
    pub peak: Option<f64>,
    /// How many dispatches the value is of.
    pub dispatches: usize,
    /// Those with counters that had to be left out.
    pub left_out: usize,
}

impl Reading {
    pub fn blank(blank: Blank) -> Self {
        Self { value: Err(blank), peak: None, dispatches: 0, left_out: 0 }
    }

    /// The value and the peak, if the hardware cannot have done this much.
    pub fn above_peak(&self) -> Option<(f64, f64)> {
        let both = self.value.as_ref().ok().copied().zip(self.peak);
        both.filter(|(value, peak)| *value > peak * PEAK_TOLERANCE)
    }

    /// Why it is blank, or what to know of its value.
    pub fn note(&self) -> Option<String> {
        let above =
            self.above_peak().map(|(_, peak)| format!("above the peak of {}", units::number(peak)));
        let (used, all) = (self.dispatches, self.dispatches + self.left_out);
        let partial = (used < all).then(|| format!("from {used} of {all} dispatches"));
        match (&self.value, above, partial) {
            (Err(blank), ..) => Some(blank.to_string()),
            (_, Some(above), Some(partial)) => Some(format!("{above}; {partial}")),
            (_, above, partial) => above.or(partial),
        }
    }
}

/// An input of a metric.
pub struct Source {
    pub name: String,
    pub pass: Option<i64>,
    /// Over the dispatches that the metric is of or, if there are none, those that have the input.
    pub mean: Option<f64>,
}

pub struct Gauge<'a> {
    pub metric: Metric,
    profile: &'a Profile,
    value: Result<Bound<'a>, Blank>,
    peak: Option<Bound<'a>>,
}

impl<'a> Gauge<'a> {
    pub(crate) fn new(profile: &'a Profile, model: usize, metric: Metric) -> Self {
        let peak = metric.peak.as_ref().and_then(|peak| bind(profile, model, peak).ok());
        Self { value: bind(profile, model, &metric.formula), peak, metric, profile }
    }

    pub(crate) fn undefined(self) -> Self {
        Self { value: Err(Blank::Undefined), peak: None, ..self }
    }

    /// Whether its counters are in the profile. It may still be blank for other reasons.
    pub fn was_collected(&self) -> bool {
        matches!(self.value, Ok(_) | Err(Blank::NoConstant(_)))
    }

    /// The first counter that it lacks.
    pub fn uncollected(&self) -> Option<&str> {
        match &self.value {
            Err(Blank::NotCollected(name)) => Some(name),
            _ => None,
        }
    }

    /// What to collect, if that is why it is blank.
    pub fn missing_counters(&self) -> Vec<&str> {
        let is_lacking = self.uncollected().is_some();
        let counters = self.metric.counters.iter().filter(|_| is_lacking);
        counters
            .filter(|name| !self.profile.columns.names.contains(*name))
            .map(|name| &**name)
            .collect()
    }

    pub fn read(&self, group: &Group) -> Reading {
        let (value, dispatches) = match &self.value {
            Ok(bound) if bound.inputs.is_empty() => (bound.value(&[]), group.rows.len()),
            _ if group.rows.is_empty() => (Err(Blank::NoCounters(self.reason(group, None))), 0),
            Ok(bound) => match &bound.whole_rows(group)[..] {
                [] => (Err(self.gap(bound, group)), 0),
                rows => (bound.value(rows), rows.len()),
            },
            Err(blank) => (Err(blank.clone()), 0),
        };
        let peak = self.peak.as_ref().and_then(|peak| peak.value(&peak.whole_rows(group)).ok());
        Reading { value, peak, dispatches, left_out: group.rows.len() - dispatches }
    }

    pub fn value(&self, group: &Group) -> Option<f64> {
        let bound = self.value.as_ref().ok()?;
        bound.value(&bound.whole_rows(group)).ok()
    }

    fn reason(&self, group: &Group, pass: Option<i64>) -> Option<String> {
        let mut unmatched = group.unmatched.iter().map(|&at| &self.profile.unmatched[at]);
        unmatched.find(|one| pass.is_none_or(|pass| one.pass == pass)).map(|one| one.reason.clone())
    }

    fn gap(&self, bound: &Bound, group: &Group) -> Blank {
        let mut inputs = bound.inputs.iter();
        let empty =
            inputs.find(|(_, column)| group.rows.iter().all(|row| column.get(*row).is_nan()));
        empty.map_or(Blank::Disjoint, |(input, column)| {
            let partial =
                matches!(input, Input::Instances(..)).then(|| "instances are missing".into());
            let reason = column.pass.and_then(|pass| self.reason(group, Some(pass))).or(partial);
            Blank::NoValue { input: input.to_string(), pass: column.pass, reason }
        })
    }

    pub fn sources(&self, group: &Group) -> Vec<Source> {
        let Ok(bound) = &self.value else { return Vec::new() };
        let whole = bound.whole_rows(group);
        let rows = if whole.is_empty() { &group.rows } else { &whole };
        let sources = bound.inputs.iter().map(|(input, column)| {
            let values = rows.iter().map(|row| (column.get(*row), 1.0));
            let mean = Some(average(values)).filter(|mean| mean.is_finite());
            Source { name: input.to_string(), pass: column.pass, mean }
        });
        sources.collect()
    }

    pub fn constants(&self) -> BTreeMap<String, f64> {
        self.value.as_ref().map(|bound| bound.constants.clone()).unwrap_or_default()
    }
}

/// Of values and their weights, leaving out those that are no number.
fn average(values: impl Iterator<Item = (f64, f64)>) -> f64 {
    let values = values.filter(|(value, _)| value.is_finite());
    let (sum, weights) =
        values.fold((0.0, 0.0), |(sum, all), (value, weight)| (sum + value * weight, all + weight));
    sum / weights
}

impl Bound<'_> {
    fn whole_rows(&self, group: &Group) -> Vec<usize> {
        let mut rows = group.rows.clone();
        self.inputs.iter().for_each(|(_, column)| rows.retain(|row| !column.get(*row).is_nan()));
        rows
    }

    fn value(&self, rows: &[usize]) -> Result<f64, Blank> {
        Some(self.over(&self.root, rows))
            .filter(|value| value.is_finite())
            .ok_or(Blank::ZeroDivisor)
    }

    fn over(&self, node: &Node, rows: &[usize]) -> f64 {
        match node {
            Node::Number(number) => *number,
            Node::Input(input) => {
                let column = self.inputs[*input].1;
                rows.iter().map(|row| column.get(*row)).sum::<f64>() / rows.len() as f64
            }
            Node::Binary(operator, parts) => {
                operator.apply(self.over(&parts[0], rows), self.over(&parts[1], rows))
            }
            Node::Round(round, part) => round(self.over(part, rows)),
            // Exactly the value, which a product and a quotient might not give back.
            Node::Average(parts) if rows.len() == 1 => self.over(&parts[0], rows),
            Node::Average(parts) => average(
                rows.chunks(1).map(|row| (self.over(&parts[0], row), self.over(&parts[1], row))),
            ),
        }
    }
}
