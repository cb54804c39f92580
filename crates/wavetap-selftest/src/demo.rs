//! A job with a planted fault, and the same job with the fault fixed as wavetap advises.

use std::path::PathBuf;

use wavetap_base::terminal::message;
use wavetap_base::units;
use wavetap_record::{Plan, Recorded};

use crate::Result;
use crate::workload::{self, Api, LOADING, LOADS_AHEAD, LOADS_IN_LINE};

pub struct Demo(Api);

impl Demo {
    /// On CUDA or HIP if there is a GPU, and otherwise on OpenCL.
    pub fn new() -> Result<Self> {
        let on = |api| workload::find_devices(api).map(|devices| (api, devices));
        let found = on(Api::Cuda).or_else(|_| on(Api::Hip)).or_else(|_| on(Api::Opencl));
        let (api, devices) =
            found.map_err(|problem| format!("there is no CUDA or HIP GPU, and {problem}"))?;
        message(&format!("recording a small {api} job on {}.", devices[0]));
        message(&format!(
            "it has a planted fault: each step waits {LOADING:?} for its input to load."
        ));
        Ok(Self(api))
    }

    fn record(&self, loading: &str, output: Option<PathBuf>) -> Result<Recorded> {
        let command = [workload::command(self.0)?, vec![loading.into()]].concat();
        Ok(Plan {
            command,
            output,
            name: Some("demo".into()),
            prints_results: true,
            ..Plan::default()
        }
        .record()?)
    }

    pub fn record_faulty(&self, output: Option<PathBuf>) -> Result<Recorded> {
        self.record(LOADS_IN_LINE, output)
    }

    /// Records the fixed job, and sets its gain beside the predicted one. `None` if the fault was not found.
    pub fn try_the_advice(&self, faulty: &Recorded) -> Result<Option<String>> {
        let verdict = &faulty.summary.verdict;
        let advice = verdict.advice.iter().find(|advice| advice.id == "host_wait");
        let Some((advice, before)) = advice.zip(verdict.steady.as_ref()) else { return Ok(None) };
        let folder = tempfile::tempdir()?;
        let fixed = self.record(LOADS_AHEAD, Some(folder.path().into()))?;
        Ok(fixed.summary.verdict.steady.map(|after| {
            let [step, gain, predicted] =
                [after.step_ns, before.step_ns.saturating_sub(after.step_ns), advice.gain_ns].map(units::time);
            format!(
                "The demo then followed that advice, and loaded the input in worker threads.\n\
                 A step now takes {step}. That is a gain of {gain}, where wavetap predicted {predicted}.\n"
            )
        }))
    }
}
