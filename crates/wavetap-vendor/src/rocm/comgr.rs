//! AMD's code object manager, for its disassembler.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::PathBuf;

use crate::loading::function_table;
use crate::{LoadError, loaded_paths};

const LIBRARY: &str = "libamd_comgr.so";

type ReadCode = unsafe extern "C" fn(u64, *mut u8, u64, *mut c_void) -> u64;
type TakeText = unsafe extern "C" fn(*const c_char, *mut c_void);
type TakeAddress = extern "C" fn(u64, *mut c_void);

function_table! {
    Functions {
        fn amd_comgr_create_disassembly_info(*const c_char, ReadCode, TakeText, TakeAddress, *mut u64) -> u32;
        fn amd_comgr_disassemble_instruction(u64, u64, *mut c_void, *mut u64) -> u32;
    }
}

/// It is never freed, since comgr may be taking itself apart by the time that it is dropped.
pub struct Disassembler {
    functions: Functions,
    handle: u64,
}

struct Exchange<'a> {
    code: &'a [u8],
    text: String,
}

unsafe extern "C" fn read_code(from: u64, to: *mut u8, bytes: u64, exchange: *mut c_void) -> u64 {
    // SAFETY: comgr passes on what `instruction` gave it, and has room for what it asks for.
    unsafe {
        let code = (&*exchange.cast::<Exchange>()).code.get(from as usize..).unwrap_or_default();
        let bytes = code.len().min(bytes as usize);
        to.copy_from_nonoverlapping(code.as_ptr(), bytes);
        bytes as u64
    }
}

unsafe extern "C" fn take_text(text: *const c_char, exchange: *mut c_void) {
    // SAFETY: as above, and the text is a C string.
    unsafe {
        (*exchange.cast::<Exchange>()).text = CStr::from_ptr(text).to_string_lossy().trim().into()
    }
}

extern "C" fn ignore_address(_: u64, _: *mut c_void) {}

/// A process can hold only one LLVM, so a comgr that is loaded wins. Next is the one beside the runtime.
fn candidates() -> Vec<PathBuf> {
    let loaded = loaded_paths();
    let named = |name: &'static str| {
        loaded.iter().filter(move |path| {
            path.file_name().is_some_and(|own| own.as_encoded_bytes().starts_with(name.as_bytes()))
        })
    };
    let names = [".3", ".2", ""].map(|version| format!("{LIBRARY}{version}"));
    let beside = named(super::hsa::LIBRARY)
        .flat_map(|runtime| names.iter().map(|name| runtime.with_file_name(name)));
    named(LIBRARY).cloned().chain(beside).chain(names.iter().map(PathBuf::from)).collect()
}

impl Disassembler {
    /// `architecture` is a name such as gfx942.
    pub fn new(architecture: &str) -> Result<Self, LoadError> {
        let functions = candidates().iter().find_map(|path| Functions::load(path).ok());
        let functions = functions.ok_or_else(|| {
            LoadError(format!("ROCm's {LIBRARY}, which decodes kernels, could not be loaded"))
        })?;
        let target = CString::new(format!("amdgcn-amd-amdhsa--{architecture}")).unwrap_or_default();
        let mut handle = 0;
        // SAFETY: the arguments are a C string, static callbacks and a place for the answer.
        let status = unsafe {
            (functions.amd_comgr_create_disassembly_info)(
                target.as_ptr(),
                read_code,
                take_text,
                ignore_address,
                &mut handle,
            )
        };
        match status {
            0 => Ok(Self { functions, handle }),
            _ => Err(LoadError(format!("ROCm's {LIBRARY} is too old to know {architecture}"))),
        }
    }

    /// The text and the size of the instruction with which `code` begins.
    pub fn instruction(&mut self, code: &[u8]) -> Option<(String, u64)> {
        let (mut exchange, mut bytes) = (Exchange { code, text: String::new() }, 0);
        let place = (&raw mut exchange).cast();
        // SAFETY: the handle is comgr's own, and the callbacks take an `Exchange`.
        let status = unsafe {
            (self.functions.amd_comgr_disassemble_instruction)(self.handle, 0, place, &mut bytes)
        };
        (status == 0).then_some((exchange.text, bytes))
    }
}
