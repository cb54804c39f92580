//! Puts Oclgrind, with wavetap's plugin, in place of the OpenCL platform.

use std::ffi::OsString;

/// Gives the variables to set, and tells the user.
pub fn prepare() -> crate::Result<Vec<(OsString, OsString)>> {
    Err("Oclgrind is not supported yet".into())
}
