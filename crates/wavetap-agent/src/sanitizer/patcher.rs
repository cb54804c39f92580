//! Patches and unpatches one context's modules. Both change code in place, so neither may happen
//! while a kernel of the module is queued or running.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use wavetap_vendor::sanitizer::{Failure, Sanitizer};

use super::module::Module;
use crate::{choice, guard};

/// A module is unpatched after this many launches that were not chosen. That doubles each time, so a
/// program that goes back and forth does not spend its time on patching.
const FIRST_PATIENCE: u32 = 4;
/// A call that has not ended by then has failed.
const LONGEST_CALL: Duration = Duration::from_secs(5);

/// Stands for every module, on a stream that has run a graph.
pub const ANY_MODULE: usize = 0;

/// The threads that are within a launch, whose kernel is not yet in any stream.
pub type Callers = Mutex<HashSet<u32>>;

struct State {
    module: Arc<Module>,
    is_patched: bool,
    patience: u32,
    launches_since_chosen: u32,
    failure: Option<Failure>,
}

#[derive(Default)]
pub struct Patcher {
    patches: Option<Result<(), Failure>>,
    /// By handle, those that have had a chosen launch.
    states: HashMap<usize, State>,
    /// By stream, the modules that it may still be running.
    running: HashMap<usize, HashSet<usize>>,
    /// Streams that it has waited for, since this was last emptied.
    pub waited_for: Vec<usize>,
}

impl Patcher {
    pub fn note_launch(&mut self, stream: usize, module: usize) {
        self.running.entry(stream).or_default().insert(module);
    }

    pub fn forget_stream(&mut self, sanitizer: &Sanitizer, stream: usize) {
        // Its work goes on, and there will be no way to wait for it.
        if self.running.remove(&stream).is_some() {
            let _ = sanitizer.wait_for(stream);
        }
    }

    fn state(&mut self, module: usize) -> Option<&mut State> {
        if self.states.get(&module)?.module.is_unloaded.load(Relaxed) {
            self.states.remove(&module);
        }
        self.states.get_mut(&module)
    }

    pub fn is_patched(&mut self, module: usize) -> bool {
        self.state(module).is_some_and(|state| state.is_patched)
    }

    /// For a chosen launch.
    pub fn patch(
        &mut self,
        sanitizer: &Sanitizer,
        (context, callers): (usize, &Callers),
        module: &Arc<Module>,
        logs: bool,
    ) -> Result<(), Failure> {
        self.patches.get_or_insert_with(|| sanitizer.add_patches(context)).clone()?;
        if self
            .state(module.handle)
            .is_none_or(|state| !state.is_patched && state.failure.is_none())
        {
            self.wait_for(sanitizer, callers, module.handle);
        }
        let state = self.states.entry(module.handle).or_insert_with(|| State {
            module: module.clone(),
            is_patched: false,
            patience: FIRST_PATIENCE,
            launches_since_chosen: 0,
            failure: None,
        });
        state.launches_since_chosen = 0;
        if !state.is_patched && state.failure.is_none() {
            state.failure = sanitizer.patch(module.handle, logs).err();
            // A failure may have left part of it patched.
            if state.failure.is_some() {
                let _ = sanitizer.unpatch(module.handle);
            }
            state.is_patched = state.failure.is_none();
        }
        state.failure.clone().map_or(Ok(()), Err)
    }

    /// For a launch that was not chosen.
    pub fn unpatch_if_due(&mut self, sanitizer: &Sanitizer, callers: &Callers, module: usize) {
        let Some(state) = self.state(module).filter(|state| state.is_patched) else { return };
        state.launches_since_chosen = state.launches_since_chosen.saturating_add(1);
        if state.launches_since_chosen > state.patience {
            state.patience = state.patience.saturating_mul(2);
            self.unpatch(sanitizer, callers, module);
        }
    }

    pub fn unpatch_all(&mut self, sanitizer: &Sanitizer, callers: &Callers) {
        let patched = self.states.iter().filter(|(_, state)| state.is_patched);
        for module in patched.map(|(&module, _)| module).collect::<Vec<_>>() {
            self.unpatch(sanitizer, callers, module);
        }
    }

    fn unpatch(&mut self, sanitizer: &Sanitizer, callers: &Callers, module: usize) {
        self.wait_for(sanitizer, callers, module);
        let Some(state) = self.state(module) else { return };
        match sanitizer.unpatch(module) {
            Ok(()) => state.is_patched = false,
            Err(failure) => choice::warn(&format!("A module stays patched, and slow: {failure}.")),
        }
    }

    fn wait_for(&mut self, sanitizer: &Sanitizer, callers: &Callers, module: usize) {
        let start = Instant::now();
        while !guard::lock(callers).is_empty() && start.elapsed() < LONGEST_CALL {
            std::thread::sleep(Duration::from_micros(50));
        }
        guard::lock(callers).clear();
        let uses_it = |_: &usize, modules: &mut HashSet<usize>| {
            modules.contains(&module) || modules.contains(&ANY_MODULE)
        };
        for (stream, _) in self.running.extract_if(uses_it) {
            // A kernel that has failed has ended too, and the program will hear of it.
            let _ = sanitizer.wait_for(stream);
            self.waited_for.push(stream);
        }
    }
}
