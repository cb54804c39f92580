//! The C API of `include/wavetap.h`, which says what each function's pointers must be.

mod buffers;
mod contexts;
mod devices;
mod recordings;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::{Error, Library, Result, Status};

static LIBRARY: LazyLock<Library> = LazyLock::new(Library::new);

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// By number.
const STATUS_NAMES: [&CStr; 14] = [
    c"WAVETAP_OK",
    c"WAVETAP_ERROR_INVALID_ARGUMENT",
    c"WAVETAP_ERROR_OUT_OF_RESOURCES",
    c"WAVETAP_ERROR_FINALIZED",
    c"WAVETAP_ERROR_NO_SUCH_CONTEXT",
    c"WAVETAP_ERROR_NO_SUCH_BUFFER",
    c"WAVETAP_ERROR_NO_SUCH_DEVICE",
    c"WAVETAP_ERROR_NO_SUCH_COUNTER",
    c"WAVETAP_ERROR_NOT_STARTED",
    c"WAVETAP_ERROR_IN_USE",
    c"WAVETAP_ERROR_UNAVAILABLE",
    c"WAVETAP_ERROR_IN_CALLBACK",
    c"WAVETAP_ERROR_RECORDING",
    c"WAVETAP_ERROR_INTERNAL",
];

/// The caller's own pointer, which it has asked to have back on another thread.
#[derive(Clone, Copy)]
struct User(*mut c_void);

// SAFETY: the library only passes it on.
unsafe impl Send for User {}

impl User {
    /// A closure that named the field would take that alone, which is not `Send`.
    fn pointer(self) -> *mut c_void {
        self.0
    }
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// A copy that lasts for ever. There are few names and reasons, and each is kept once.
fn lasting(text: &str) -> *const c_char {
    static KEPT: Mutex<BTreeMap<String, CString>> = Mutex::new(BTreeMap::new());
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    kept.get(text)
        .map(|known| known.as_ptr())
        .unwrap_or_else(|| kept.entry(text.into()).or_insert(c_text(text)).as_ptr())
}

fn is_null(name: &str) -> Error {
    Status::InvalidArgument.because(format!("`{name}` is NULL, and must not be"))
}

/// # Safety
/// `pointer` must be null or a C string that outlasts the result.
unsafe fn given_text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }).ok_or_else(|| is_null(name))
}

/// The body of every function that gives a status. No panic gets past it.
fn status(body: impl FnOnce() -> Result<()>) -> c_int {
    let bug = |_| {
        Err(Status::Internal.because("a bug stopped the call; please report the message on stderr"))
    };
    let Err(error) = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(bug) else { return 0 };
    // A thread that is ending may have lost its text already.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_text(&error.message)));
    error.status as c_int
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_status_name(status: c_int) -> *const c_char {
    STATUS_NAMES.get(status as usize).unwrap_or(&c"an unknown status").as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_finalize() -> c_int {
    status(|| LIBRARY.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_text() {
        assert_eq!(status(|| panic!("on purpose")), Status::Internal as c_int);
        assert!(LAST_ERROR.with_borrow(|text| text.to_str().unwrap().contains("a bug")));
    }

    #[test]
    fn the_header_numbers_every_status_as_it_is_named() {
        let header = include_str!("../../include/wavetap.h");
        for (number, name) in STATUS_NAMES.iter().enumerate() {
            assert!(header.contains(&format!("{} = {number}", name.to_str().unwrap())), "{name:?}");
        }
    }
}
