//! Devices' counters.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use wavetap_collect::Watcher;
use wavetap_devices::sampler::StreamInfo;
use wavetap_devices::{Counter, Kind, Sample, now_ns};

use super::{Endpoint, Families, label};
use crate::Result;

/// A gauge is the mean over at least this long, since one sample of a millisecond would be noise.
const SHORTEST_MEAN_NS: i64 = 900_000_000;
/// A gauge is withdrawn when its source has been silent for this long beyond its interval.
const STALE_AFTER_NS: i64 = 10_000_000_000;
/// Each unit, the ending of its metrics' names, and how many of it make Prometheus's.
const UNITS: [(&str, &str, f64); 5] = [
    ("%", "_ratio", 100.0),
    ("bytes", "_bytes", 1.0),
    ("W", "_watts", 1.0),
    ("°C", "_celsius", 1.0),
    ("Hz", "_hertz", 1.0),
];

struct Stream {
    info: StreamInfo,
    gathering: Option<Sample>,
    latest: Option<Sample>,
    /// For each counter.
    totals: Vec<f64>,
    missing_ns: Vec<i64>,
}

pub struct Exporter {
    endpoint: Option<Endpoint>,
    streams: Arc<Mutex<Vec<Stream>>>,
}

fn page(streams: &[Stream], now_ns: i64) -> String {
    let mut families = Families::default();
    for Stream { info, latest, totals, missing_ns, .. } in streams {
        let model = label("model", &info.identity.name);
        let uuid = label("uuid", info.identity.uuid.as_deref().unwrap_or_default());
        let device = format!("device=\"{}\",{model},{uuid}", info.device);
        let stale_ns = STALE_AFTER_NS + info.interval.as_nanos() as i64;
        let fresh = latest.as_ref().filter(|sample| now_ns - sample.end_ns < stale_ns);
        for (index, counter) in info.counters.iter().enumerate() {
            let of_counter = format!("{device},{}", label("counter", &counter.name));
            let help = "Time for which a counter could not be read. Totals leave it out.";
            let gap_seconds = missing_ns[index] as f64 / 1e9;
            families.add("wavetap_gap_seconds_total", help, &of_counter, gap_seconds);
            let gauge = fresh.and_then(|sample| sample.values[index].clone().ok());
            let (total, value) = match (counter.kind, gauge) {
                (Kind::Delta, _) => ("_total", totals[index]),
                (Kind::Mean | Kind::Level, Some(gauge)) => ("", gauge),
                (Kind::Mean | Kind::Level, None) => continue,
            };
            if Counter::named(&counter.name).is_none() {
                let name = format!("wavetap_vendor{total}");
                families.add(&name, "A counter by its vendor's name.", &of_counter, value);
                continue;
            }
            let (_, ending, scale) =
                UNITS.into_iter().find(|unit| unit.0 == counter.unit).unwrap_or(("", "", 1.0));
            let name =
                format!("wavetap_{}{ending}{total}", counter.name.trim_end_matches("_bytes"));
            families.add(&name, &format!("{}.", counter.description), &device, value / scale);
        }
    }
    families.text()
}

impl Exporter {
    pub fn bind(address: &str) -> Result<Self> {
        Ok(Self { endpoint: Some(Endpoint::bind(address, 0)?), streams: Arc::default() })
    }
}

impl Watcher for Exporter {
    fn begin(&mut self, streams: &[StreamInfo]) -> io::Result<()> {
        let stream = |info: &StreamInfo| {
            let count = info.counters.len();
            Stream {
                info: info.clone(),
                gathering: None,
                latest: None,
                totals: vec![0.0; count],
                missing_ns: vec![0; count],
            }
        };
        self.streams = Arc::new(Mutex::new(streams.iter().map(stream).collect()));
        let streams = self.streams.clone();
        let page = move || page(&streams.lock().unwrap_or_else(PoisonError::into_inner), now_ns());
        self.endpoint.take().map_or(Ok(()), |endpoint| endpoint.serve(page))
    }

    fn take(&mut self, stream: usize, samples: &[Sample]) -> io::Result<()> {
        let stream = &mut self.streams.lock().unwrap_or_else(PoisonError::into_inner)[stream];
        for sample in samples {
            for (index, value) in sample.values.iter().enumerate() {
                match value {
                    Ok(value) => stream.totals[index] += value,
                    Err(_) => stream.missing_ns[index] += sample.length_ns(),
                }
            }
            Sample::gather(&mut stream.gathering, sample.clone(), &stream.info.counters);
            if let Some(whole) =
                stream.gathering.take_if(|whole| whole.length_ns() >= SHORTEST_MEAN_NS)
            {
                stream.latest = Some(whole);
            }
        }
        Ok(())
    }
}
