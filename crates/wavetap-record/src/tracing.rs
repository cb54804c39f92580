//! How every run is traced. What the plan leaves open comes from the environment, or has a default.

use std::env;

use wavetap_collect::COLLECTIVES;
use wavetap_counters::near::near_names;
use wavetap_vendor::known_function_names;
use wavetap_wire::{ApiFilter, Clock, OnFull, Settings, matches_pattern};

use crate::{Error, Result, values};

const DEFAULT_BUFFER_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub struct Tracing {
    /// The API calls to record, as `record --api` takes them.
    pub api: Vec<String>,
    /// Trace HSA as well as HIP.
    pub hsa: bool,
    /// Leave out Python stacks and samples of them.
    pub no_stacks: bool,
    pub buffer_bytes: Option<u64>,
    pub on_full: Option<OnFull>,
}

/// The value that was given, or else its variable's. An empty variable counts as unset.
fn or_variable<T>(
    given: Option<T>,
    name: &'static str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let Some(value) = env::var_os(name).filter(|value| given.is_none() && !value.is_empty()) else {
        return Ok(given);
    };
    let value = value.to_string_lossy().into_owned();
    parse(&value).map(Some).map_err(|remedy| Error::Variable { name, value, remedy })
}

fn either<T: Copy>(choices: [(&str, T); 2]) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        chosen.map(|chosen| chosen.1).ok_or(format!("give {} or {}", choices[0].0, choices[1].0))
    }
}

impl Tracing {
    pub(crate) fn settings(&self) -> Result<Settings> {
        let api = (!self.api.is_empty()).then(|| ApiFilter::new(&self.api));
        let api = or_variable(api, "WAVETAP_API", |list| Ok(ApiFilter::new([list])))?;
        let api = api.unwrap_or_else(|| ApiFilter::new(["default"]));
        if api.patterns().is_empty() {
            return Err(Error::NoApiCalls);
        }
        let clocks = either([("auto", Clock::cheapest()), ("monotonic", Clock::Monotonic)]);
        let policies = either([("drop", OnFull::Drop), ("wait", OnFull::Wait)]);
        Ok(Settings {
            clock: or_variable(None, "WAVETAP_CLOCK", clocks)?.unwrap_or_else(Clock::cheapest),
            on_full: or_variable(self.on_full, "WAVETAP_ON_FULL", policies)?
                .unwrap_or(OnFull::Drop),
            buffer_bytes: or_variable(
                self.buffer_bytes,
                "WAVETAP_BUFFER_SIZE",
                values::buffer_size,
            )?
            .unwrap_or(DEFAULT_BUFFER_BYTES),
            hsa: self.hsa || api.names().any(|name| name.starts_with("hsa_")),
            api,
            stacks: !self.no_stacks,
            operators: None,
            allocations: false,
            pc_sampling: None,
            instruction_counts: false,
            collectives: COLLECTIVES.map(String::from).into(),
            light: None,
            counting: None,
            memory: None,
            selection: Default::default(),
        })
    }

    /// A warning, if no function has such a name.
    pub(crate) fn unknown_name(pattern: &str) -> Option<String> {
        if known_function_names().any(|name| matches_pattern(pattern, name)) {
            return None;
        }
        let near = near_names(pattern, known_function_names());
        let hint = near.first().map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
        Some(format!(
            "--api {pattern} is an unknown name: it matches no CUDA, HIP, HSA or OpenCL function.{hint}"
        ))
    }
}
