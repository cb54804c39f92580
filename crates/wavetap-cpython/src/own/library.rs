//! Finds CPython's symbols, in the executable or in a libpython.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

type ThreadStateGetter = unsafe extern "C" fn() -> *mut c_void;
type VersionGetter = unsafe extern "C" fn() -> *const c_char;

pub struct Library {
    pub runtime: u64,
    pub code_type: u64,
    pub string_type: u64,
    pub is_debug_build: bool,
    /// Such as `3.12.4` or `3.15.0a1`.
    pub release: String,
    thread_state: ThreadStateGetter,
}

impl Library {
    pub fn find() -> Option<Self> {
        // A program that embeds Python may have loaded it without making its symbols global.
        let private = || loaded_libpythons().iter().find_map(|path| Self::in_scope(keep(path)?));
        Self::in_scope(libc::RTLD_DEFAULT).or_else(private)
    }

    fn in_scope(scope: *mut c_void) -> Option<Self> {
        let symbol = |name: &CStr| {
            // SAFETY: the scope is the default or an open handle, and the name is a C string.
            non_null(unsafe { libc::dlsym(scope, name.as_ptr()) })
        };
        let code_type = symbol(c"PyCode_Type")?;
        let thread_state = symbol(c"PyGILState_GetThisThreadState")?;
        let version = symbol(c"Py_GetVersion")?;
        keep_library_of(code_type);
        // SAFETY: these are the functions' signatures in every CPython. `Py_GetVersion` may be called at
        // any time, and gives a static C string.
        let (thread_state, version) = unsafe {
            let version = std::mem::transmute::<*mut c_void, VersionGetter>(version);
            let thread_state = std::mem::transmute::<*mut c_void, ThreadStateGetter>(thread_state);
            (thread_state, CStr::from_ptr(version()).to_string_lossy())
        };
        Some(Self {
            // Old versions lack these two, and are then declined for their version.
            runtime: symbol(c"_PyRuntime").map_or(0, |address| address as u64),
            string_type: symbol(c"PyUnicode_Type").map_or(0, |address| address as u64),
            code_type: code_type as u64,
            is_debug_build: symbol(c"_Py_NegativeRefcount").is_some(),
            release: version.split(' ').next()?.to_owned(),
            thread_state,
        })
    }

    /// It is `None` on a thread that Python does not know, and while Python is not initialised.
    #[inline(always)]
    pub fn own_thread_state(&self) -> Option<u64> {
        // SAFETY: the function only reads a thread-specific value, and needs no GIL.
        let state = unsafe { (self.thread_state)() };
        (!state.is_null()).then_some(state as u64)
    }

    /// The offset must come from the layout of a build that has passed its checks.
    #[inline(always)]
    pub(super) fn runtime_word(&self, offset: u64) -> u64 {
        // SAFETY: the field is an aligned word in a static that stays loaded.
        unsafe { AtomicU64::from_ptr((self.runtime + offset) as *mut u64) }.load(Ordering::Acquire)
    }
}

/// Clears the error that a failed call left, which the program would otherwise take for its own.
fn non_null(answer: *mut c_void) -> Option<*mut c_void> {
    if answer.is_null() {
        // SAFETY: it has no preconditions.
        unsafe { libc::dlerror() };
    }
    (!answer.is_null()).then_some(answer)
}

/// Opens a library that is already loaded. The handle is never closed, so the library stays.
fn keep(path: &CStr) -> Option<*mut c_void> {
    // SAFETY: the path is a C string, and with `RTLD_NOLOAD` no code is loaded or run.
    non_null(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
}

/// This fails for the executable, which stays anyway.
fn keep_library_of(address: *mut c_void) {
    // SAFETY: `Dl_info` is plain data, and the name that `dladdr` puts in it is null or a C string.
    unsafe {
        let mut found = std::mem::zeroed::<libc::Dl_info>();
        if libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null() {
            keep(CStr::from_ptr(found.dli_fname));
        }
    }
}

fn loaded_libpythons() -> Vec<CString> {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid object, whose name is null or a C string, and our vector.
        let (path, paths) = unsafe {
            let path = (*object).dlpi_name;
            let path = if path.is_null() { c"" } else { CStr::from_ptr(path) };
            (path, &mut *paths.cast::<Vec<CString>>())
        };
        let name = path.to_bytes().rsplit(|&byte| byte == b'/').next();
        if name.is_some_and(|name| name.starts_with(b"libpython")) {
            paths.push(path.to_owned());
        }
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `visit` takes its last argument for this vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    paths
}
