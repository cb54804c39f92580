//! Other profilers' files.
