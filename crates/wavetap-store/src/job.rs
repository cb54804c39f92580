//! Which job of a launcher this process belongs to.

use std::env;

/// The parallel job that lets several runs share a folder.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: String,
    /// A rank may record more than once: the user named the job, or its launcher has restarted it.
    /// Otherwise that is taken for another job, since a launcher's id can repeat.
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
        let is_restart = variable("TORCHELASTIC_RESTART_COUNT").is_some_and(|count| count != "0");
        Some(Self { id, chosen: is_restart })
    }
}
