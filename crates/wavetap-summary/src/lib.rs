//! Where a recording's time went. Nothing here knows a vendor.

pub mod advice;
mod busy;
pub mod collectives;
mod device_time;
mod durations;
mod inside;
pub mod light;
pub mod parts;
pub mod ranks;
pub mod sampled;
pub mod steady;
pub mod stragglers;
pub mod summary;
mod totals;
mod verdict;

pub use durations::Statistics;
pub use summary::Summary;
pub use totals::Totals;
pub use verdict::Verdict;
