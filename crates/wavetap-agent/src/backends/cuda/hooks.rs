//! Takes the program's calls to the driver, whether it links to a function, looks it up with `dlsym`, or asks
//! `cuGetProcAddress` for it as the CUDA runtime does.
//!
//! The first two read the driver's symbol table, which is rewritten as the driver loads. So `dlsym` itself is
//! left alone, for any other preloaded library to wrap.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use wavetap_vendor::cuda_timing::LIBRARY;
use wavetap_vendor::{LoadedObject, rebind};
use wavetap_wire::{COLLECTOR_VARIABLE, Settings};

use super::light;
use crate::backend::Watcher;

pub const WATCHER: Watcher = Watcher { hook: hook_driver, check: || {} };

const MOST_HOOKS: usize = 320;

/// No function that is hooked takes more, or takes a float. Those past a function's own are junk, and so is the
/// upper half of a 32-bit one.
pub type Arguments = [usize; 11];
type Word = usize;
type Function =
    unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> i32;

#[derive(Clone, Copy)]
enum Service {
    Lookup,
    Light(light::Role),
}

pub struct Hook {
    original: usize,
    service: Service,
    pub index: u16,
    /// Stream 0 means the thread's own.
    pub is_per_thread: bool,
    /// With its suffixes.
    pub symbol: Box<str>,
}

static HOOKS: [OnceLock<Hook>; MOST_HOOKS] = [const { OnceLock::new() }; MOST_HOOKS];
/// The base of the library that has been hooked.
static DRIVER: AtomicUsize = AtomicUsize::new(0);

pub fn all() -> impl Iterator<Item = &'static Hook> {
    HOOKS.iter().map_while(OnceLock::get)
}

impl Hook {
    /// Calls the driver's function.
    ///
    /// # Safety
    /// The arguments must be valid for it.
    #[inline(always)]
    pub unsafe fn call(&self, &[a, b, c, d, e, f, g, h, i, j, k]: &Arguments) -> i32 {
        // SAFETY: a C function ignores arguments past its own; the rest is the caller's promise.
        unsafe {
            std::mem::transmute::<usize, Function>(self.original)(a, b, c, d, e, f, g, h, i, j, k)
        }
    }
}

fn hook_driver(library: &LoadedObject) {
    if !library.is_named(LIBRARY) || DRIVER.load(Acquire) == library.base {
        return;
    }
    let folder = std::env::var_os(COLLECTOR_VARIABLE);
    let Some((settings, _)) = folder.and_then(|folder| Settings::read(folder.as_ref()).ok()) else {
        return;
    };
    // A second copy would need hooks of its own, and the driver does not work twice in one process anyway.
    if settings.light.is_none()
        || DRIVER.compare_exchange(0, library.base, Release, Acquire).is_err()
    {
        return;
    }
    let mut unused = 0..MOST_HOOKS;
    let replacement = |symbol: &str, original| {
        let stem = symbol.strip_suffix("_ptsz").or(symbol.strip_suffix("_ptds"));
        let service = match stem.unwrap_or(symbol) {
            "cuGetProcAddress" | "cuGetProcAddress_v2" => Service::Lookup,
            name => Service::Light(light::Role::of(name)?),
        };
        let (index, is_per_thread) = (unused.next()?, stem.is_some());
        let hook =
            Hook { original, service, index: index as u16, is_per_thread, symbol: symbol.into() };
        HOOKS[index].set(hook).ok()?;
        Some(entry(index))
    };
    // SAFETY: the library is being initialised, and each replacement passes on all of its arguments.
    unsafe { rebind(library, LIBRARY, replacement) };
}

/// # Safety
/// The arguments must be those of a call of that hook's function.
#[inline(never)]
unsafe fn serve(index: usize, arguments: &Arguments) -> i32 {
    let hook = HOOKS[index].wait();
    // SAFETY: the caller's promise. A lookup that succeeds has stored an address.
    unsafe {
        match &hook.service {
            Service::Light(role) => light::serve(hook, role, arguments),
            Service::Lookup => {
                let (status, answer) = (hook.call(arguments), arguments[1] as *mut usize);
                if let Some(found) = all().find(|hook| status == 0 && hook.original == *answer) {
                    *answer = entry(found.index.into());
                }
                status
            }
        }
    }
}

/// The address of the function that stands for a hook.
fn entry(index: usize) -> usize {
    #[allow(clippy::too_many_arguments)]
    unsafe extern "C" fn enter<const ROW: usize, const COLUMN: usize>(
        a: Word,
        b: Word,
        c: Word,
        d: Word,
        e: Word,
        f: Word,
        g: Word,
        h: Word,
        i: Word,
        j: Word,
        k: Word,
    ) -> i32 {
        // SAFETY: this stands for that hook's function alone.
        unsafe { serve(ROW * 16 + COLUMN, &[a, b, c, d, e, f, g, h, i, j, k]) }
    }
    macro_rules! entries {
        ($($row:literal)*) => { [$(entries!($row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
        ($row:literal: $($column:literal)*) => { [$(enter::<$row, $column> as Function),*] };
    }
    static ENTRIES: [[Function; 16]; MOST_HOOKS / 16] =
        entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19);
    ENTRIES[index / 16][index % 16] as usize
}
