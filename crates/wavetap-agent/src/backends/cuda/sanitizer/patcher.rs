//! Patches and unpatches one context's modules. Both change code in place, so neither may happen
//! while a kernel of the module is being launched, is queued or is running.

use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use foldhash::{HashMap, HashSet};
use wavetap_vendor::sanitizer::{Failure, Sanitizer};

use super::module::Module;
use crate::{choice, guard, link};

/// Stands for every module, on a stream that has run a graph.
pub const ANY_MODULE: usize = 0;

const LAUNCHES_FROM_DEVICE: &str =
    "its module launches kernels from the device, and those cannot be patched safely";

const TOO_LATE: &str = "its module could not be patched in time, which happens while a graph is being \
                        captured, and under drivers before CUDA 12.3";

/// The library must be called from one thread at a time for this.
static CHANGING: Mutex<()> = Mutex::new(());

/// No module changes while this is held.
pub type Permit<'a> = RwLockReadGuard<'a, ()>;

/// What a call needs of the modules.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    Nothing,
    /// Those that may hold this kernel are patched.
    Patched(&'a CStr),
    /// A graph's kernels cannot be given a table, nor told that they have none.
    NonePatched,
}

/// Lasts as long as the call of a chosen launch.
pub struct Expected {
    patcher: &'static Patcher,
    kernel: CString,
}

impl Drop for Expected {
    fn drop(&mut self) {
        let mut expected = guard::lock(&self.patcher.expected);
        if let Some(at) = expected.iter().position(|kernel| *kernel == self.kernel) {
            expected.swap_remove(at);
        }
    }
}

pub struct Patcher {
    sanitizer: &'static Sanitizer,
    context: usize,
    logs: bool,
    patches: OnceLock<Result<(), Failure>>,
    gate: RwLock<()>,
    modules: Mutex<HashMap<usize, Arc<Module>>>,
    /// By stream, the modules that it may still be running.
    running: Mutex<HashMap<usize, HashSet<usize>>>,
    any_is_due: AtomicBool,
    expected: Mutex<Vec<CString>>,
}

impl Patcher {
    pub fn new(sanitizer: &'static Sanitizer, context: usize, logs: bool) -> Self {
        let (patches, gate, modules, running, any_is_due, expected) = Default::default();
        Self { sanitizer, context, logs, patches, gate, modules, running, any_is_due, expected }
    }

    /// Comes before a chosen launch asks for its permit.
    pub fn expect(&'static self, kernel: &CStr) -> Expected {
        guard::lock(&self.expected).push(kernel.into());
        Expected { patcher: self, kernel: kernel.into() }
    }

    /// The driver may load a module within a launch, and not always that of the thread whose launch was chosen.
    pub fn add_module(&self, module: Module, may_patch: bool) {
        // Held to the end, so that a chosen launch either is seen here or sees the module.
        let expected = guard::lock(&self.expected);
        if may_patch && expected.iter().any(|kernel| module.may_hold(kernel)) {
            self.patch(&module);
        }
        guard::lock(&self.modules).insert(module.handle, module.into());
    }

    pub fn module(&self, handle: usize) -> Option<Arc<Module>> {
        guard::lock(&self.modules).get(&handle).cloned()
    }

    pub fn forget_module(&self, handle: usize) {
        let Some(module) = guard::lock(&self.modules).remove(&handle) else { return };
        choice::count_launches_afresh(|kernel| {
            CString::new(kernel).is_ok_and(|kernel| module.may_hold(&kernel))
        });
    }

    pub fn note_launch(&self, stream: usize, module: usize) {
        guard::lock(&self.running).entry(stream).or_default().insert(module);
    }

    /// For a chosen launch. The error says why the module is not patched.
    pub fn check_patched(&self, module: &Module) -> Result<(), String> {
        let mut patching = guard::lock(&module.patching);
        if patching.choose() {
            patching.is_missed = true;
            self.any_is_due.store(true, Relaxed);
            return Err(TOO_LATE.into());
        }
        patching.obstacle.clone().filter(|_| !patching.is_patched).map_or(Ok(()), Err)
    }

    /// For any other launch. Says whether the module is patched.
    pub fn let_pass(&self, module: &Module) -> bool {
        let mut patching = guard::lock(&module.patching);
        self.any_is_due.fetch_or(patching.let_pass(), Relaxed);
        patching.is_patched
    }

    pub fn forget_stream(&self, stream: usize) {
        // Its work goes on, and there will be no way to wait for it.
        if guard::lock(&self.running).contains_key(&stream) {
            let _ = self.sanitizer.wait_for(stream);
        }
        guard::lock(&self.running).remove(&stream);
    }

    pub fn permit_as_it_is(&self) -> Permit<'_> {
        self.gate.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// For outside the driver's locks. `waited_for` is told of each stream that had to finish.
    pub fn permit(&self, need: Need, waited_for: impl Fn(usize)) -> Permit<'_> {
        let mut tidies = self.any_is_due.swap(false, Relaxed);
        loop {
            let permit = self.permit_as_it_is();
            if self.changes(need, tidies).is_empty() {
                return permit;
            }
            drop(permit);
            let _alone = self.gate.write();
            for module in self.changes(need, std::mem::take(&mut tidies)) {
                self.wait_for(&module).into_iter().for_each(&waited_for);
                let is_patched = guard::lock(&module.patching).is_patched;
                if is_patched { self.unpatch(&module) } else { self.patch(&module) }
            }
        }
    }

    /// The modules to patch or to unpatch. With `tidies`, that includes any that are due.
    fn changes(&self, need: Need, tidies: bool) -> Vec<Arc<Module>> {
        if matches!(need, Need::Nothing) && !tidies {
            return Vec::new();
        }
        let must_change = |module: &&Arc<Module>| {
            let mut patching = guard::lock(&module.patching);
            match need {
                Need::Patched(kernel) if module.may_hold(kernel) => patching.choose(),
                // One with an obstacle has refused to be unpatched.
                _ if patching.obstacle.is_some() => false,
                Need::NonePatched => patching.is_patched,
                _ => tidies && patching.is_due(),
            }
        };
        guard::lock(&self.modules).values().filter(must_change).cloned().collect()
    }

    fn wait_for(&self, module: &Module) -> Vec<usize> {
        let uses_it = |_: &usize, modules: &mut HashSet<usize>| {
            modules.contains(&module.handle) || modules.contains(&ANY_MODULE)
        };
        let streams: Vec<_> =
            guard::lock(&self.running).extract_if(uses_it).map(|(stream, _)| stream).collect();
        // A kernel that has failed has ended too, and the program will hear of it.
        streams.iter().for_each(|&stream| _ = self.sanitizer.wait_for(stream));
        streams
    }

    fn patch(&self, module: &Module) {
        let _turn = guard::lock(&CHANGING);
        let obstacle = if module.symbols().is_some_and(|symbols| symbols.launches_from_device) {
            Some(LAUNCHES_FROM_DEVICE.into())
        } else {
            let added =
                self.patches.get_or_init(|| self.sanitizer.add_patches(self.context)).clone();
            added.and_then(|()| self.sanitizer.patch(module.handle, self.logs)).err().map(
                |failure| {
                    // Part of it may have been patched.
                    let _ = self.sanitizer.unpatch(module.handle);
                    format!("its module cannot be patched, since {failure}")
                },
            )
        };
        let mut patching = guard::lock(&module.patching);
        (patching.is_patched, patching.obstacle) = (obstacle.is_none(), obstacle);
    }

    fn unpatch(&self, module: &Module) {
        let _turn = guard::lock(&CHANGING);
        let unpatched = self.sanitizer.unpatch(module.handle);
        let mut patching = guard::lock(&module.patching);
        match unpatched {
            Ok(()) => patching.note_unpatched(),
            Err(failure) => {
                link::warn(&format!(
                    "wavetap could not remove its patches from a module, whose kernels stay slow and are not safe to run in a graph: {failure}."
                ));
                patching.obstacle = Some(failure.to_string());
            }
        }
    }
}
