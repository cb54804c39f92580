//! Finds rocprofv3, and words a pass as its command line.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use wavetap_counters::plan::amd::{Definitions, Name};

use super::definitions;
use crate::{Error, Result};

const NAME: &str = "rocprofv3";

pub struct Tool {
    pub path: PathBuf,
    architecture: String,
    definitions: Definitions,
}

pub fn find() -> Result<PathBuf> {
    let named = env::var_os("ROCPROF").filter(|name| !name.is_empty());
    let name = PathBuf::from(named.clone().unwrap_or(NAME.into()));
    let rocm = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    let on_path = which::which_all(&name).into_iter().flatten();
    let mut candidates = on_path.chain(which::which(rocm.join("bin").join(&name)));
    // A link that makes wavetap stand in for rocprofv3 does not count: it would run itself for ever.
    let found = candidates.find(|path| path.canonicalize().ok() != env::current_exe().ok());
    let found = found.ok_or_else(|| Error::Counters(match named {
        Some(_) => format!(
            "ROCPROF is {}, and there is no such program. Set it to {NAME}'s name or path, or unset it",
            name.display()
        ),
        None => format!(
            "AMD's counters are read through {NAME}, which is not on PATH or in {}/bin. Install \
             rocprofiler-sdk, or set ROCPROF to its path",
            rocm.display()
        ),
    }))?;
    if ["rocprof", "rocprofv2"].iter().any(|older| found.ends_with(older)) {
        return Err(Error::Counters(format!(
            "ROCPROF names {}, which takes other flags. Set it to {NAME}, or unset it",
            found.display()
        )));
    }
    Ok(std::path::absolute(found)?)
}

impl Tool {
    pub fn find(architecture: &str) -> Result<Self> {
        let path = find()?;
        let definitions = definitions::read(Some(&path), architecture);
        Ok(Self { path, architecture: architecture.into(), definitions })
    }

    pub fn pass(
        &self,
        counters: &[String],
        flags: &[String],
        folder: &Path,
        program: &[OsString],
    ) -> Result<Command> {
        let names = || counters.iter().filter_map(|counter| Name::parse(counter));
        let mut command = Command::new(&self.path);
        command.arg("--pmc").args(BTreeSet::from_iter(names().map(|name| name.for_rocprofv3())));
        // Its CSV lacks dynamic LDS, the sizes of copies, and each channel's values.
        command.args(flags).args(["--kernel-trace", "--output-format", "json", "-d"]).arg(folder);
        let additions = self.definitions.additions(names().map(|name| name.counter));
        if !additions.is_empty() {
            // Hidden, so that it is not taken for output.
            let path = folder.join(".definitions.yaml");
            let text = definitions::write(&additions, &self.architecture, self.is_before_1_0());
            fs::write(&path, text.map_err(Error::counters)?)?;
            command.arg("-E").arg(path);
        }
        command.arg("--").args(program);
        Ok(command)
    }

    /// The oldest have no `--version` at all.
    fn is_before_1_0(&self) -> bool {
        let answer = Command::new(&self.path).arg("--version").stdin(Stdio::null()).output();
        let text = String::from_utf8_lossy(answer.as_ref().map_or(&[], |answer| &answer.stdout));
        let version = text.lines().find_map(|line| line.trim().strip_prefix("version:"));
        version.is_none_or(|version| version.trim().starts_with("0."))
    }
}
