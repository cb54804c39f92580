//! `export` and output plugins.
