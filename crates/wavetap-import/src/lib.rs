//! Reads other profilers' files into a recording.
