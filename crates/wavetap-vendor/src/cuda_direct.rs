//! The part of the CUDA driver API that the agent calls itself, to time work and to take graphs apart. Drivers for CUDA 12.4 and later have it all.

use std::ffi::{c_char, c_int, c_uint};
use std::path::Path;

use crate::LoadError;
use crate::loading::function_table;

pub const LIBRARY: &str = "libcuda.so";

pub const NOT_READY: c_int = 600;
pub const LEGACY_STREAM: usize = 1;
pub const PER_THREAD_STREAM: usize = 2;
pub const NON_BLOCKING: c_uint = 1;
pub const EVENT_WITHOUT_TIME: c_uint = 2;
pub const PORTABLE_AND_MAPPED: c_uint = 1 | 2;
pub const RELAXED_CAPTURE: c_int = 2;

pub mod function_attribute {
    pub const SHARED_BYTES: i32 = 1;
    pub const LOCAL_BYTES: i32 = 3;
    pub const REGISTERS: i32 = 4;
}

pub mod pointer_attribute {
    pub const MEMORY_TYPE: i32 = 2;
    pub const IS_MANAGED: i32 = 8;
    pub const DEVICE: i32 = 9;
}

pub mod memory_type {
    pub const HOST: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const ARRAY: u32 = 3;
}

pub mod node_type {
    pub const KERNEL: i32 = 0;
    pub const COPY: i32 = 1;
    pub const FILL: i32 = 2;
    pub const HOST: i32 = 3;
    pub const CHILD: i32 = 4;
    pub const EMPTY: i32 = 5;
    pub const WAIT_EVENT: i32 = 6;
    pub const RECORD_EVENT: i32 = 7;
    pub const ALLOCATE: i32 = 10;
    pub const FREE: i32 = 11;
    pub const CONDITIONAL: i32 = 13;
}

pub mod instantiate {
    pub const DEVICE_LAUNCH: u64 = 4;
    pub const NODE_PRIORITY: u64 = 8;
}

/// Where a `CUgraphNodeParams` has the parameters for its type of node.
pub const NODE_PARAMETERS_OFFSET: usize = 16;
/// Where the parameters of a copy's node have the copy.
pub const COPY_NODE_OFFSET: usize = 16;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub shape: Shape,
    pub stream: usize,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

/// `CUlaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    pub id: c_int,
    pub value: [u64; 8],
}

/// Those that a node and a launch both have: the access policy window, whether it is cooperative, its clusters'
/// size and scheduling, its priority, its memory domain, and its preferred cluster size.
pub const NODE_ATTRIBUTES: [c_int; 7] = [1, 2, 4, 5, 8, 10, 11];

/// `CUDA_KERNEL_NODE_PARAMS`. Its first version ends after `extra`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct KernelNode {
    pub function: usize,
    pub shape: Shape,
    pub arguments: usize,
    pub extra: usize,
    pub kernel: usize,
    pub context: usize,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FillNode {
    pub destination: u64,
    pub pitch: u64,
    pub value: c_uint,
    pub element_bytes: c_uint,
    pub width: u64,
    pub height: u64,
}

/// One end of a copy of a rectangle or a box.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct End {
    pub memory_type: c_uint,
    pub host: u64,
    pub device: u64,
    pub array: usize,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Rectangle {
    source_corner: [u64; 2],
    pub source: End,
    source_pitch: u64,
    destination_corner: [u64; 2],
    pub destination: End,
    destination_pitch: u64,
    pub extent: [u64; 2],
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Default)]
pub struct Cuboid {
    source_corner: [u64; 4],
    pub source: End,
    source_layout: [u64; 3],
    destination_corner: [u64; 4],
    pub destination: End,
    destination_layout: [u64; 3],
    pub extent: [u64; 3],
}

function_table! {
    /// Handles are all `usize`.
    Direct {
        fn cuDeviceGetCount(*mut c_int) -> c_int;
        fn cuCtxGetCurrent(*mut usize) -> c_int;
        fn cuCtxPushCurrent_v2(usize) -> c_int;
        fn cuCtxPopCurrent_v2(*mut usize) -> c_int;
        fn cuCtxGetDevice(*mut c_int) -> c_int;
        fn cuCtxGetId(usize, *mut u64) -> c_int;
        fn cuCtxGetStreamPriorityRange(*mut c_int, *mut c_int) -> c_int;
        fn cuCtxFromGreenCtx(*mut usize, usize) -> c_int;
        fn cuThreadExchangeStreamCaptureMode(*mut c_int) -> c_int;
        fn cuStreamCreateWithPriority(*mut usize, c_uint, c_int) -> c_int;
        fn cuStreamGetCtx(usize, *mut usize) -> c_int;
        fn cuStreamGetId(usize, *mut u64) -> c_int;
        fn cuStreamGetFlags(usize, *mut c_uint) -> c_int;
        fn cuStreamIsCapturing(usize, *mut c_int) -> c_int;
        fn cuStreamGetCaptureInfo_v3(usize, *mut c_int, *mut u64, *mut usize, *mut *const usize, *mut usize, *mut usize) -> c_int;
        fn cuStreamQuery(usize) -> c_int;
        fn cuStreamWaitEvent(usize, usize, c_uint) -> c_int;
        fn cuStreamWaitValue32_v2(usize, u64, u32, c_uint) -> c_int;
        fn cuEventCreate(*mut usize, c_uint) -> c_int;
        fn cuEventDestroy_v2(usize) -> c_int;
        fn cuEventRecord(usize, usize) -> c_int;
        fn cuEventQuery(usize) -> c_int;
        fn cuEventElapsedTime(*mut f32, usize, usize) -> c_int;
        fn cuMemHostRegister_v2(usize, usize, c_uint) -> c_int;
        fn cuMemHostGetDevicePointer_v2(*mut u64, usize, c_uint) -> c_int;
        fn cuMemGetInfo_v2(*mut u64, *mut u64) -> c_int;
        fn cuPointerGetAttributes(c_uint, *const c_int, *const *mut u32, u64) -> c_int;
        fn cuModuleLoadData(*mut usize, *const c_char) -> c_int;
        fn cuModuleGetFunction(*mut usize, usize, *const c_char) -> c_int;
        fn cuModuleGetGlobal_v2(*mut u64, *mut usize, usize, *const c_char) -> c_int;
        fn cuFuncGetName(*mut *const c_char, usize) -> c_int;
        fn cuKernelGetName(*mut *const c_char, usize) -> c_int;
        fn cuKernelGetFunction(*mut usize, usize) -> c_int;
        fn cuFuncLoad(usize) -> c_int;
        fn cuFuncGetAttribute(*mut c_int, c_int, usize) -> c_int;
        fn cuLaunchKernel(usize, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, usize, usize, usize) -> c_int;
        fn cuLaunchKernelEx(*const LaunchConfig, usize, usize, usize) -> c_int;
        fn cuMemcpyDtoHAsync_v2(usize, u64, usize, usize) -> c_int;
        fn cuMemcpy3DAsync_v2(*const Cuboid, usize) -> c_int;
        fn cuMemsetD2D8Async(u64, u64, c_uint, u64, u64, usize) -> c_int;
        fn cuMemsetD2D16Async(u64, u64, c_uint, u64, u64, usize) -> c_int;
        fn cuMemsetD2D32Async(u64, u64, c_uint, u64, u64, usize) -> c_int;
        fn cuGraphKernelNodeGetAttribute(usize, c_int, *mut [u64; 8]) -> c_int;
        fn cuGraphEventRecordNodeGetEvent(usize, *mut usize) -> c_int;
        fn cuGraphEventWaitNodeGetEvent(usize, *mut usize) -> c_int;
        fn cuGraphClone(*mut usize, usize) -> c_int;
        fn cuGraphDestroy(usize) -> c_int;
        fn cuGraphGetNodes(usize, *mut usize, *mut usize) -> c_int;
        fn cuGraphGetEdges_v2(usize, *mut usize, *mut usize, *mut u64, *mut usize) -> c_int;
        fn cuGraphNodeGetType(usize, *mut c_int) -> c_int;
        fn cuGraphNodeFindInClone(*mut usize, usize, usize) -> c_int;
        fn cuGraphKernelNodeGetParams_v2(usize, *mut KernelNode) -> c_int;
        fn cuGraphMemcpyNodeGetParams(usize, *mut Cuboid) -> c_int;
        fn cuGraphMemsetNodeGetParams(usize, *mut FillNode) -> c_int;
        fn cuGraphChildGraphNodeGetGraph(usize, *mut usize) -> c_int;
        fn cuGraphAddKernelNode_v2(*mut usize, usize, *const usize, usize, *const KernelNode) -> c_int;
        fn cuGraphAddDependencies(usize, *const usize, *const usize, usize) -> c_int;
        fn cuGraphRemoveDependencies(usize, *const usize, *const usize, usize) -> c_int;
        fn cuGraphInstantiateWithFlags(*mut usize, usize, u64) -> c_int;
        fn cuGraphExecGetFlags(usize, *mut u64) -> c_int;
        fn cuGraphExecDestroy(usize) -> c_int;
    }
}

impl Direct {
    pub fn installed() -> Result<Self, LoadError> {
        Self::load(Path::new("libcuda.so.1"))
    }
}
