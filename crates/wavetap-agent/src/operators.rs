//! Runs `operators.py` in the program's interpreter, which calls it on its main thread between two instructions.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use wavetap_wire::monotonic_ns;

use crate::ranges::Name;
use crate::wrapping::invoke;
use crate::{guard, link, markers};

const SOURCE: &str = include_str!("operators.py");
/// The script looks for the program's modules this often at first, and then ever less often.
const SHORTEST_PAUSE_NS: u64 = 1_000_000;
/// `Py_file_input` and `Py_eval_input`.
const STATEMENTS: usize = 257;
const EXPRESSION: usize = 258;

static IS_DONE: AtomicBool = AtomicBool::new(false);
static DUE_NS: AtomicU64 = AtomicU64::new(0);
static LOOKS: AtomicU64 = AtomicU64::new(0);
/// The script's globals.
static NAMESPACE: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// The arguments must be valid for that function of Python's.
unsafe fn python<const N: usize>(name: &CStr, arguments: [usize; N]) -> usize {
    // SAFETY: the caller's promise.
    unsafe { invoke(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).addr(), arguments) }.unwrap_or(0)
}

/// For a thread that has Python frames, and is calling a GPU's runtime. It is then likely to be inside a module.
pub fn nudge() {
    let now_ns = if IS_DONE.load(Relaxed) { return } else { monotonic_ns() };
    if DUE_NS
        .fetch_update(Relaxed, Relaxed, |due_ns| (now_ns >= due_ns).then_some(u64::MAX))
        .is_ok()
    {
        // SAFETY: this function may be called from any thread, with no GIL.
        if guard::keeping_errno(|| unsafe {
            python(c"Py_AddPendingCall", [look as *const () as usize])
        }) as c_int
            != 0
        {
            DUE_NS.store(now_ns, Relaxed);
        }
    }
}

extern "C" fn look(_: *mut c_void) -> c_int {
    // SAFETY: Python calls this with the GIL held.
    match guard::guarded(|| unsafe { run() }).flatten() {
        Some(is_done) => IS_DONE.store(is_done, Relaxed),
        None => {
            // SAFETY: as above.
            unsafe { python(c"PyErr_Clear", []) };
            IS_DONE.store(true, Relaxed);
            link::warn(
                "PyTorch's operators were not traced, because this release of PyTorch or Python could not be hooked.",
            );
        }
    }
    DUE_NS.store(
        monotonic_ns() + SHORTEST_PAUSE_NS * (1 + LOOKS.fetch_add(1, Relaxed) / 16),
        Relaxed,
    );
    0
}

/// Says whether the script has no need to look again. `None` if it raised an exception.
///
/// # Safety
/// The GIL must be held.
unsafe fn run() -> Option<bool> {
    // SAFETY: the caller's promise. Results are `None`, `True` or `False`, which are never freed.
    unsafe {
        let evaluate = |text: &CStr, kind, namespace| {
            Some(python(c"PyRun_StringFlags", [text.as_ptr().addr(), kind, namespace, namespace]))
                .filter(|&result| result != 0)
        };
        if NAMESPACE.load(Relaxed) == 0 {
            let steps = link::existing()?.settings.operators.as_ref()?;
            let (first, count) = (*steps.start(), (steps.end() - steps.start()).saturating_add(1));
            let [push, pop, warn] = [push as *const (), pop as _, warn as _].map(<*const ()>::addr);
            let text = CString::new(format!(
                "{SOURCE}\noperators = Operators({first}, {count}, {push}, {pop}, {warn})"
            ))
            .ok()?;
            NAMESPACE.store(python(c"PyDict_New", []), Relaxed);
            evaluate(
                &text,
                STATEMENTS,
                Some(NAMESPACE.load(Relaxed)).filter(|&namespace| namespace != 0)?,
            )?;
        }
        Some(
            python(
                c"PyObject_IsTrue",
                [evaluate(c"operators.poll()", EXPRESSION, NAMESPACE.load(Relaxed))?],
            ) as c_int
                == 1,
        )
    }
}

fn domain(is_module: bool) -> u32 {
    static DOMAINS: OnceLock<[u32; 2]> = OnceLock::new();
    DOMAINS.get_or_init(|| [&b"wavetap"[..], b"nn.Module"].map(link::intern))
        [usize::from(is_module)]
}

unsafe extern "C" fn push(is_module: bool, name: *const c_char) {
    // SAFETY: ctypes passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    guard::guarded(|| markers::push(&Name::text(domain(is_module), name)));
}

extern "C" fn pop(is_module: bool) {
    guard::guarded(|| markers::pop(domain(is_module)));
}

unsafe extern "C" fn warn(text: *const c_char) {
    // SAFETY: ctypes passes a C string.
    guard::guarded(|| link::warn(&unsafe { CStr::from_ptr(text) }.to_string_lossy()));
}
