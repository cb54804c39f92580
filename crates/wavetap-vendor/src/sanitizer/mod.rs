//! NVIDIA's Sanitizer API, which has a function of ours called before each memory instruction.
//!
//! Contexts, modules, streams and launches are the library's handles. It checks none of them, so
//! each is used only between the events that begin and end it.

pub mod events;
mod search;
pub mod table;

use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt;
use std::path::{Path, PathBuf};

use bytemuck::Pod;

use self::events::Launch;
pub use self::search::{find, subscribe};
use crate::LoadError;
use crate::loading::function_table;

/// `data` is for [`events::decode`].
pub type Callback = unsafe extern "C" fn(_: usize, domain: u32, id: u32, data: *const c_void);

function_table! {
    Functions {
        fn sanitizerSubscribe(*mut usize, Callback, usize) -> u32;
        fn sanitizerEnableCallback(u32, usize, u32, u32) -> u32;
        fn sanitizerEnableDomain(u32, usize, u32) -> u32;
        fn sanitizerGetStreamHandle(usize, usize, *mut usize) -> u32;
        fn sanitizerGetResultString(u32, *mut *const c_char) -> u32;
        fn sanitizerAddPatches(*const u8, usize) -> u32;
        fn sanitizerPatchInstructions(u32, usize, *const c_char) -> u32;
        fn sanitizerPatchModule(usize) -> u32;
        fn sanitizerUnpatchModule(usize) -> u32;
        fn sanitizerSetLaunchCallbackData(usize, usize, usize, u64) -> u32;
        fn sanitizerGetFunctionPcAndSize(usize, *const c_char, *mut u64, *mut u64) -> u32;
        fn sanitizerAlloc(usize, *mut u64, usize) -> u32;
        fn sanitizerMemset(u64, i32, usize, usize) -> u32;
        fn sanitizerMemcpyHostToDeviceAsync(u64, *const u8, usize, usize) -> u32;
        fn sanitizerMemcpyDeviceToHost(*mut u8, u64, usize, usize) -> u32;
        fn sanitizerStreamSynchronize(usize) -> u32;
    }
}

#[repr(C, align(16))]
struct Aligned<Bytes: ?Sized>(Bytes);

static PATCHES: &Aligned<[u8]> = &Aligned(*include_bytes!("patches.fatbin"));

/// Each `Sanitizer_InstructionId` that is patched, and the end of its patch's name. 17 is another
/// block's shared memory.
const PATCHED: [(u32, &str); 6] = [
    (3, "global"),
    (4, "shared"),
    (17, "shared"),
    (5, "local"),
    (14, "async_copy"),
    (19, "matrix"),
];

#[derive(Clone, Debug)]
pub struct Failure(String);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

pub struct Sanitizer {
    functions: Functions,
    pub path: PathBuf,
}

/// Calls a function, and names it if it fails.
macro_rules! call {
    ($sanitizer:ident.$function:ident($($argument:expr),*)) => {{
        // SAFETY: the arguments are plain values, live handles, and buffers of the stated size.
        let status = unsafe { ($sanitizer.functions.$function)($($argument),*) };
        $sanitizer.check(stringify!($function), status)
    }};
}

impl Sanitizer {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        Ok(Self { functions: Functions::load(path)?, path: path.into() })
    }

    fn check(&self, function: &str, status: u32) -> Result<(), Failure> {
        if status == 0 {
            return Ok(());
        }
        let mut text = c"an unknown error".as_ptr();
        // SAFETY: the library leaves `text` alone, or points it at a constant.
        let text = unsafe {
            (self.functions.sanitizerGetResultString)(status, &mut text);
            if text.is_null() { c"" } else { CStr::from_ptr(text) }
        };
        Err(Failure(format!("{function} gave {} ({status})", text.to_string_lossy())))
    }

    fn subscribe(&self, callback: Callback) -> Result<(), Failure> {
        let mut subscriber = 0;
        call!(self.sanitizerSubscribe(&mut subscriber, callback, 0))?;
        for (domain, id) in events::WANTED {
            call!(self.sanitizerEnableCallback(1, subscriber, domain, id))?;
        }
        call!(self.sanitizerEnableDomain(1, subscriber, events::DRIVER))
    }

    /// The library's handle for one of the program's streams.
    pub fn stream(&self, context: usize, public_stream: usize) -> Result<usize, Failure> {
        let mut stream = 0;
        call!(self.sanitizerGetStreamHandle(context, public_stream, &mut stream))?;
        Ok(stream)
    }

    /// Once for each context, before any of its modules is patched.
    pub fn add_patches(&self, context: usize) -> Result<(), Failure> {
        call!(self.sanitizerAddPatches(PATCHES.0.as_ptr(), context))
    }

    /// Within a launch, this and `unpatch` can wait for ever for a lock that the launch holds.
    pub fn patch(&self, module: usize, logs: bool) -> Result<(), Failure> {
        for (instruction, name) in PATCHED {
            let name = format!("wavetap_{}_{name}", if logs { "log" } else { "count" });
            let name = CString::new(name).unwrap_or_default();
            call!(self.sanitizerPatchInstructions(instruction, module, name.as_ptr()))?;
        }
        call!(self.sanitizerPatchModule(module))
    }

    pub fn unpatch(&self, module: usize) -> Result<(), Failure> {
        call!(self.sanitizerUnpatchModule(module))
    }

    /// Every launch from a patched module needs this, since it would otherwise find any number there.
    pub fn pass_to_patches(&self, launch: &Launch, value: u64) -> Result<(), Failure> {
        call!(self.sanitizerSetLaunchCallbackData(
            launch.handle,
            launch.function,
            launch.stream,
            value
        ))
    }

    /// Where its code starts, and its size.
    pub fn code_of(&self, module: usize, function: &CStr) -> Result<(u64, u64), Failure> {
        let (mut start, mut size) = (0, 0);
        call!(self.sanitizerGetFunctionPcAndSize(
            module,
            function.as_ptr(),
            &mut start,
            &mut size
        ))?;
        Ok((start, size))
    }

    pub fn wait_for(&self, stream: usize) -> Result<(), Failure> {
        call!(self.sanitizerStreamSynchronize(stream))
    }

    /// It lasts as long as the context.
    fn allocate(&self, context: usize, bytes: usize) -> Result<u64, Failure> {
        let mut address = 0;
        call!(self.sanitizerAlloc(context, &mut address, bytes))?;
        Ok(address)
    }

    fn clear(&self, address: u64, bytes: usize, stream: usize) -> Result<(), Failure> {
        call!(self.sanitizerMemset(address, 0, bytes, stream))
    }

    fn write(&self, address: u64, bytes: &[u8], stream: usize) -> Result<(), Failure> {
        call!(self.sanitizerMemcpyHostToDeviceAsync(address, bytes.as_ptr(), bytes.len(), stream))
    }

    /// This does not wait for the stream's kernels, and may be refused within a launch.
    fn read<T: Pod>(&self, address: u64, count: usize, stream: usize) -> Result<Vec<T>, Failure> {
        let mut items = vec![T::zeroed(); count];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut items);
        if !bytes.is_empty() {
            call!(self.sanitizerMemcpyDeviceToHost(
                bytes.as_mut_ptr(),
                address,
                bytes.len(),
                stream
            ))?;
        }
        Ok(items)
    }
}
