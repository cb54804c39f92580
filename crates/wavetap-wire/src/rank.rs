//! A process's place in a parallel job.

/// Innermost launcher first: under `srun torchrun`, a worker has both `RANK` and `SLURM_PROCID`.
const VARIABLES: [&str; 5] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

/// The rank that a launcher gave this process. A value that is no rank belongs to something else.
pub fn launcher_rank() -> Option<u32> {
    let read = |name: &&str| std::env::var(name).ok()?.parse().ok().filter(|rank| *rank < 1 << 20);
    VARIABLES.iter().find_map(read)
}
