//! Packs counters into passes.
