//! Takes the program's calls to a library's functions, whether it links to them or looks them up with `dlsym`.
//!
//! Both read the library's symbol table, which is rewritten as the library loads. So `dlsym` itself is left alone,
//! for any other preloaded library to wrap.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use wavetap_vendor::{LoadedObject, rebind};
use wavetap_wire::{COLLECTOR_VARIABLE, Settings};

use crate::guard;

const MOST_HOOKS: usize = 384;

/// No function that is hooked takes more, or takes a float. Those past a function's own are junk, and so is the
/// upper half of a 32-bit one.
pub type Arguments = [usize; 11];
type Word = usize;
type Function =
    unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> i32;

/// What runs in place of a function. It is only ever given the arguments of a call of that function.
pub struct Service(Box<Serve>);
type Serve = dyn Fn(&Hook, &Arguments) -> Next + Send + Sync;

/// What a service leaves to its hook's entry.
pub enum Next {
    /// It has made the call, with this result.
    Return(i32),
    /// The entry is to make the call, and then give this function those words and the result.
    CallThen(fn(&Hook, &Arguments, &Memo, i32), Memo),
}

pub type Memo = [u64; 3];

impl Service {
    /// `serve` makes the call itself.
    pub fn around(serve: impl Fn(&Hook, &Arguments) -> i32 + Send + Sync + 'static) -> Self {
        Self::before(move |hook, arguments| Next::Return(serve(hook, arguments)))
    }

    /// For a hot call. A launch goes deeper than the processor's stack of return addresses, so that each of the
    /// agent's frames above it costs a mispredicted return, about 20 ns. This way there is only the entry's.
    pub fn before(serve: impl Fn(&Hook, &Arguments) -> Next + Send + Sync + 'static) -> Self {
        Self(Box::new(serve))
    }

    /// # Safety
    /// The arguments must be those of a call of the hook's function.
    #[inline(always)]
    pub unsafe fn run(&self, hook: &Hook, arguments: &Arguments) -> i32 {
        match (self.0)(hook, arguments) {
            Next::Return(status) => status,
            Next::CallThen(finish, memo) => {
                // SAFETY: the caller's promise.
                let status = unsafe { hook.call(arguments) };
                finish(hook, arguments, &memo, status);
                status
            }
        }
    }
}

pub struct Hook {
    original: usize,
    service: Service,
    pub index: u16,
    pub symbol: Box<str>,
}

static HOOKS: [OnceLock<Hook>; MOST_HOOKS] = [const { OnceLock::new() }; MOST_HOOKS];

pub fn all() -> impl Iterator<Item = &'static Hook> {
    HOOKS.iter().map_while(OnceLock::get)
}

impl Hook {
    /// Calls the library's function.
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

/// For a `Watcher`, which may not connect to the collector. `None` if the process is not being recorded.
pub fn settings() -> Option<Settings> {
    Some(Settings::read(std::env::var_os(COLLECTOR_VARIABLE)?.as_ref()).ok()?.0)
}

/// Asks `choose` for a service for each of a library's functions, unless the library has been hooked already.
/// `linked_as` begins the name by which others link to it.
///
/// # Safety
/// It must be called from a `Watcher`, and each service must suit its function.
pub unsafe fn install(
    library: &LoadedObject,
    linked_as: &str,
    mut choose: impl FnMut(&str) -> Option<Service>,
) {
    static HOOKED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    static USED: AtomicUsize = AtomicUsize::new(0);
    let mut hooked = guard::lock(&HOOKED);
    if hooked.contains(&library.base) {
        return;
    }
    hooked.push(library.base);
    let replacement = |symbol: &str, original| {
        let (service, index) = (choose(symbol)?, USED.fetch_add(1, Relaxed));
        HOOKS
            .get(index)?
            .set(Hook { original, service, index: index as u16, symbol: symbol.into() })
            .ok()?;
        Some(entry(index))
    };
    // SAFETY: the library is being initialised, and each replacement passes on all of its arguments.
    unsafe { rebind(library, linked_as, replacement) };
}

/// What the program is to be given in place of a library's own address.
pub fn replacement(address: usize) -> usize {
    all().find(|hook| hook.original == address).map_or(address, |hook| entry(hook.index.into()))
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
        let hook = HOOKS[ROW * 16 + COLUMN].wait();
        // SAFETY: this is called in place of the hook's function.
        unsafe { hook.service.run(hook, &[a, b, c, d, e, f, g, h, i, j, k]) }
    }
    macro_rules! entries {
        ($($row:literal)*) => { [$(entries!($row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
        ($row:literal: $($column:literal)*) => { [$(enter::<$row, $column> as Function),*] };
    }
    static ENTRIES: [[Function; 16]; MOST_HOOKS / 16] =
        entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23);
    ENTRIES[index / 16][index % 16] as usize
}
