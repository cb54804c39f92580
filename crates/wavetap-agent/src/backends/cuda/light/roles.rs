//! What each of the driver's functions means to `--light`.

use wavetap_vendor::cupti::functions::{classify, public_name};
use wavetap_wire::record::Effect;
use wavetap_wire::{Switch, Table};

use super::copies::Layout;
use crate::backends::cuda::graph::Update;

#[derive(Clone, Copy)]
pub enum Role {
    /// With its shape and stream as arguments, or else in a `CUlaunchConfig`.
    Launch {
        has_config: bool,
    },
    Transfer(Layout),
    /// It issues work that is not understood.
    Unknown(Table),
    /// It is only recorded.
    Plain {
        waits: bool,
    },
    LaunchGraph,
    /// It changes what later calls mean, and so is heard even while capture is paused.
    Change(Change),
}

#[derive(Clone, Copy)]
pub enum Change {
    Instantiate,
    Update(Update),
    DestroyGraph,
    BeginCapture,
    EndCapture,
    DestroyStream,
    UnloadCode,
    DestroyContext(Doomed),
    Profiler(Switch),
}

/// What the first argument of a function that may end a context is.
#[derive(Clone, Copy)]
pub enum Doomed {
    Context,
    GreenContext,
    Device,
}

impl Role {
    /// `name` has its version, such as `_v2`.
    pub fn of(name: &str) -> Option<Self> {
        let known = Self::of_launch(name).or(Layout::of(name).map(Self::Transfer));
        known.or(Change::of(name).map(Self::Change)).or(match classify(public_name(name)) {
            _ if !name.starts_with("cu") => None,
            (Effect::Kernel, _) => Some(Self::Unknown(Table::Kernels)),
            (Effect::Work, _) => Some(Self::Unknown(Table::Copies)),
            (_, is_recorded) => {
                is_recorded.then_some(Self::Plain { waits: name.contains("Synchronize") })
            }
        })
    }

    fn of_launch(name: &str) -> Option<Self> {
        match name {
            "cuLaunchKernel" | "cuLaunchCooperativeKernel" => {
                Some(Self::Launch { has_config: false })
            }
            "cuLaunchKernelEx" => Some(Self::Launch { has_config: true }),
            "cuGraphLaunch" => Some(Self::LaunchGraph),
            _ => None,
        }
    }
}

impl Change {
    fn of(name: &str) -> Option<Self> {
        Some(match public_name(name) {
            "cuGraphInstantiate"
            | "cuGraphInstantiateWithFlags"
            | "cuGraphInstantiateWithParams" => Self::Instantiate,
            "cuGraphExecDestroy" => Self::DestroyGraph,
            "cuStreamBeginCapture" | "cuStreamBeginCaptureToGraph" => Self::BeginCapture,
            "cuStreamEndCapture" => Self::EndCapture,
            "cuStreamDestroy" => Self::DestroyStream,
            "cuModuleUnload" | "cuLibraryUnload" => Self::UnloadCode,
            "cuCtxDestroy" | "cuCtxDetach" => Self::DestroyContext(Doomed::Context),
            "cuGreenCtxDestroy" => Self::DestroyContext(Doomed::GreenContext),
            "cuDevicePrimaryCtxReset" | "cuDevicePrimaryCtxRelease" => {
                Self::DestroyContext(Doomed::Device)
            }
            "cuProfilerStart" => Self::Profiler(Switch::Resume),
            "cuProfilerStop" => Self::Profiler(Switch::Pause),
            _ => Self::Update(Update::of(name)?),
        })
    }
}
