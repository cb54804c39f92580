//! Each kernel's arithmetic rate and intensity, against what its device can do.

mod axes;
mod svg;
mod text;

use wavetap_counters::catalogue::DURATION;

pub use self::svg::svg;
use crate::profile::Group;
use crate::{Blank, Panel};

/// The levels of memory, as in `dram_bytes` and `roof_dram`.
pub const LEVELS: [&str; 3] = ["dram", "l2", "l1"];

/// Why a kernel is not on the chart.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Absence {
    Blank(Blank),
    NoArithmetic,
    NoTraffic,
}

impl std::fmt::Display for Absence {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Blank(Blank::Undefined) => {
                write!(out, "this device has no counters of floating-point work or of bytes")
            }
            Self::Blank(blank) => write!(out, "{blank}"),
            Self::NoArithmetic => write!(out, "no floating-point work"),
            Self::NoTraffic => write!(out, "no bytes moved at this level"),
        }
    }
}

pub struct Arithmetic {
    /// GFLOP/s of every kind.
    pub rate: f64,
    /// What it does most of, such as `fp32` or `matrix_fp16`, and that kind's roof.
    pub kind: String,
    pub roof: Option<f64>,
}

pub struct Point {
    /// The position of its group in the profile.
    pub group: usize,
    pub work: Arithmetic,
    /// FLOP for each byte.
    pub intensity: f64,
    /// The most that it could do at this intensity, and whether memory sets that.
    pub ceiling: Option<(f64, bool)>,
}

pub struct Roofline {
    pub device: String,
    pub level: &'static str,
    /// GB/s by level.
    pub bandwidths: Vec<(&'static str, f64)>,
    /// GFLOP/s of each kind that some kernel is held against, lowest first.
    pub peaks: Vec<(String, f64)>,
    pub points: Vec<Point>,
    pub absent: Vec<(usize, Absence)>,
}

/// A kind or a level, as people write it.
pub fn title(id: &str) -> String {
    match id.strip_prefix("matrix_") {
        Some(kind) => format!("matrix {}", title(kind)),
        None => id.to_uppercase().replace('_', "/"),
    }
}

fn quotient(panel: &Panel, group: &Group, ids: [&str; 2]) -> Result<f64, Blank> {
    panel.quotient(ids).ok_or(Blank::Undefined)?.read(group).value
}

pub(crate) fn arithmetic(panel: &Panel, group: &Group) -> Result<Arithmetic, Absence> {
    let rate = quotient(panel, group, ["flops", DURATION]).map_err(Absence::Blank)?;
    if rate <= 0.0 {
        return Err(Absence::NoArithmetic);
    }
    let kinds = panel.gauges().filter_map(|gauge| gauge.metric.id.strip_prefix("roof_"));
    let counts =
        kinds.filter_map(|kind| Some((kind, panel.value(&format!("flops_{kind}"), group)?)));
    let kind = counts.max_by(|a, b| a.1.total_cmp(&b.1)).map_or("fp32", |(kind, _)| kind);
    Ok(Arithmetic { rate, kind: kind.into(), roof: roof(panel, group, kind) })
}

fn roof(panel: &Panel, group: &Group, kind_or_level: &str) -> Option<f64> {
    panel.value(&format!("roof_{kind_or_level}"), group).filter(|roof| *roof > 0.0)
}

impl Roofline {
    /// `groups` are those of the panel's device, each with its position in the profile.
    pub fn of(panel: &Panel, groups: &[(usize, &Group)], level: &'static str) -> Self {
        let first_roof = |id| groups.iter().find_map(|(_, group)| roof(panel, group, id));
        let bandwidths = LEVELS.iter().filter_map(|&level| Some((level, first_roof(level)?)));
        let (peaks, points, absent) = Default::default();
        let (device, bandwidths) = (panel.model.title(), bandwidths.collect());
        let mut roofline = Self { device, level, bandwidths, peaks, points, absent };
        for &(position, group) in groups {
            match roofline.place(panel, position, group) {
                Ok(point) => roofline.points.push(point),
                Err(absence) => roofline.absent.push((position, absence)),
            }
        }
        let used = roofline.points.iter().map(|point| &point.work);
        roofline.peaks.extend(used.filter_map(|work| Some((work.kind.clone(), work.roof?))));
        if roofline.peaks.is_empty() {
            roofline.peaks.extend(first_roof("fp32").map(|roof| ("fp32".into(), roof)));
        }
        roofline.peaks.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
        roofline.peaks.dedup_by(|a, b| a.0 == b.0);
        roofline
    }

    pub fn bandwidth(&self) -> Option<f64> {
        self.bandwidths.iter().find(|(level, _)| *level == self.level).map(|(_, roof)| *roof)
    }

    fn place(&self, panel: &Panel, position: usize, group: &Group) -> Result<Point, Absence> {
        let work = arithmetic(panel, group)?;
        let intensity = match quotient(panel, group, ["flops", &format!("{}_bytes", self.level)]) {
            Ok(intensity) if intensity > 0.0 => intensity,
            Ok(_) | Err(Blank::ZeroDivisor) => return Err(Absence::NoTraffic),
            Err(blank) => return Err(Absence::Blank(blank)),
        };
        let ceiling = work.roof.zip(self.bandwidth()).map(|(compute, bandwidth)| {
            (compute.min(bandwidth * intensity), bandwidth * intensity < compute)
        });
        Ok(Point { group: position, work, intensity, ceiling })
    }
}

impl Point {
    pub fn percent_of_ceiling(&self) -> Option<f64> {
        self.ceiling.map(|(ceiling, _)| 100.0 * self.work.rate / ceiling)
    }
}
