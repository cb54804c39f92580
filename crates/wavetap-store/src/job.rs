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
        let launchers =
            [("PMIX_NAMESPACE", "pmix"), ("FLUX_JOB_ID", "flux"), ("PALS_APID", "pals")];
        let named = launchers
            .into_iter()
            .find_map(|(name, launcher)| Some(format!("{launcher} {}", variable(name)?)));
        let id = id.or(named).or_else(slurm)?;
        let is_restart = variable("TORCHELASTIC_RESTART_COUNT").is_some_and(|count| count != "0");
        Some(Self { id, chosen: is_restart })
    }
}
