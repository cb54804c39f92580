//! A large job summed up in parts, which `wavetap.fleet` has computed on many machines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wavetap_model::ranks::Participant;
use wavetap_model::{CaveatKind, Model};
use wavetap_store::{Recording, Result};

use crate::ranks::{self, Job, RankTimes};
use crate::{Statistics, Totals};

/// Of some of a recording's runs. No stable format: both ends come from one build.
#[derive(Serialize, Deserialize)]
pub struct Part {
    kernels: Vec<(String, Statistics)>,
    participants: Vec<Participant>,
    lanes: Vec<(i64, RankTimes)>,
    damaged: BTreeMap<u64, String>,
}

#[derive(Serialize, Default)]
pub struct KernelTotal {
    name: String,
    count: u64,
    total_ns: Option<u64>,
    min_ns: Option<u64>,
    max_ns: Option<u64>,
}

#[derive(Serialize)]
pub struct Whole {
    /// Longest first.
    kernels: Vec<KernelTotal>,
    #[serde(flatten)]
    job: Job,
    /// What to warn of, if some runs could not be read, or times are estimates.
    damage: Vec<String>,
}

impl Part {
    pub fn of(recording: &Recording) -> Result<Self> {
        let Totals { model, events } = Totals::of(recording)?;
        let kernels = events.names.kernels.iter();
        Ok(Self {
            kernels: kernels.map(|(name, time)| (name.into(), time.statistics())).collect(),
            participants: model.participants(),
            lanes: ranks::lane_times(&model, &events),
            damaged: model.damaged,
        })
    }
}

impl KernelTotal {
    fn add(&mut self, time: Statistics) {
        let merged =
            |a: Option<u64>, b, how: fn(u64, u64) -> u64| a.into_iter().chain(b).reduce(how);
        self.count += time.count;
        self.total_ns = merged(self.total_ns, time.total_ns, u64::saturating_add);
        self.min_ns = merged(self.min_ns, time.min_ns, u64::min);
        self.max_ns = merged(self.max_ns, time.max_ns, u64::max);
    }
}

impl Whole {
    /// Reads none of the recording's tables. The error says that every run is damaged.
    pub fn of(recording: &Recording, parts: Vec<Part>) -> std::result::Result<Self, String> {
        let mut model = Model::of_runs(recording);
        let mut kernels = BTreeMap::<_, KernelTotal>::new();
        let (mut participants, mut lanes) = (Vec::new(), Vec::new());
        for part in parts {
            part.kernels
                .into_iter()
                .for_each(|(name, time)| kernels.entry(name).or_default().add(time));
            participants.extend(part.participants);
            lanes.extend(part.lanes);
            model.damaged.extend(part.damaged);
        }
        if let Some(error) =
            model.damaged.values().next().filter(|_| model.damaged.len() >= model.run_count())
        {
            return Err(error.clone());
        }
        let mut kernels =
            Vec::from_iter(kernels.into_iter().map(|(name, total)| KernelTotal { name, ..total }));
        kernels.sort_by_key(|kernel| Reverse(kernel.total_ns));
        let damage = model
            .caveats()
            .into_iter()
            .filter(|caveat| matches!(caveat.kind, CaveatKind::Damaged | CaveatKind::Estimated));
        Ok(Self {
            kernels,
            job: Job::new(&model, model.roster_of(&participants), lanes),
            damage: damage.map(|caveat| caveat.text).collect(),
        })
    }
}
