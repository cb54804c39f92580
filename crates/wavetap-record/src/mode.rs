//! What a run does beyond tracing all of its work, and which of those things exclude each other.
//!
//! No match on a mode here has a catch-all arm, so the compiler asks each question of a new mode.

use std::fs::File;
use std::ops::RangeInclusive;
use std::time::Duration;

use wavetap_collect::Capture;
use wavetap_devices::sampler;
use wavetap_store::Job;
use wavetap_vendor::cuda_driver::VersionQuery;
use wavetap_wire::light::Light;
use wavetap_wire::memory::Inspecting;

use crate::counters::{Planned, Request, Vendor};
use crate::plan::Setup;
use crate::{Error, LivePlugins, Result, oclgrind, prometheus};

/// Later launches of a kernel seldom show anything new, and each is many times slower.
const INSPECTED_LAUNCHES: RangeInclusive<u64> = 1..=3;

const AMD_DRIVER: &str = "/dev/kfd";

pub enum Mode {
    /// Only parts of the run are captured, or kept.
    Capture(Capture),
    /// Hardware counters, for each chosen launch.
    Counters(Counters),
    /// The memory accesses of each chosen launch. With no NVIDIA driver, OpenCL's are simulated.
    Memory(Inspecting),
    /// Samples of whole devices. With no names, they have all of wavetap's counters.
    DeviceCounters {
        names: Vec<String>,
        interval: Duration,
    },
    Plugins(LivePlugins),
    /// Every launch is counted, and a sample is timed: within a budget, or else one in so many.
    Light {
        sample_every: Option<u32>,
    },
    /// Running totals are served to Prometheus, at this address.
    Listen(String),
    /// PyTorch's operators and modules, in these steps.
    Operators(RangeInclusive<u64>),
    Allocations,
    /// Samples of where warps are in CUDA kernels.
    /// Every 2 to this power of cycles.
    PcSampling {
        period: u32,
    },
    /// How often each instruction of every CUDA kernel runs.
    InstructionCounts,
}

/// Planning is slow, so a request is planned only once nothing else is wrong.
pub enum Counters {
    Requested(Request),
    Planned(Planned),
}

impl Mode {
    /// How a message names it.
    fn flag(&self) -> &'static str {
        match self {
            Self::Capture(Capture { keep: Some(_), .. }) => "--keep-last",
            Self::Capture(capture) if capture.triggers.whole_graphs => "--graph-level",
            Self::Capture(_) => "the options for capture",
            Self::Counters(_) => "--counters",
            Self::Memory(_) => "--memory",
            Self::DeviceCounters { .. } => "--device-counters",
            Self::Plugins(_) => "--output-plugin",
            Self::Light { .. } => "--light",
            Self::Listen(_) => "--listen",
            Self::Operators(_) => "--operators",
            Self::Allocations => "--allocations",
            Self::PcSampling { .. } => "--pc-sampling",
            Self::InstructionCounts => "--instruction-counts",
        }
    }

    /// Why it cannot share a run with `other`. Only one mode of a pair needs to say so.
    fn excludes(&self, other: &Self) -> Option<&'static str> {
        match self {
            Self::Capture(capture) => match other {
                Self::Counters(_) | Self::Memory(_) => Some(
                    "choose the launches to measure with --kernels, --launches and --range instead",
                ),
                Self::Plugins(_) if capture.keep.is_some() => Some(
                    "rows may be discarded before a plugin has read them. Run the plugin afterwards, with `wavetap export`",
                ),
                _ => None,
            },
            Self::Memory(_) => matches!(other, Self::Counters(_)).then_some(
                "the counters would count the instructions that --memory adds to each kernel. Record twice, once with each",
            ),
            Self::DeviceCounters { .. } => {
                matches!(other, Self::Counters(Counters::Planned(planned)) if planned.vendor == Vendor::Amd).then_some(
                    "on AMD, rocprofv3 makes the recording, and it cannot hold device counters. Record twice, or run \
                     `wavetap monitor` beside this run",
                )
            }
            Self::Light { .. } => match other {
                Self::Counters(_) | Self::Memory(_) => Some("measuring single launches needs the full trace. Record twice, once with each"),
                Self::Capture(capture) if capture.triggers.whole_graphs => Some("--light already times every graph launch whole. Leave out --graph-level"),
                _ => None,
            },
            Self::Listen(_) => matches!(other, Self::Counters(_) | Self::Memory(_))
                .then_some("the times would not be those of an ordinary run. Leave out --listen"),
            Self::InstructionCounts => matches!(other, Self::Capture(_) | Self::Counters(_) | Self::Memory(_) | Self::Light { .. } | Self::Listen(_))
                .then_some("counting instructions changes every kernel, for the whole run. Record twice, once with each"),
            Self::PcSampling { .. } => matches!(other, Self::Light { .. }).then_some("sampling warps needs CUPTI, which --light leaves out. Record twice, once with each"),
            Self::Counters(_) | Self::Plugins(_) | Self::Operators(_) | Self::Allocations => None,
        }
    }

    /// Whether the command may have to run more than once.
    pub(crate) fn may_rerun(&self) -> bool {
        match self {
            Self::Counters(Counters::Requested(request)) => !request.replay,
            Self::Counters(Counters::Planned(planned)) => planned.plan.runs.len() > 1,
            Self::Capture(_)
            | Self::Memory(_)
            | Self::DeviceCounters { .. }
            | Self::Plugins(_)
            | Self::Light { .. }
            | Self::Listen(_)
            | Self::Operators(_)
            | Self::Allocations
            | Self::PcSampling { .. }
            | Self::InstructionCounts => false,
        }
    }

    pub(crate) fn add_to(self, setup: &mut Setup) -> Result<()> {
        let options = &mut setup.options;
        match self {
            Self::Capture(capture) => options.capture = capture,
            Self::Counters(counters) => {
                let planned = setup.counters.insert(counters.planned()?);
                options.settings.counting = Some(planned.for_agent());
            }
            Self::Memory(mut inspecting) => {
                let is_asked = inspecting.simulates;
                if is_asked
                    || VersionQuery::installed().and_then(|driver| driver.version()).is_none()
                {
                    let prepared = oclgrind::prepare(&options.agent);
                    // HIP's kernels need no simulator.
                    inspecting.simulates =
                        prepared.is_ok() || is_asked || File::open(AMD_DRIVER).is_err();
                    if inspecting.simulates {
                        options.variables.extend(prepared?);
                    }
                }
                if options.choice.launches.is_empty() {
                    options.choice.launches.push(INSPECTED_LAUNCHES);
                }
                options.settings.memory = Some(inspecting);
            }
            Self::DeviceCounters { names, interval } => {
                let claim = Job::from_environment().map(|job| crc32fast::hash(job.id.as_bytes()));
                options.sampling = Some(sampler::Request {
                    names,
                    interval,
                    beside_kernel_counters: false,
                    claim,
                });
            }
            Self::Plugins(plugins) => setup.plugins = Some(plugins.start(&options.output)?),
            Self::Light { .. } if options.settings.hsa => {
                let reason = "HSA's queues are traced in full. Leave out one of the two";
                return Err(Error::Conflict { first: "--light", second: "--hsa", reason });
            }
            Self::Light { sample_every } => options.settings.light = Some(Light { sample_every }),
            Self::Operators(_) if !options.settings.stacks => {
                let reason = "wavetap finds the program's modules from its Python stacks. Leave out --no-stacks";
                return Err(Error::Conflict {
                    first: "--operators",
                    second: "--no-stacks",
                    reason,
                });
            }
            Self::Operators(steps) => options.settings.operators = Some(steps),
            Self::Allocations => options.settings.allocations = true,
            Self::PcSampling { period } => options.settings.pc_sampling = Some(period),
            Self::InstructionCounts => options.settings.instruction_counts = true,
            Self::Listen(address) => {
                options.observer = Some(prometheus::serve_work(&address, options.output.clone())?)
            }
        }
        Ok(())
    }
}

impl Counters {
    /// Tells the user the cost of a new plan.
    pub(crate) fn planned(self) -> Result<Planned> {
        match self {
            Self::Requested(request) => request.plan_apart()?.announce(),
            Self::Planned(planned) => Ok(planned),
        }
    }
}

/// Takes out the sampling of warps where another mode has the GPU's counters or changes its kernels, and says so.
pub(crate) fn yield_pc_sampling(modes: &mut Vec<Mode>) -> Option<String> {
    let rival = modes
        .iter()
        .find(|mode| matches!(mode, Mode::Counters(_) | Mode::Memory(_) | Mode::InstructionCounts))?
        .flag();
    modes.remove(modes.iter().position(|mode| matches!(mode, Mode::PcSampling { .. }))?);
    Some(format!(
        "Warps were not sampled, because --pc-sampling cannot share a run with {rival}. Record again with it alone, and \
         give both recordings to `wavetap source`."
    ))
}

/// Refuses the first pair that cannot share a run.
pub(crate) fn check(modes: &[Mode]) -> Result<()> {
    let mut pairs = modes.iter().flat_map(|first| modes.iter().map(move |second| (first, second)));
    let conflict = pairs.find_map(|(first, second)| {
        let reason = first.excludes(second)?;
        Some(Error::Conflict { first: first.flag(), second: second.flag(), reason })
    });
    conflict.map_or(Ok(()), Err)
}
