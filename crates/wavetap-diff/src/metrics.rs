//! Changes in kernels' metrics and limiters.

use foldhash::HashMap;
use serde::Serialize;
use wavetap_counters::catalogue::Library;
use wavetap_diagnose::profile::{Grouping, Profile, Request};
use wavetap_diagnose::{Error, Gauge, Limiter, Panel, Per};
use wavetap_store::Recording;

use crate::common_names::kernel_name;
use crate::{Change, Options, Presence, percent_change};

#[derive(Serialize, Debug)]
pub struct KernelMetrics {
    /// `all kernels` if the recordings have no kernel's name in common.
    pub kernel: String,
    pub a_limiter: &'static str,
    pub b_limiter: &'static str,
    /// Those that either side has, the most telling first.
    pub metrics: Vec<MetricChange>,
}

/// Values are as `analyze` gives them, so a count is for one launch.
#[derive(Default, Serialize, Debug)]
pub struct MetricChange {
    pub id: String,
    pub unit: String,
    pub a: Option<f64>,
    pub b: Option<f64>,
    pub change_percent: Option<f64>,
    /// What `analyze` notes of the value, such as that it is above the device's peak.
    pub a_note: Option<String>,
    pub b_note: Option<String>,
}

/// A kernel's limiter, and its values as `a`.
type Readings = (&'static str, Vec<MetricChange>);

/// In the order of `kernels`, for those that have counters on both sides.
pub fn compare(
    [a, b]: [&Recording; 2],
    options: &Options,
    kernels: &[Change],
) -> Result<Vec<KernelMetrics>, Error> {
    let shares_names = kernels.iter().any(|row| row.presence == Presence::Both);
    let request = Request {
        library: Library::load(&[])?,
        kernels: options.kernels.clone(),
        dispatches: Vec::new(),
        process: None,
        grouping: if shares_names { Grouping::Kernel } else { Grouping::All },
        names: Vec::new(),
        architecture: None,
        constants: Vec::new(),
    };
    let (of_a, mut of_b) = (read(a, &request)?, read(b, &request)?);
    let joined = of_a.into_iter().filter_map(|(kernel, (a_limiter, a))| {
        let (b_limiter, b) = of_b.remove(&kernel)?;
        Some(KernelMetrics { kernel, a_limiter, b_limiter, metrics: join(a, b) })
    });
    let mut joined: Vec<_> = joined.collect();
    let ranks: HashMap<_, _> = kernels.iter().map(|row| &*row.name).zip(0..).collect();
    joined.sort_by_key(|one| ranks.get(&*one.kernel).copied().unwrap_or(usize::MAX));
    Ok(joined)
}

/// A kernel that ran on several kinds of device is read on the one where it took longest.
fn read(recording: &Recording, request: &Request) -> Result<HashMap<String, Readings>, Error> {
    let profile = Profile::of_recording(recording, request, |_, _| {})?;
    let panels = Panel::all(&profile);
    let gauges = panels.iter().map(|panel| {
        panel.collected().iter().map(|id| panel.gauge(id, Per::Kernel)).collect::<Vec<_>>()
    });
    let (gauges, mut readings) = (gauges.collect::<Vec<_>>(), HashMap::default());
    for group in profile.groups.iter().filter(|group| group.counted_launches() > 0) {
        let reading = |gauge: &Gauge| {
            let (id, unit) = (gauge.metric.id.clone(), gauge.metric.unit.clone());
            let reading = gauge.read(group);
            let (a_note, a) = (reading.note(), Some(reading.value.ok()?));
            Some(MetricChange { id, unit, a, a_note, ..Default::default() })
        };
        readings.entry(kernel_name(&group.kernel, None).into()).or_insert_with(|| {
            let limiter = Limiter::of(&panels[group.model], group).word();
            (limiter, gauges[group.model].iter().filter_map(reading).collect())
        });
    }
    Ok(readings)
}

/// A metric whose unit differs between the devices stays two rows.
fn join(mut rows: Vec<MetricChange>, of_b: Vec<MetricChange>) -> Vec<MetricChange> {
    for MetricChange { id, unit, a: b, a_note: b_note, .. } in of_b {
        match rows.iter_mut().find(|row| row.id == id && row.unit == unit) {
            Some(row) => {
                (row.b, row.b_note, row.change_percent) = (b, b_note, percent_change(row.a, b))
            }
            None => rows.push(MetricChange { id, unit, b, b_note, ..Default::default() }),
        }
    }
    rows
}
