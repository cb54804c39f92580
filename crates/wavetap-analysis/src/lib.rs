//! Reports over a recording's tables. Nothing here knows a vendor.

mod busy;
mod durations;
mod groups;
pub mod names;
pub mod sampled;
pub mod spreadsheet;
pub mod summary;
mod totals;

pub use durations::Statistics;
pub use summary::Summary;
pub use totals::Totals;
