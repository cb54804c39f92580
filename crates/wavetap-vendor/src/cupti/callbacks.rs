//! CUPTI's callback API, which has room for one subscriber in a process.

use std::error::Error;
use std::ffi::{c_char, c_int, c_void};

use super::{Api, Cupti, CuptiError};
use crate::loading::function_table;

pub const DRIVER: u32 = Api::Driver as u32;
pub const RESOURCE: u32 = 3;
pub const CONTEXT_CREATED: u32 = 1;
pub const CONTEXT_DESTROY_STARTING: u32 = 2;
pub const MODULE_LOADED: u32 = 6;
pub const GRAPH_CREATED: u32 = 9;
pub const NODE_CREATED: u32 = 13;
pub const NODE_CLONED: u32 = 20;
/// The ids of `cuProfilerStart` and `cuProfilerStop`, which the runtime's versions call.
pub const PROFILER_START: u32 = 308;
pub const PROFILER_STOP: u32 = 309;

/// `data` is a [`DriverCall`] or a [`Resource`], as `domain` says.
pub type Callback = unsafe extern "C" fn(_: usize, domain: u32, id: u32, data: *const c_void);

function_table! {
    Functions {
        fn cuptiSubscribe(*mut usize, Callback, usize) -> u32;
        fn cuptiEnableCallback(u32, usize, u32, u32) -> u32;
        fn cuptiUnsubscribe(usize) -> u32;
        optional fn cuptiGetGraphNodeId(usize, *mut u64) -> u32;
    }
}

/// `CUpti_CallbackData`.
#[repr(C)]
pub struct DriverCall {
    pub is_returning: u32,
    _function: *const c_char,
    _arguments: *const c_void,
    /// Valid as it returns.
    pub status: *const c_int,
    /// The address of a launched kernel's name, or 0.
    pub kernel: usize,
    pub context: usize,
    _context_id: u32,
    /// The subscriber's to use, from the call's entry to its return.
    pub own_word: *mut u64,
    pub correlation: u32,
}

/// `CUpti_ResourceData`.
#[repr(C)]
pub struct Resource {
    pub context: usize,
    _stream: usize,
    /// A [`Module`] or a [`GraphPart`], as the callback's id says.
    pub details: *const c_void,
}

/// The start of a `CUpti_GraphData`.
#[repr(C)]
pub struct GraphPart {
    _graph: usize,
    _original_graph: usize,
    pub node: usize,
    pub original_node: usize,
}

/// `CUpti_ModuleResourceData`.
#[repr(C)]
pub struct Module {
    _id: u32,
    pub bytes: usize,
    pub image: *const u8,
}

/// The one subscription, which lasts until this is dropped.
pub struct Subscriber {
    functions: Functions,
    handle: usize,
}

impl Subscriber {
    pub fn new(cupti: &Cupti, callback: Callback) -> Result<Self, Box<dyn Error>> {
        let (functions, mut handle) = (Functions::load(&cupti.path)?, 0);
        // SAFETY: the arguments are a place for the answer, a static function and a plain value.
        CuptiError::check("cuptiSubscribe", unsafe {
            (functions.cuptiSubscribe)(&mut handle, callback, 0)
        })?;
        Ok(Self { functions, handle })
    }

    /// Gives the id that a graph's node has in activity records.
    pub fn node_ids(&self) -> Option<unsafe extern "C" fn(usize, *mut u64) -> u32> {
        self.functions.cuptiGetGraphNodeId
    }

    pub fn enable(&self, domain: u32, id: u32) -> Result<(), CuptiError> {
        // SAFETY: the arguments are plain values.
        let status = unsafe { (self.functions.cuptiEnableCallback)(1, self.handle, domain, id) };
        CuptiError::check_for_function("cuptiEnableCallback", status)
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { (self.functions.cuptiUnsubscribe)(self.handle) };
    }
}
