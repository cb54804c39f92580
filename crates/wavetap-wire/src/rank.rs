//! A process's place in a parallel job.

/// The variables that hold a rank and the number of ranks. Innermost launcher first: under
/// `srun torchrun`, a worker has both `RANK` and `SLURM_PROCID`.
const VARIABLES: [(&str, Option<&str>); 7] = [
    ("RANK", Some("WORLD_SIZE")),
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")),
    ("PALS_RANKID", None),
    ("PMIX_RANK", None),
    ("PMI_RANK", Some("PMI_SIZE")),
    // Not `SLURM_NTASKS`, which a batch script has too, though it runs alone.
    ("SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")),
];
/// Those that hold a rank's place among the ranks on its host, in the same order.
const LOCAL_VARIABLES: [&str; 6] = [
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "FLUX_TASK_LOCAL_ID",
    "PALS_LOCAL_RANKID",
    "MPI_LOCALRANKID",
    "SLURM_LOCALID",
];
const MOST_RANKS: u32 = 1 << 20;

fn number(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok()
}

/// The rank that a launcher gave this process. A value that is no rank belongs to something else.
pub fn launcher_rank() -> Option<u32> {
    VARIABLES.iter().find_map(|(rank, _)| number(rank).filter(|&rank| rank < MOST_RANKS))
}

/// How many ranks there are, by the innermost launcher that gave this rank and says.
pub fn launcher_world_size() -> Option<u32> {
    let own = launcher_rank()?;
    let mut agreeing = VARIABLES.iter().filter(|(rank, _)| number(rank) == Some(own));
    agreeing.find_map(|&(_, size)| number(size?).filter(|&size| own < size && size <= MOST_RANKS))
}

pub fn local_rank() -> Option<u32> {
    LOCAL_VARIABLES.into_iter().find_map(number)
}
