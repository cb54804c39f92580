//! Starts the command with the agent injected, and otherwise just as a shell would.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rustix::process::{self, Pid, Resource, Rlimit};
use wavetap_wire::{COLLECTOR_VARIABLE, HIP_GRAPH_VARIABLES};

use crate::signals::Signals;
use crate::{Error, Options};

/// A list with spaces between its libraries.
const HSA_TOOLS: &str = "HSA_TOOLS_LIB";

/// Variables that hold a list of libraries.
const LISTS: [&str; 2] = ["LD_PRELOAD", "OPENCL_LAYERS"];
/// Variables that hold one library, and what goes unrecorded if another tool has set them.
const SLOTS: [(&str, &str); 2] =
    [("CUDA_INJECTION64_PATH", "CUDA"), ("NVTX_INJECTION64_PATH", "NVTX")];

/// What to add to the environment, and a warning for each tool that is in the way.
pub fn injection_variables(agent: &Path) -> (Vec<(&'static str, OsString)>, Vec<String>) {
    // An enclosing `wavetap record` gives way to this one.
    let is_other_tool =
        |path: &Path| !path.as_os_str().is_empty() && path.file_name() != agent.file_name();
    let (mut variables, mut warnings) = (Vec::new(), Vec::new());
    for name in LISTS {
        let mut value = OsString::new();
        for entry in env::split_paths(&env::var_os(name).unwrap_or_default())
            .filter(|entry| is_other_tool(entry))
        {
            value.extend([entry.as_os_str(), ":".as_ref()]);
        }
        value.push(agent);
        variables.push((name, value));
    }
    for (name, api) in SLOTS {
        match env::var_os(name).filter(|value| is_other_tool(value.as_ref())) {
            Some(other) => warnings.push(format!(
                "{api} is not recorded, because {name} already names another tool ({}). Unset it, or run without that tool.",
                other.display()
            )),
            None => variables.push((name, agent.into())),
        }
    }
    (variables, warnings)
}

/// A rerun's standard output is thrown away, since the first run has printed it.
pub fn spawn(
    options: &Options,
    is_rerun: bool,
    collector: &Path,
    signals: &Signals,
) -> Result<Pid, Error> {
    let (program, arguments) =
        options.command.split_first().expect("the command line requires a command");
    let (variables, _) = injection_variables(&options.agent);
    let mut command = Command::new(program);
    command.args(arguments).envs(variables).env(COLLECTOR_VARIABLE, collector);
    command.envs(HIP_GRAPH_VARIABLES.map(|name| (name, "0")));
    command.envs(options.variables.iter().cloned());
    if is_rerun {
        command.stdout(Stdio::null());
    }
    if options.settings.hsa || options.settings.memory.is_some() {
        // Without this, ROCr loads no such tool once one of rocprofiler-sdk's, as PyTorch has, is registered.
        command.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
        let mut tools = env::var_os(HSA_TOOLS).unwrap_or_default();
        tools.extend([if tools.is_empty() { "" } else { " " }.as_ref(), options.agent.as_os_str()]);
        command.env(HSA_TOOLS, tools);
    }
    // Each traced process holds a descriptor here, so our own limit is raised.
    static INHERITED_LIMIT: OnceLock<Rlimit> = OnceLock::new();
    let limit = *INHERITED_LIMIT.get_or_init(|| process::getrlimit(Resource::Nofile));
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    // SAFETY: the closure only makes a system call.
    unsafe { command.pre_exec(move || Ok(process::setrlimit(Resource::Nofile, limit)?)) };

    // Orphaned descendants then become our children, so we know when the last has gone.
    let _ = process::set_child_subreaper(Some(process::getpid()));
    Ok(Pid::from_child(&start(&mut command, signals)?))
}

pub fn start(command: &mut Command, signals: &Signals) -> Result<Child, Error> {
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(signals.restorer()) };
    let program = command.get_program().to_string_lossy().into();
    command.spawn().map_err(|cause| Error::Launch { program, cause })
}
