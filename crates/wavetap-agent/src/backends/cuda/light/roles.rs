//! What each of the driver's functions means to `--light`.

use wavetap_vendor::cupti::functions::{classify, public_name};
use wavetap_wire::record::Effect;
use wavetap_wire::{Switch, Table};

use super::copies::Layout;
use super::orders::Ordering;
use crate::backends::cuda::graph::Update;

/// Of a function that is not a launch of one kernel.
#[derive(Clone, Copy)]
pub enum Role {
    Transfer(Layout),
    /// It issues work that is not understood.
    Unknown(Table),
    /// It is only recorded.
    Plain,
    Order(Ordering),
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

/// Whether a launch has its shape and stream in a `CUlaunchConfig`, or else as arguments. `None` for other functions.
pub fn launch_has_config(name: &str) -> Option<bool> {
    match name {
        "cuLaunchKernel" | "cuLaunchCooperativeKernel" => Some(false),
        "cuLaunchKernelEx" => Some(true),
        _ => None,
    }
}

impl Role {
    /// `name` has its version, such as `_v2`.
    pub fn of(name: &str) -> Option<Self> {
        let known = Layout::of(name).map(Self::Transfer).or(Change::of(name).map(Self::Change));
        known.or(Ordering::of(name).map(Self::Order)).or(match classify(public_name(name)) {
            _ if name == "cuGraphLaunch" => Some(Self::LaunchGraph),
            _ if !name.starts_with("cu") => None,
            (Effect::Kernel, _) => Some(Self::Unknown(Table::Kernels)),
            (Effect::Work, _) => Some(Self::Unknown(Table::Copies)),
            (_, is_recorded) => is_recorded.then_some(Self::Plain),
        })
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
