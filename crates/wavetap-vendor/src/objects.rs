//! The shared objects in this process, read in place. Unlike `dlopen` and `dlsym`, this runs no
//! constructor, searches no path, and sees objects that were loaded privately.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{Elf64_Phdr, dl_phdr_info};

#[derive(Clone, Copy)]
pub struct LoadedObject<'a> {
    /// Empty for the executable.
    pub path: &'a Path,
    pub base: usize,
    segments: &'a [Elf64_Phdr],
}

/// The first answer that `visit` gives, trying objects in the order that they were loaded. No object
/// can be loaded or unloaded meanwhile, so `visit` must not try to.
pub fn find_object<T>(mut visit: impl FnMut(LoadedObject) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(LoadedObject) -> bool;
    unsafe extern "C" fn each(info: *mut dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info`, and `step` is the closure below.
        unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let path = Path::new(OsStr::from_bytes(name.to_bytes()));
            (*step.cast::<Step>())(LoadedObject { path, base: info.dlpi_addr as usize, segments })
                .into()
        }
    }
    let mut found = None;
    let mut step: Step = &mut |object| {
        found = visit(object);
        found.is_some()
    };
    // SAFETY: `each` has the expected signature, and `step` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut step).cast()) };
    found
}

pub fn loaded_paths() -> Vec<std::path::PathBuf> {
    let mut paths = Vec::new();
    find_object(|object| {
        paths.push(object.path.to_owned());
        None::<()>
    });
    paths
}

impl<'a> LoadedObject<'a> {
    pub fn is_named(&self, prefix: &str) -> bool {
        self.path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (&'a Elf64_Phdr, Range<usize>)> {
        let base = self.base;
        self.segments.iter().filter(move |segment| segment.p_type == kind).map(move |segment| {
            let start = base.wrapping_add(segment.p_vaddr as usize);
            (segment, start..start + segment.p_memsz as usize)
        })
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|(_, addresses)| addresses.contains(&address))
    }
}
