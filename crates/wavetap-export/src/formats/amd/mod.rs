//! The files of AMD's tools, which people's scripts read. Any vendor's calls count as HIP's here.

mod agents;
mod cells;
mod files;
mod rocprof;
mod rocprofv3;
mod roctracer;
mod statistics;

pub use rocprof::Rocprof;
pub use rocprofv3::Rocprofv3;
pub use roctracer::Roctracer;
