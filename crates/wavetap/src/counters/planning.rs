//! Makes the plan, and says what it will cost.

use std::io;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use wavetap_counters::plan::amd::Blocks;
use wavetap_counters::plan::{self, Limits, Plan};
use wavetap_wire::counting::{MAX_COUNTERS, REPLAYED_DURATION};

use super::device::{self, Device, Vendor};
use crate::Result;

const NAMES_TO_SHOW: usize = 6;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub device: device::Arguments,
    pub names: Vec<String>,
    pub replay: bool,
    pub most_per_pass: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Planned {
    pub architecture: String,
    pub vendor: Vendor,
    pub plan: Plan,
    pub warnings: Vec<String>,
}

impl Request {
    pub fn plan(&self) -> Result<Planned> {
        let device = Device::find(&self.device)?;
        if self.replay && device.vendor != Vendor::Nvidia {
            return Err(format!("--replay is for NVIDIA GPUs, and this is {}. Without it, the command is run once for each pass", device.architecture).into());
        }
        let limits = Limits { replay: self.replay, most_per_pass: self.most_per_pass };
        let duration = self.replay.then(|| REPLAYED_DURATION.into());
        let names: Vec<_> = self.names.iter().cloned().chain(duration).collect();
        let plan = plan::plan(&device.catalogue, &names, &mut *device.counters()?, limits)?;
        if plan.runs.iter().any(|run| run.len() > MAX_COUNTERS) {
            return Err(format!(
                "one run can collect at most {MAX_COUNTERS} counters. Ask for fewer"
            )
            .into());
        }
        let warnings =
            if device.vendor == Vendor::Amd { self.unchecked_names(&device) } else { Vec::new() };
        Ok(Planned { architecture: device.architecture, vendor: device.vendor, plan, warnings })
    }

    /// Only rocprofv3 knows all of AMD's counters, so an unfamiliar one is passed on to it.
    fn unchecked_names(&self, Device { catalogue, .. }: &Device) -> Vec<String> {
        let mut blocks = Blocks::new(catalogue);
        let mut names = catalogue.expand(&self.names);
        names.retain(|name| catalogue.metric(name).is_none() && !blocks.knows(name));
        let warning = |name: &String| {
            let known = plan::Hardware::candidates(&mut blocks, name);
            let hint = catalogue.did_you_mean(name, known.iter().map(|name| &**name));
            format!(
                "{name} is not in wavetap's catalogue, and is left for rocprofv3 to judge{hint}"
            )
        };
        names.iter().map(warning).collect()
    }

    /// Vendors' libraries start threads, which would take the signals that are meant for the command.
    pub fn plan_apart(&self) -> Result<Planned> {
        let mut planner = Command::new("/proc/self/exe");
        planner.args(["plan", &serde_json::to_string(self)?]).stdin(Stdio::null());
        // CUPTI would start CUDA on every GPU, which is slow and adds nothing.
        planner.env("CUDA_VISIBLE_DEVICES", "").stderr(Stdio::inherit());
        let mut planner = planner.stdout(Stdio::piped()).spawn()?;
        let answer = planner.stdout.take().map(serde_json::from_reader);
        // This fails if wavetap was started with SIGCHLD ignored.
        let _ = planner.wait();
        let answer: Option<std::result::Result<Planned, String>> =
            answer.and_then(|answer| answer.ok());
        Ok(answer.ok_or(
            "a vendor's library crashed while the counters were planned. Run `wavetap doctor`",
        )??)
    }
}

/// The other end of [`Request::plan_apart`].
pub fn serve(request: &str) -> Result<()> {
    let answer =
        serde_json::from_str::<Request>(request)?.plan().map_err(|error| error.to_string());
    Ok(serde_json::to_writer(io::stdout(), &answer)?)
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(NAMES_TO_SHOW) {
        Some((shown, rest @ [_, _, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// The cost, and then whatever the plan could not do.
pub fn describe(Planned { architecture, plan, warnings, .. }: &Planned) -> Vec<String> {
    let counters = std::collections::BTreeSet::from_iter(plan.runs.iter().flatten()).len();
    let counters = if counters == 1 { "1 counter".into() } else { format!("{counters} counters") };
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
        (&plan.split, "these take their counters from different runs"),
    ];
    let remarks = remarks.into_iter().filter(|(names, _)| !names.is_empty());
    let remarks = remarks.map(|(names, remark)| format!("{remark}: {}", some_of(names)));
    [format!("{counters} on {architecture} in {cost}.")]
        .into_iter()
        .chain(remarks)
        .chain(warnings.clone())
        .collect()
}
