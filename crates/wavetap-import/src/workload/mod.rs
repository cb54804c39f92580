//! The workload folders of rocprofiler-compute.

use std::path::Path;

use crate::{Error, Result, Sink};

pub fn is_workload(folder: &Path) -> bool {
    folder.join("sysinfo.csv").is_file()
}

pub fn import(folder: &Path, _sink: &mut Sink) -> Result<()> {
    Err(Error::file(folder, "this wavetap cannot read rocprofiler-compute's workloads"))
}
