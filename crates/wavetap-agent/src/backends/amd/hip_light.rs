//! `--light` on HIP, which times a kernel only if the agent says so as the launch is made.
//!
//! A launch call has only handles. What they stand for is learnt from the first timed launch that has them.
//! Graphs and copies are always timed, since their calls do not say what work they make.

use std::sync::Mutex;

use foldhash::HashMap;
use wavetap_vendor::rocm::hip::{self, Field};
use wavetap_wire::light::{Light, size_class};
use wavetap_wire::record::{Argument, Kernel, Work};

use super::CALL;
use crate::lottery::Group;
use crate::payload::Payload;
use crate::{guard, ring};

const MOST_KNOWN: usize = 1 << 16;

/// A stream's handle and, for a default one, the function, thread and device that it was given with.
type Place = (u64, Option<(u16, u32, u32)>);

#[derive(Clone, Copy)]
pub struct Launch {
    function: u64,
    place: Place,
    threads: u64,
}

#[derive(Default)]
struct State {
    names: HashMap<u64, u32>,
    /// Each with its queue and device.
    places: HashMap<Place, (u64, u16)>,
    /// By name, device and class of size.
    groups: HashMap<(u32, u16, u8), &'static Group>,
    /// By correlation id, with its weight and whether its handles still mean what they did.
    timed: HashMap<u64, (Launch, f32, bool)>,
}

#[derive(Default)]
pub struct Sampling(Mutex<State>);

impl Launch {
    /// From the words of a call's arguments. `None` if they do not name a function.
    pub fn read(function_id: u16, fields: &[Field], words: &[u32]) -> Option<Self> {
        let (mut function, mut stream, mut sizes) = (None, None, [1u64; 3]);
        for (field, own) in hip::values(fields, words) {
            let value = hip::word(own);
            let volume = || own.iter().map(|&size| u64::from(size)).fold(1, u64::saturating_mul);
            match (field.meaning, field.name) {
                (Argument::Grid, _) => sizes[0] = volume(),
                (Argument::Block, _) => sizes[1] = volume(),
                (Argument::Global, _) => sizes[2] = volume(),
                (_, "f" | "function_address") => function = Some(value),
                (_, "stream" | "hStream") => stream = Some(value),
                _ => {}
            }
        }
        thread_local!(static TID: u32 = ring::current_tid());
        let tid = || TID.try_with(|tid| *tid).unwrap_or(0);
        let owner = (stream? <= hip::PER_THREAD_STREAM)
            .then(|| (function_id, tid(), CALL.with(|call| call.device.get())));
        let threads = if sizes[2] > 1 { sizes[2] } else { sizes[0].saturating_mul(sizes[1]) };
        Some(Self { function: function?, place: (stream?, owner), threads })
    }
}

impl State {
    fn group(&mut self, light: &Light, kernel: Kernel, threads: u64) -> &'static Group {
        let key = (kernel.name, kernel.work.device, size_class(threads));
        self.groups.entry(key).or_insert_with(|| {
            Group::of(light, &Payload::Kernel(Kernel { global: [threads, 1, 1], ..kernel }))
        })
    }
}

impl Sampling {
    /// Gives the kernel, if it is not to be timed.
    pub fn draw(&self, light: &Light, launch: Launch, correlation: u64) -> Option<Kernel> {
        let mut state = guard::lock(&self.0);
        let mut weight = 1.0;
        if let Some((&name, &(queue, device))) =
            state.names.get(&launch.function).zip(state.places.get(&launch.place))
        {
            let kernel =
                Kernel::named(name, Work { correlation, queue, device, ..Work::default() });
            let Some(drawn) = state.group(light, kernel, launch.threads).draw(light) else {
                return Some(kernel);
            };
            weight = drawn;
        }
        if state.timed.len() < MOST_KNOWN {
            state.timed.insert(correlation, (launch, weight, true));
        }
        None
    }

    /// Learns from a kernel that HIP has reported, and gives its weight.
    pub fn weigh(&self, light: &Light, kernel: Kernel) -> f32 {
        let mut state = guard::lock(&self.0);
        let Some((launch, weight, has_live_handles)) = state.timed.remove(&kernel.work.correlation)
        else {
            return 0.0;
        };
        if has_live_handles && state.names.len() + state.places.len() < MOST_KNOWN {
            state.names.insert(launch.function, kernel.name);
            state.places.insert(launch.place, (kernel.work.queue, kernel.work.device));
        }
        state
            .group(light, kernel, launch.threads)
            .add_sample(kernel.work.end.saturating_sub(kernel.work.start));
        weight
    }

    /// The call made no kernel.
    pub fn forget(&self, correlation: u64) {
        guard::lock(&self.0).timed.remove(&correlation);
    }

    pub fn forget_handles(&self) {
        let mut state = guard::lock(&self.0);
        (state.names, state.places) = Default::default();
        state.timed.values_mut().for_each(|(_, _, has_live_handles)| *has_live_handles = false);
    }
}
