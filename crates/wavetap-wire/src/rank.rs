//! A process's place in a parallel job.

/// The variables that hold a rank and the number of ranks. Innermost launcher first: under
/// `srun torchrun`, a worker has both `RANK` and `SLURM_PROCID`.
const VARIABLES: [(&str, Option<&str>); 5] = [
    ("RANK", Some("WORLD_SIZE")),
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMIX_RANK", None),
    ("PMI_RANK", Some("PMI_SIZE")),
    // Not `SLURM_NTASKS`, which a batch script has too, though it runs alone.
    ("SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")),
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
