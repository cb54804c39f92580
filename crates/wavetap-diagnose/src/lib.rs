//! Metrics, rooflines and a diagnosis from kernels' counters.
