//! Finding and opening shared libraries.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY, RTLD_LOCAL};

#[derive(Debug)]
pub struct LoadError(pub(crate) String);

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for LoadError {}

impl From<libloading::Error> for LoadError {
    fn from(error: libloading::Error) -> Self {
        // The outer error says only which call failed; the loader's own words are its source.
        Self(
            std::error::Error::source(&error)
                .map_or_else(|| error.to_string(), ToString::to_string),
        )
    }
}

/// Opens a library for good: vendors' libraries start threads and cannot be unloaded.
pub(crate) fn open(path: &Path) -> Result<Library, LoadError> {
    // SAFETY: this runs the library's constructors, as linking against it would.
    Ok(unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL | libc::RTLD_NODELETE)? })
}

/// The shared objects in this process, in the order that they were loaded.
pub fn loaded_objects() -> Vec<PathBuf> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid `info`, and `paths` is the vector below.
        unsafe {
            if !(*info).dlpi_name.is_null() {
                let name = OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes());
                (*paths.cast::<Vec<PathBuf>>()).extend((!name.is_empty()).then(|| name.into()));
            }
        }
        0
    }
    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: `visit` has the expected signature, and `paths` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    paths
}

/// Declares a struct of a library's functions, and `load` to fill it.
macro_rules! function_table {
    (
        $(#[$doc:meta])* $table:ident {
            $(fn $name:ident($($argument:ty),*) -> $result:ty;)*
            $(optional fn $optional:ident($($optional_argument:ty),*) -> $optional_result:ty;)*
        }
    ) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
            $(pub $optional: Option<unsafe extern "C" fn($($optional_argument),*) -> $optional_result>,)*
        }

        impl $table {
            pub fn load(path: &std::path::Path) -> Result<Self, $crate::LoadError> {
                let library = $crate::loading::open(path)?;
                // SAFETY: the signatures are those of the vendor's header, and the library stays loaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name))?,)*
                        $($optional: library.get(stringify!($optional)).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }
    };
}

pub(crate) use function_table;
