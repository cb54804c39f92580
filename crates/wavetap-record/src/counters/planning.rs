//! Makes the plan, and says what it will cost.

use std::io;
use std::process::Command;

use serde::{Deserialize, Serialize};
use wavetap_base::terminal::message;
use wavetap_base::words::{counted, some_listed};
use wavetap_counters::plan::{self, Limits, Plan};
use wavetap_wire::counting::{CounterSource, Counting, MAX_COUNTERS, REPLAYED_DURATION};

use super::{Device, Target, Vendor};
use crate::{Error, Result, apart};

/// The executable must answer `PLANNER_SUBCOMMAND REQUEST` by calling [`serve_planner`].
pub const PLANNER_SUBCOMMAND: &str = "plan";
const NAMES_TO_SHOW: usize = 6;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub target: Target,
    /// Of sets, metrics and counters.
    pub names: Vec<String>,
    pub replay: bool,
    pub most_per_pass: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Planned {
    pub architecture: String,
    pub vendor: Vendor,
    pub plan: Plan,
    pub replay: bool,
    pub warnings: Vec<String>,
}

impl Request {
    pub fn plan(&self) -> Result<Planned> {
        let device = Device::find(&self.target)?;
        if self.replay && device.vendor != Vendor::Nvidia {
            return Err(Error::Counters(format!(
                "--replay is for NVIDIA GPUs, and this is {}. Without it, the command is run once for each pass",
                device.architecture
            )));
        }
        let limits = Limits { replay: self.replay, most_per_pass: self.most_per_pass };
        let duration = self.replay.then(|| REPLAYED_DURATION.into());
        let names: Vec<_> = self.names.iter().cloned().chain(duration).collect();
        let plan = plan::plan(&device.catalogue, &names, &mut *device.counters()?, limits)?;
        if plan.runs.iter().any(|run| run.len() > MAX_COUNTERS) {
            let problem =
                format!("one run can collect at most {MAX_COUNTERS} counters. Ask for fewer");
            return Err(Error::Counters(problem));
        }
        let warnings =
            if device.vendor == Vendor::Amd { self.unchecked_names(&device) } else { Vec::new() };
        let Device { architecture, vendor, .. } = device;
        Ok(Planned { architecture, vendor, plan, replay: self.replay, warnings })
    }

    /// Only rocprofv3 knows all of AMD's counters, so an unfamiliar one is passed on to it.
    fn unchecked_names(&self, device: &Device) -> Vec<String> {
        let catalogue = &device.catalogue;
        let mut blocks = device.amd_blocks();
        let mut names = catalogue.expand(&self.names);
        names.retain(|name| {
            catalogue.metric(name).or(catalogue.channel_metric(name)).is_none()
                && !blocks.knows(name)
        });
        let warning = |name: &String| {
            let known = plan::Hardware::candidates(&mut blocks, name);
            let hint = catalogue.did_you_mean(name, known.iter().map(|name| &**name));
            format!(
                "{name} is not a counter that wavetap knows for this GPU, so it is passed to rocprofv3 unchecked{hint}"
            )
        };
        names.iter().map(warning).collect()
    }

    /// Like `plan`, for a process that goes on to run a command.
    pub fn plan_apart(&self) -> Result<Planned> {
        let mut planner = Command::new("/proc/self/exe");
        planner.args([PLANNER_SUBCOMMAND, &serde_json::to_string(self).map_err(io::Error::from)?]);
        // CUPTI would start CUDA on every GPU, which is slow and adds nothing.
        let answer = apart::ask(planner.env("CUDA_VISIBLE_DEVICES", ""))?;
        let crashed =
            "a vendor's library crashed while the counters were planned. Run `wavetap doctor`";
        answer.unwrap_or(Err(crashed.into())).map_err(Error::Counters)
    }
}

pub fn serve_planner(request: &str) -> io::Result<()> {
    apart::answer(serde_json::from_str::<Request>(request)?.plan())
}

impl Planned {
    /// Tells the user the cost, unless the plan cannot be followed here.
    pub fn announce(self) -> Result<Self> {
        if self.plan.runs.len() > 1 && wavetap_wire::launcher_world_size() > Some(1) {
            return Err(Error::Counters(format!(
                "these counters take {} runs, and one rank of a job cannot be run again on its own. Put `wavetap \
                 record` before the launcher, use --replay, or ask for what fits one pass",
                self.plan.runs.len()
            )));
        }
        self.describe().iter().for_each(|line| message(line));
        Ok(self)
    }

    pub(crate) fn for_agent(&self) -> Counting {
        let source =
            if self.vendor == Vendor::Cpu { CounterSource::Perf } else { CounterSource::Cupti };
        Counting { source, counters: Vec::new(), replay: self.replay }
    }

    /// The cost, and then whatever the plan could not do.
    pub fn describe(&self) -> Vec<String> {
        let Self { architecture, plan, warnings, .. } = self;
        let counters = std::collections::BTreeSet::from_iter(plan.runs.iter().flatten()).len();
        let cost = match (plan.runs.len(), plan.kernel_runs) {
            (1, 1) => "1 pass. Each chosen kernel runs alone".into(),
            (1, passes) => format!(
                "{passes} passes by replay. Each chosen kernel runs alone {passes} times, and the GPU's memory is saved and restored around it"
            ),
            (passes, _) => format!(
                "{passes} passes. The command runs {passes} times, and each chosen kernel runs alone"
            ),
        };
        let remarks = [
            (&plan.unavailable, "left out, since this device cannot count them"),
            (&plan.need_replay, "left out, since they need --replay"),
            (&plan.split, "these metrics combine counters from different runs"),
        ];
        let remarks = remarks.into_iter().filter(|(names, _)| !names.is_empty());
        let remarks = remarks
            .map(|(names, remark)| format!("{remark}: {}", some_listed(names, NAMES_TO_SHOW)));
        let cost = format!("{} on {architecture} in {cost}.", counted(counters, "counter"));
        [cost].into_iter().chain(remarks).chain(warnings.clone()).collect()
    }
}
