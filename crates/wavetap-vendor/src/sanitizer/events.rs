//! What the Sanitizer API's callback is told. The structs are the starts of those in its header.

use std::ffi::{CStr, c_char, c_void};

use crate::cuda_driver::kernel_name;

pub(super) const DRIVER: u32 = 1;
const RESOURCE: u32 = 3;
const SYNCHRONIZE: u32 = 4;
const LAUNCH: u32 = 5;
const GRAPHS: u32 = 10;

macro_rules! callbacks {
    ($($name:ident = ($domain:expr, $id:expr);)*) => {
        $(const $name: (u32, u32) = ($domain, $id);)*
        pub(super) const WANTED: [(u32, u32); [$($name),*].len()] = [$($name),*];
    };
}

callbacks! {
    CONTEXT_DESTROY_STARTING = (RESOURCE, 4);
    STREAM_DESTROY_STARTING = (RESOURCE, 7);
    MODULE_LOADED = (RESOURCE, 9);
    MODULE_UNLOAD_STARTING = (RESOURCE, 10);
    DEVICE_ALLOC = (RESOURCE, 11);
    DEVICE_FREE = (RESOURCE, 12);
    HOST_ALLOC = (RESOURCE, 13);
    HOST_FREE = (RESOURCE, 14);
    ASYNC_ALLOC = (RESOURCE, 15);
    ASYNC_FREE = (RESOURCE, 16);
    STREAM_SYNCHRONIZED = (SYNCHRONIZE, 1);
    CONTEXT_SYNCHRONIZED = (SYNCHRONIZE, 2);
    LAUNCH_BEGIN = (LAUNCH, 1);
    LAUNCH_END = (LAUNCH, 3);
    GRAPH_LAUNCH_BEGIN = (GRAPHS, 6);
}

/// A driver function, outside all of the driver's locks.
#[repr(C)]
pub struct Call {
    is_returning: u32,
    function: *const c_char,
    arguments: *const usize,
    _status: *const c_void,
    kernel: *const c_char,
    pub context: usize,
}

impl Call {
    pub fn function(&self) -> &CStr {
        // SAFETY: a call is only ever the library's own, and that names every one.
        unsafe { CStr::from_ptr(self.function) }
    }

    /// The name and handle of the kernel that it launches, if those can be told.
    pub fn kernel(&self) -> Option<(&CStr, usize)> {
        let function = self.function().to_bytes();
        // SAFETY: these are the places of the functions' kernels, which outlast the call.
        unsafe {
            let named = |handle| Some((kernel_name(handle)?, handle));
            match function.strip_suffix(b"_ptsz").unwrap_or(function) {
                b"cuLaunchKernel" => {
                    (!self.kernel.is_null()).then(|| (CStr::from_ptr(self.kernel), *self.arguments))
                }
                // The library does not give the names of these kernels.
                b"cuLaunchKernelEx" => named(*self.arguments.add(1)),
                b"cuLaunchCooperativeKernel" => named(*self.arguments),
                _ => None,
            }
        }
    }

    /// # Safety
    /// The function's first argument must be a handle.
    pub unsafe fn first_argument(&self) -> usize {
        // SAFETY: the caller's promise.
        unsafe { *self.arguments }
    }
}

/// Streams, synchronisations and graph launches all begin so.
#[repr(C)]
pub struct Stream {
    pub context: usize,
    _public_stream: usize,
    pub stream: usize,
}

#[repr(C)]
pub struct Module {
    pub context: usize,
    pub module: usize,
    image_bytes: usize,
    image: *const u8,
}

#[repr(C)]
pub struct Memory {
    pub address: u64,
    pub bytes: u64,
}

#[repr(C)]
pub struct Launch {
    pub context: usize,
    _public_stream: usize,
    pub stream: usize,
    pub module: usize,
    pub function: usize,
    name: *const c_char,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    _cluster: [u32; 3],
    _grid_id: u64,
    pub(super) handle: usize,
    pub device: i32,
}

pub enum Event<'a> {
    ContextEnds(usize),
    StreamEnds(&'a Stream),
    /// With its ELF image.
    ModuleLoaded(&'a Module, &'a [u8]),
    ModuleEnds(&'a Module),
    Allocated(&'a Memory),
    Freed(&'a Memory),
    /// The program has waited for one stream, or else for the whole context.
    Synchronized {
        context: usize,
        stream: Option<usize>,
    },
    /// With its kernel's name.
    LaunchBegins(&'a Launch, &'a CStr),
    LaunchEnds,
    GraphLaunchBegins(&'a Stream),
    /// With the function's id.
    CallBegins(u32, &'a Call),
    CallEnds(u32),
}

/// # Safety
/// The arguments must be those of a callback, which the result must not outlive.
pub unsafe fn decode<'a>(domain: u32, id: u32, data: *const c_void) -> Option<Event<'a>> {
    // SAFETY: the caller's promise. Each callback's data is the struct that it is read as here.
    Some(unsafe {
        match (domain, id) {
            CONTEXT_DESTROY_STARTING => Event::ContextEnds(*data.cast()),
            STREAM_DESTROY_STARTING => Event::StreamEnds(&*data.cast()),
            MODULE_LOADED => {
                let module: &Module = &*data.cast();
                let image = (!module.image.is_null())
                    .then(|| std::slice::from_raw_parts(module.image, module.image_bytes));
                Event::ModuleLoaded(module, image.unwrap_or_default())
            }
            MODULE_UNLOAD_STARTING => Event::ModuleEnds(&*data.cast()),
            DEVICE_ALLOC | HOST_ALLOC | ASYNC_ALLOC => Event::Allocated(&*data.cast()),
            DEVICE_FREE | HOST_FREE | ASYNC_FREE => Event::Freed(&*data.cast()),
            STREAM_SYNCHRONIZED | CONTEXT_SYNCHRONIZED => {
                let &Stream { context, stream, .. } = &*data.cast();
                Event::Synchronized {
                    context,
                    stream: ((domain, id) == STREAM_SYNCHRONIZED).then_some(stream),
                }
            }
            LAUNCH_BEGIN => {
                let launch: &Launch = &*data.cast();
                Event::LaunchBegins(
                    launch,
                    if launch.name.is_null() { c"" } else { CStr::from_ptr(launch.name) },
                )
            }
            LAUNCH_END => Event::LaunchEnds,
            GRAPH_LAUNCH_BEGIN => Event::GraphLaunchBegins(&*data.cast()),
            (DRIVER, _) => match &*data.cast::<Call>() {
                call if call.is_returning == 0 => Event::CallBegins(id, call),
                _ => Event::CallEnds(id),
            },
            _ => return None,
        }
    })
}
