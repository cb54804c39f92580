//! The calls that wavetap makes as an ordinary HIP program.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};

use crate::LoadError;
use crate::loading::function_table;

pub type Handle = *mut c_void;

function_table! {
    Runtime {
        fn hipRuntimeGetVersion(*mut c_int) -> c_int;
        fn hipGetDeviceCount(*mut c_int) -> c_int;
        fn hipDeviceGetName(*mut c_char, c_int, c_int) -> c_int;
        fn hipDeviceSynchronize() -> c_int;
        fn hipModuleLoadData(*mut Handle, *const u8) -> c_int;
        fn hipModuleGetFunction(*mut Handle, Handle, *const c_char) -> c_int;
        fn hipMalloc(*mut Handle, usize) -> c_int;
        fn hipMemset(Handle, c_int, usize) -> c_int;
        fn hipMemcpyHtoD(Handle, *const c_void, usize) -> c_int;
        fn hipMemcpyDtoH(*mut c_void, Handle, usize) -> c_int;
        fn hipModuleLaunchKernel(
            Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void
        ) -> c_int;
    }
}

function_table! {
    Compiler {
        fn hiprtcCreateProgram(*mut Handle, *const c_char, *const c_char, c_int, *const c_void, *const c_void) -> c_int;
        fn hiprtcCompileProgram(Handle, c_int, *const c_void) -> c_int;
        fn hiprtcGetCodeSize(Handle, *mut usize) -> c_int;
        fn hiprtcGetCode(Handle, *mut u8) -> c_int;
    }
}

/// Tries `ROCM_PATH`, the library search path and `/opt/rocm`, in that order.
fn load_installed<T>(
    library: &str,
    load: fn(&Path) -> Result<T, LoadError>,
) -> Result<T, LoadError> {
    let chosen = std::env::var_os("ROCM_PATH").map(|root| PathBuf::from(root).join("lib"));
    let folders = chosen.into_iter().chain(["", "/opt/rocm/lib"].map(PathBuf::from));
    let paths = folders.flat_map(|folder| {
        [".7", ".6", ""].map(|version| folder.join(format!("{library}.so{version}")))
    });
    let mut failure = None;
    for path in paths {
        // The loader's message begins with the file that it could not open, which may be a dependency.
        let absent = format!("{}: cannot open shared object file: No such", path.display());
        match load(&path) {
            Ok(loaded) => return Ok(loaded),
            Err(error) if error.0.starts_with(&absent) => {}
            Err(error) => _ = failure.get_or_insert((path, error)),
        }
    }
    Err(LoadError(match failure {
        Some((path, error)) => format!(
            "{} is there, but could not be loaded ({error}). Install what it needs, or set ROCM_PATH to a ROCm \
             that was built for this system",
            path.display()
        ),
        None => format!("{library}.so was not found; if ROCm is installed, set ROCM_PATH"),
    }))
}

impl Runtime {
    pub fn installed() -> Result<Self, LoadError> {
        load_installed(super::hip::LIBRARY, Self::load)
    }
}

impl Compiler {
    pub fn installed() -> Result<Self, LoadError> {
        load_installed("libhiprtc", Self::load)
    }
}
