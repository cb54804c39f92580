//! The C library's ways to end a process image without running exit handlers.
//!
//! Each replacement fetches outstanding device work and then calls the original. They may be called
//! from a signal handler or a `vfork` child, so they take no lock and allocate nothing.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use wavetap_wire::Ending;

use crate::caller::export_variadic;
use crate::{c_library, executable, guard, housekeeper, link};

type Strings = *const *const c_char;

/// The function that one of ours hides.
pub struct Original {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Original {
    pub const fn new(name_with_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else { panic!() };
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    pub fn address(&self) -> *mut c_void {
        // Another library's constructor can get here before ours has run.
        if self.address.load(Relaxed).is_null() {
            self.address.store(c_library::hidden_function(self.name), Relaxed);
        }
        self.address.load(Relaxed)
    }

    fn prepare_exit(&self, code: c_int) -> *mut c_void {
        link::announce(Ending::Exit(code as u8));
        housekeeper::settle();
        self.address()
    }

    fn prepare_exec(&self, finds_program: impl FnOnce() -> bool) -> *mut c_void {
        guard::keeping_errno(|| {
            if link::existing().is_some() && finds_program() {
                link::announce(Ending::Exec);
                housekeeper::settle();
            }
            self.address()
        })
    }
}

macro_rules! interpose {
    (
        exits: $($exit:ident),*;
        execs: $($exec:ident($($argument:ident: $type:ty),*) if $finds_program:expr),*;
        variadic execs: $($variadic:ident if $finds_file:path),*;
    ) => {
        #[allow(non_upper_case_globals)]
        mod originals {
            use super::Original;
            $(pub static $exit: Original = Original::new(concat!(stringify!($exit), "\0"));)*
            $(pub static $exec: Original = Original::new(concat!(stringify!($exec), "\0"));)*
            $(pub static $variadic: Original = Original::new(concat!(stringify!($variadic), "\0"));)*
        }

        /// `dlsym` is not safe where these functions may be called, so it is done at load.
        pub fn resolve_originals() {
            $(originals::$exit.address();)*
            $(originals::$exec.address();)*
            $(originals::$variadic.address();)*
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $exit(code: c_int) -> ! {
            let original = originals::$exit.prepare_exit(code);
            // SAFETY: every C library has this function, with this signature.
            unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(c_int) -> !>(original)(code) }
        })*

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $exec($($argument: $type),*) -> c_int {
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            #[allow(unused_unsafe)]
            // SAFETY: the arguments are the caller's.
            let original = originals::$exec.prepare_exec(|| unsafe { $finds_program });
            // SAFETY: the original has this signature, and the arguments are the caller's.
            let failure = unsafe {
                match std::mem::transmute::<*mut c_void, Option<Function>>(original) {
                    Some(original) => original($($argument),*),
                    None => {
                        *libc::__errno_location() = libc::ENOSYS;
                        -1
                    }
                }
            };
            link::announce(Ending::Unannounced);
            failure
        })*

        $(export_variadic!($variadic => |file| {
            // SAFETY: it is the caller's first argument.
            originals::$variadic.prepare_exec(|| unsafe { $finds_file(file) })
        });)*
    };
}

interpose! {
    exits: _exit, _Exit, quick_exit;
    execs:
        execv(path: *const c_char, arguments: Strings) if executable::is_at(path),
        execvp(file: *const c_char, arguments: Strings) if executable::is_on_path(file),
        execve(path: *const c_char, arguments: Strings, environment: Strings) if executable::is_at(path),
        execvpe(file: *const c_char, arguments: Strings, environment: Strings) if executable::is_on_path(file),
        fexecve(file: c_int, arguments: Strings, environment: Strings) if true,
        execveat(folder: c_int, path: *const c_char, arguments: Strings, environment: Strings, flags: c_int) if true;
    variadic execs: execl if executable::is_at, execlp if executable::is_on_path, execle if executable::is_at;
}
