//! An output plugin that lists each range's name with its count and total time.
//!
//! ```sh
//! rustc --edition 2024 -O --crate-type cdylib range_totals.rs
//! wavetap export REC --output-plugin ./librange_totals.so -o OUT
//! ```
//!
//! The structs are those of `wavetap_plugin.h`. Each stops at the last field that is used here.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, ptr, slice};

const NULL: i64 = i64::MIN;

#[repr(C)]
struct Text {
    data: *const u8,
    length: u32,
    id: u32,
}

#[repr(C)]
struct Range {
    size: usize,
    process: i64,
    tid: i64,
    name: Text,
    depth: i64,
    start_ns: i64,
    end_ns: i64,
}

#[repr(C)]
struct Setup {
    size: usize,
    output_folder: *const c_char,
}

type Error = *const c_char;

#[repr(C)]
pub struct Plugin {
    size: usize,
    version: u64,
    initialize: unsafe extern "C" fn(&Setup, &mut *mut Totals) -> Error,
    finalize: extern "C" fn(Box<Totals>) -> Error,
    processes_to_copies: [Option<extern "C" fn()>; 7],
    ranges: unsafe extern "C" fn(&mut Totals, *const &Range, usize) -> Error,
}

struct Totals {
    path: PathBuf,
    count_and_ns: BTreeMap<String, (u64, i64)>,
}

unsafe extern "C" fn initialize(setup: &Setup, state: &mut *mut Totals) -> Error {
    // SAFETY: the folder is a C string.
    let folder = OsStr::from_bytes(unsafe { CStr::from_ptr(setup.output_folder) }.to_bytes());
    let path = Path::new(folder).join("range_totals.txt");
    *state = Box::into_raw(Box::new(Totals { path, count_and_ns: BTreeMap::new() }));
    ptr::null()
}

unsafe extern "C" fn ranges(totals: &mut Totals, entries: *const &Range, count: usize) -> Error {
    // SAFETY: there are `count` entries.
    let entries = unsafe { slice::from_raw_parts(entries, count) };
    for range in entries.iter().filter(|range| range.end_ns != NULL) {
        // SAFETY: a range's name is never null, and lasts until this function returns.
        let name = unsafe { slice::from_raw_parts(range.name.data, range.name.length as usize) };
        let total = totals.count_and_ns.entry(String::from_utf8_lossy(name).into()).or_default();
        *total = (total.0 + 1, total.1 + (range.end_ns - range.start_ns));
    }
    ptr::null()
}

extern "C" fn finalize(totals: Box<Totals>) -> Error {
    let lines = totals.count_and_ns.iter();
    let lines = lines.map(|(name, (count, ns))| format!("{count} {ns} {name:?}\n"));
    match fs::write(&totals.path, lines.collect::<String>()) {
        Ok(()) => ptr::null(),
        Err(error) => CString::new(error.to_string()).unwrap_or_default().into_raw(),
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn wavetap_output_plugin() -> &'static Plugin {
    static PLUGIN: Plugin = Plugin {
        size: size_of::<Plugin>(),
        version: 1,
        initialize,
        finalize,
        processes_to_copies: [None; 7],
        ranges,
    };
    &PLUGIN
}
