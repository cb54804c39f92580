//! Checks by doing: each API that has a device gets the demo's workload recorded and counted.

use wavetap_devices::Meter;
use wavetap_record::agent;
use wavetap_record::counters::rocprofv3;
use wavetap_vendor::{cupti, opencl, sanitizer};
use wavetap_wire::Clock;

use crate::trial::Trial;
use crate::workload::{self, Api};
use crate::{Result, known_answers};

const AMD_STATUS: &str = "Tracing and memory analysis have run on AMD's real HIP and ROCr, 6.3 and 7.2, over a \
    stand-in for the kernel driver, but never on an AMD GPU. If you have one, please send the project what \
    `wavetap doctor --known-answers` prints";

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Ok,
    /// The machine lacks it, which is no fault.
    Absent,
    Problem,
    Note,
}

impl Status {
    pub fn word(self) -> &'static str {
        ["ok", "absent", "problem", "note"][self as usize]
    }
}

#[derive(PartialEq)]
pub struct Finding {
    pub check: String,
    pub status: Status,
    /// What was found, or the remedy.
    pub detail: String,
}

impl Finding {
    fn new(check: impl ToString, result: Result<String>, if_failed: Status) -> Self {
        let status = if result.is_ok() { Status::Ok } else { if_failed };
        let detail = result.unwrap_or_else(|error| error.to_string());
        Self { check: check.to_string(), status, detail }
    }

    pub(crate) fn needed(check: impl ToString, result: Result<String>) -> Self {
        Self::new(check, result, Status::Problem)
    }

    /// For what tracing can do without.
    pub(crate) fn optional(check: impl ToString, result: Result<String>) -> Self {
        Self::new(check, result, Status::Absent)
    }
}

/// With `known_answers`, every detail of each test recording is checked.
pub fn examine(known_answers: bool) -> Vec<Finding> {
    let clock = match Clock::cheapest() {
        Clock::Tsc => "the processor's time-stamp counter",
        Clock::Monotonic => {
            "clock_gettime, since the kernel does not keep time by a TSC; each stamp costs more"
        }
    };
    let mut findings = Vec::new();
    if known_answers {
        let linux = rustix::system::uname().release().to_string_lossy().into_owned();
        let system = format!("{} on Linux {linux}", env!("CARGO_PKG_VERSION"));
        findings.push(Finding::needed("wavetap", Ok(system)));
    }
    findings.push(Finding::needed("Agent", check_agent()));
    findings.push(Finding::needed("Clock", Ok(clock.into())));
    findings.push(Finding::needed("NVTX tracing", check_tracing(Api::None)));
    for api in [Api::Cuda, Api::Hip, Api::Opencl] {
        let devices = workload::find_devices(api).map(|names| names.join("; "));
        let has_devices = devices.is_ok();
        findings.push(Finding::optional(format!("{api} devices"), devices));
        match api {
            _ if !has_devices => continue,
            Api::Cuda => findings.extend([
                Finding::needed("CUPTI", check_cupti()),
                Finding::optional("Sanitizer library", check_sanitizer()),
            ]),
            Api::Opencl => findings.push(Finding::needed("OpenCL loader", check_loader())),
            Api::Hip | Api::None => {}
        }
        let tracing = |result| vec![Finding::needed(format!("{api} tracing"), result)];
        findings.extend(match known_answers {
            true => known_answers::check(api).unwrap_or_else(|error| tracing(Err(error))),
            false => tracing(check_tracing(api)),
        });
        findings.push(Finding::optional(format!("{api} counters"), check_counters(api)));
    }
    for source in wavetap_devices::devices().into_iter().flat_map(|device| device.sources) {
        let meter = source.counters().and_then(|counters| Meter::start(source.clone(), counters));
        let result = meter.map(|meter| format!("{} counters", meter.counters().len()));
        let check = format!("Device counters from {}", source.name());
        let finding = Finding::optional(check, result.map_err(Into::into));
        findings.extend((!findings.contains(&finding)).then_some(finding));
    }
    findings.push(Finding {
        check: "AMD support".into(),
        status: Status::Note,
        detail: AMD_STATUS.into(),
    });
    findings
}

fn check_agent() -> Result<String> {
    let path = agent::unpack()?;
    let (_, conflicts) = wavetap_collect::injection_variables(&path);
    if conflicts.is_empty() {
        Ok(format!("unpacked to {}", path.display()))
    } else {
        Err(conflicts.join(" ").into())
    }
}

fn check_sanitizer() -> Result<String> {
    Ok(format!("{}, for `record --memory`", sanitizer::find()?.path.display()))
}

fn check_cupti() -> Result<String> {
    let cupti = cupti::find()?;
    let advice = if cupti.can_enable_single_functions() {
        ""
    } else {
        "; 12.5 or newer slows programs less"
    };
    Ok(format!(
        "{} at {}, for programs that load none of their own{advice}",
        cupti.version,
        cupti.path.display()
    ))
}

fn check_loader() -> Result<String> {
    let path =
        opencl::Loader::installed()?.path().ok_or("cannot tell which libOpenCL.so.1 was loaded")?;
    Ok(path.display().to_string())
}

fn check_counters(api: Api) -> Result<String> {
    let flags: &[&str] = match api {
        Api::Cuda => &["--counters", "sm__cycles_elapsed.sum"],
        Api::Opencl => &["--counters", "task-clock", "--architecture", "cpu"],
        Api::Hip | Api::None => {
            return Ok(format!("through {}, which was not tried", rocprofv3::find()?.display()));
        }
    };
    let trial = Trial::record(api, &[flags, &["--launches", "1"]].concat())?;
    match trial.succeeded()?.count("counters WHERE value > 0")? {
        0 => Err(trial.messages.into()),
        _ => Ok(format!("read {} for a test kernel", flags[1])),
    }
}

fn check_tracing(api: Api) -> Result<String> {
    let (table, expected) = match api {
        Api::None => ("ranges", workload::RANGES),
        _ => ("kernels", workload::KERNELS),
    };
    let trial = Trial::record(api, &[])?;
    let recorded = trial.succeeded()?.count(table)?;
    let result = format!("recorded {recorded} of {expected} test {table}");
    if recorded == expected {
        Ok(result)
    } else {
        Err(format!("{result}. {}", trial.messages).into())
    }
}
