//! Which job of a launcher this process belongs to.

use std::env;

/// The parallel job that lets several runs share a folder.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: String,
    /// Named by the user, who may add to it as they like. A launcher's id can repeat from one job to
    /// the next, so under one, each rank may record only once.
    pub chosen: bool,
}

impl Job {
    pub fn from_environment() -> Option<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        if let Some(id) = variable("WAVETAP_JOB") {
            return Some(Self { id, chosen: true });
        }
        let slurm =
            || Some(format!("slurm {}.{}", variable("SLURM_JOB_ID")?, variable("SLURM_STEP_ID")?));
        let id = variable("TORCHELASTIC_RUN_ID").map(|id| format!("torchrun {id}"));
        let id = id
            .or_else(|| variable("PMIX_NAMESPACE").map(|id| format!("pmix {id}")))
            .or_else(slurm)?;
        Some(Self { id, chosen: false })
    }
}
