//! One device's chosen counters, from a start to the next stop.

use std::slice;

use wavetap_devices::{Counter, Device, Kind, Meter, Sample, Selection, check_names, now_ns};

use crate::{Result, Status};

/// One counter of one sample.
#[derive(Clone, PartialEq, Debug)]
#[non_exhaustive]
pub struct Reading {
    pub tag: u64,
    pub device: usize,
    pub name: String,
    pub kind: Kind,
    /// The time that it covers, by `CLOCK_MONOTONIC`: from the context's previous sample, or its start.
    pub start_ns: i64,
    pub end_ns: i64,
    /// Or why it could not be read.
    pub value: std::result::Result<f64, String>,
}

pub struct Counting {
    device: usize,
    meters: Vec<Meter>,
    /// Counters that were asked for and cannot be read, and why.
    refused: Vec<(Counter, String)>,
    read_ns: i64,
}

impl Counting {
    pub fn start(index: usize, device: &Device, names: &[String]) -> Result<Self> {
        if names.is_empty() {
            return Err(Status::InvalidArgument
                .because("the callback chose no counter. Choose some, or \"*\" for all"));
        }
        check_names(names, slice::from_ref(device))
            .map_err(|error| Status::NoSuchCounter.because(error))?;
        let Selection { by_source, unusable, missing } = Selection::of(device, names);
        let causes = unusable
            .iter()
            .map(|(source, problem)| format!("; {source} cannot be used: {problem}"));
        let lacking = format!("this device has no source for it{}", causes.collect::<String>());
        let missing = missing.iter().filter_map(|name| Counter::named(name));
        let (mut meters, mut refused) =
            (Vec::new(), Vec::from_iter(missing.map(|counter| (counter, lacking.clone()))));
        for (source, counters) in by_source {
            match Meter::start(source, counters.clone()) {
                Ok(meter) => {
                    let silent =
                        meter.silent.iter().filter(|counter| names.contains(&counter.name));
                    refused.extend(
                        silent.map(|counter| {
                            (counter.clone(), "the device does not report it".into())
                        }),
                    );
                    meters.push(meter);
                }
                Err(problem) => {
                    refused.extend(counters.into_iter().map(|counter| (counter, problem.clone())))
                }
            }
        }
        if meters.is_empty() {
            let (name, reason) = refused
                .last()
                .map_or((&names[0], &lacking), |(counter, reason)| (&counter.name, reason));
            return Err(Status::Unavailable.because(format!("{name} cannot be read: {reason}")));
        }
        Ok(Self { device: index, meters, refused, read_ns: now_ns() })
    }

    pub fn reading_count(&self) -> usize {
        self.meters.iter().map(|meter| meter.counters().len()).sum::<usize>() + self.refused.len()
    }

    pub fn read(&mut self, tag: u64) -> Vec<Reading> {
        let mut readings = Vec::with_capacity(self.reading_count());
        let mut add = |counter: &Counter, start_ns, end_ns, value| {
            readings.push(Reading {
                tag,
                device: self.device,
                name: counter.name.clone(),
                kind: counter.kind,
                start_ns,
                end_ns,
                value,
            });
        };
        for meter in &mut self.meters {
            let Sample { start_ns, end_ns, values } = meter.read();
            meter
                .counters()
                .iter()
                .zip(values)
                .for_each(|(counter, value)| add(counter, start_ns, end_ns, value));
        }
        let start_ns = std::mem::replace(&mut self.read_ns, now_ns());
        self.refused.iter().for_each(|(counter, reason)| {
            add(counter, start_ns, self.read_ns, Err(reason.clone()))
        });
        readings
    }
}
