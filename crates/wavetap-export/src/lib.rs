//! Writes a recording in other formats, and hosts output plugins.
