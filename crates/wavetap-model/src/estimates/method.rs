//! How far off CUDA's times may be because of the way that they are taken. More samples do not reduce this.
//!
//! HIP and OpenCL give a sampled command the same time that they would give it in a full trace.

/// What is left of the events' or the stamps' own time once the calibration has been taken off.
const CALIBRATION_NS: f64 = 500.0;
/// The stamps of a graph's twin change how fast a large kernel runs, by up to this part of its time.
const TWINS_SHARE: f64 = 0.1;
const TWINS_MOST_NS: f64 = 3500.0;

/// For one launch of that length. docs/performance.md has the errors that were measured.
pub fn bias_ns(length_ns: f64, is_in_graph: bool) -> f64 {
    CALIBRATION_NS + if is_in_graph { (TWINS_SHARE * length_ns).min(TWINS_MOST_NS) } else { 0.0 }
}
