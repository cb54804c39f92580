//! HIP's API calls.
//!
//! Every call gets a correlation id, whatever `--api` says, because any call may make device work.
//! A call that is not wanted is sent only if it did.

use std::ffi::{CStr, c_char, c_int};

use wavetap_vendor::rocm::hip::{self, COPY, DISPATCH, FUNCTION_ID_LIMIT, Field, Held, TraceData};
use wavetap_vendor::rocm::hsa;
use wavetap_wire::definition::{Definition, Function};
use wavetap_wire::record::{Call, Domain, Effect, UNKNOWN};
use wavetap_wire::{Obeyed, Settings, Switch, Table};

use super::hip::{DECLINE, Runtime};
use super::hip_light::Launch;
use super::hip_orders::Ordering;
use super::{CALL, IDS};
use crate::payload::Payload;
use crate::ring::Ring;
use crate::{capture, link, thread};

const MOST_ARGUMENT_WORDS: usize = 24;
/// What is read in place of a structure whose address is null, as that of a call that fails may be.
static NO_STRUCTURE: [u64; 8] = [0; 8];

struct Traced {
    id: u16,
    shown: bool,
    effect: Effect,
    /// The kind of activity that shows that the call had its effect.
    activity: u32,
    arguments: Vec<Field>,
    sets_device: bool,
    launches_graph: bool,
    /// Even while paused, since it changes what later work means.
    must_be_heard: bool,
    switch: Option<Switch>,
    /// Only under `--light`.
    ordering: Option<Ordering>,
}

/// By operation id.
pub struct Functions(Vec<Option<Traced>>);

impl Functions {
    /// Ids differ between releases, so the runtime is asked for its names.
    fn define(runtime: &Runtime, settings: &Settings) -> Self {
        let Some(name_of) = runtime.function("hipApiName") else { return Self(Vec::new()) };
        let all_arguments: Vec<_> = hip::arguments().collect();
        let describe = |operation: u32| {
            // SAFETY: this is that function, and it returns a static string for any id.
            let name = unsafe {
                CStr::from_ptr(std::mem::transmute::<usize, extern "C" fn(u32) -> *const c_char>(
                    name_of,
                )(operation))
            };
            let name = hip::public_name(name.to_str().ok().filter(|name| *name != "unknown")?);
            let (effect, by_default) = hip::classify(name);
            let (id, shown) = (
                IDS.small(runtime.index as u32 * FUNCTION_ID_LIMIT + operation),
                settings.api.wants(name, by_default),
            );
            let sets_device = name == "hipSetDevice";
            let frees_handles = matches!(name, "hipModuleUnload" | "hipStreamDestroy");
            let must_be_heard = sets_device || frees_handles;
            let ordering = settings.light.as_ref().and(Ordering::of(name));
            let needed = shown || effect != Effect::Nothing || must_be_heard || ordering.is_some();
            let arguments = all_arguments
                .iter()
                .find(|(function, _)| needed && *function == name)
                .map(|(_, fields)| fields.clone())
                .unwrap_or_default();

            let listed = arguments.iter().map(|field| (field.meaning, field.name)).collect();
            let function = Function { id, domain: Domain::Hip, name, shown, arguments: listed };
            link::define(Definition::Function(function));
            let activity = if name.contains("Launch") { DISPATCH } else { COPY };
            let switch = match name {
                "hipProfilerStart" => Some(Switch::Resume),
                "hipProfilerStop" => Some(Switch::Pause),
                _ => None,
            };
            Some(Traced {
                id,
                shown,
                effect,
                activity,
                arguments,
                sets_device,
                launches_graph: name == "hipGraphLaunch",
                must_be_heard,
                switch,
                ordering,
            })
        };
        Self((0..FUNCTION_ID_LIMIT).map(describe).collect())
    }
}

/// The runtime starts itself before it reports its first call, so HSA can be asked about GPUs now.
#[cold]
fn first_call(runtime: &'static Runtime) -> Option<&'static Functions> {
    let link = link::get()?;
    CALL.with(|call| call.muted.set(true));
    super::define_gpus(hsa::gpus);
    CALL.with(|call| call.muted.set(false));
    Some(runtime.functions.get_or_init(|| {
        link::inform(&format!(
            "HIP {} traced in {}.",
            runtime.major.unwrap_or(0),
            runtime.path.display()
        ));
        Functions::define(runtime, &link.settings)
    }))
}

unsafe extern "C" fn fill_arguments(_: u32, _: *mut TraceData) {}

/// # Safety
/// `data` must be what the runtime passed.
#[inline(always)]
pub unsafe fn enter(
    runtime: &'static Runtime,
    operation: u32,
    data: *mut TraceData,
    [draw, exit]: [unsafe extern "C" fn(u32, *mut TraceData); 2],
) -> c_int {
    let functions = runtime.functions.get().or_else(|| first_call(runtime));
    let Some(Some(function)) = functions.and_then(|functions| functions.0.get(operation as usize))
    else {
        return DECLINE;
    };
    if let Some(switch) = function.switch {
        capture::program_asks(switch, Obeyed::All);
    }
    let Some(link) = link::get() else { return DECLINE };
    CALL.with(
        #[inline(always)]
        |call| {
            // Were a call made inside another accepted, its end would clear the outer one's correlation id.
            let is_paused = runtime.outstanding.may_idle(link) && !function.must_be_heard;
            if call.in_hip_call.get() || call.muted.get() || is_paused {
                return DECLINE;
            }
            call.in_hip_call.set(true);
            call.asked.set(0);
            let correlation = call.next_correlation();
            let is_drawn = link.settings.light.is_some()
                && function.effect != Effect::Nothing
                && !function.launches_graph
                && !link.gate().is_idle();
            if function.effect != Effect::Nothing && !is_drawn && !link.gate().is_idle() {
                // Before the call, since a blocking one's work is reported before it returns.
                runtime.outstanding.expect(correlation, function.effect, function.launches_graph);
            }
            // SAFETY: the caller's promise.
            unsafe {
                (*data).correlation = correlation;
                let fill = (!function.arguments.is_empty()).then_some(fill_arguments as _);
                (*data).enter = if is_drawn { Some(draw) } else { fill };
                (*data).exit = Some(exit);
                (*data).start = link.settings.clock.now();
            }
            0
        },
    )
}

/// Decides whether `--light` times a call's work, now that its arguments have been filled in.
///
/// # Safety
/// `data` must be what `enter` accepted.
pub unsafe fn draw(runtime: &'static Runtime, operation: u32, data: *mut TraceData) -> Option<()> {
    let function = runtime.functions.get()?.0.get(operation as usize)?.as_ref()?;
    let (light, mut words) = (link::existing()?.settings.light.as_ref()?, [0; MOST_ARGUMENT_WORDS]);
    // SAFETY: the caller's promise.
    let (correlation, arguments) =
        unsafe { ((*data).correlation, read_arguments(data, &function.arguments, &mut words)) };
    let launch = Launch::read(function.id, &function.arguments, arguments);
    match launch.and_then(|launch| runtime.sampling.draw(light, launch, correlation)) {
        None => {
            runtime.outstanding.expect(correlation, function.effect, false);
            runtime.streams.expect(runtime, correlation, &function.arguments, arguments);
        }
        untimed => CALL.with(|call| call.untimed.set(untimed)),
    }
    Some(())
}

/// # Safety
/// `data` must be what `enter` accepted.
#[inline(always)]
pub unsafe fn exit(runtime: &'static Runtime, operation: u32, data: *mut TraceData) {
    let Some(Some(function)) =
        runtime.functions.get().and_then(|functions| functions.0.get(operation as usize))
    else {
        return;
    };
    // SAFETY: the caller's promise.
    let (correlation, start) = unsafe { ((*data).correlation, (*data).start) };
    let mut words = [0; MOST_ARGUMENT_WORDS];
    let asked = CALL.with(|call| {
        call.in_hip_call.set(false);
        call.asked.get()
    });
    let is_launch = function.effect == Effect::Kernel;
    let table = function.shown.then_some(Table::ApiCalls);
    let effect = thread::with(table, |thread| {
        // The hook gives no status. A launch that failed or was captured shows by making no command.
        let (activity, possible) = match function.effect {
            Effect::Nothing => (COPY, Effect::Work),
            effect => (function.activity, effect),
        };
        let effect = if asked & 1 << activity != 0 { possible } else { Effect::Nothing };
        let end = (function.shown || effect != Effect::Nothing || function.must_be_heard)
            .then(|| thread.ring.clock.now());
        // SAFETY: the runtime filled the arguments in, since `enter` was set.
        let arguments = unsafe { read_arguments(data, &function.arguments, &mut words) };
        if let Some(end) = end {
            thread.note_call(start);
            let ring = &mut thread.ring;
            let call = Call {
                start,
                end,
                correlation,
                status: UNKNOWN,
                function: function.id,
                effect: effect as u16,
                tid: ring.tid,
            };
            ring.send(table, &call, bytemuck::cast_slice(arguments));
        }
        if is_launch {
            send_untimed(&mut thread.ring, effect, start);
        }
        effect
    });
    if effect.is_none() {
        CALL.with(|call| call.untimed.set(None));
    }
    if function.sets_device {
        runtime.outstanding.note_device(words[0]);
        CALL.with(|call| call.device.set(words[0]));
    } else if function.must_be_heard {
        runtime.sampling.forget_handles();
        runtime.streams.forget_handle(&function.arguments, &words);
    } else if let Some(ordering) = function.ordering {
        send_order(runtime, ordering, &function.arguments, &words, start);
    }
    match effect.unwrap_or(Effect::Nothing) {
        Effect::Nothing if function.effect == Effect::Nothing => {}
        Effect::Nothing => {
            runtime.outstanding.forget(correlation);
            runtime.sampling.forget(correlation);
            runtime.streams.forget(correlation);
        }
        _ => runtime.work_issued(),
    }
}

#[inline(never)]
fn send_order(runtime: &Runtime, ordering: Ordering, fields: &[Field], words: &[u32], start: u64) {
    if let Some((order, link)) =
        runtime.streams.order(ordering, fields, words).zip(link::existing())
    {
        order.send(start, link.settings.clock.now());
    }
}

/// Sends the kernel that `draw` chose not to time, if it was launched. Apart, it costs other calls nothing.
#[inline(never)]
fn send_untimed(ring: &mut Ring, effect: Effect, start: u64) {
    if let Some(kernel) = CALL.with(|call| call.untimed.take()).filter(|_| effect == Effect::Kernel)
    {
        Payload::Kernel(kernel).send_untimed(ring, start);
    }
}

/// # Safety
/// `data` must hold `fields`.
#[inline(always)]
unsafe fn read_arguments<'a>(
    data: *const TraceData,
    fields: &[Field],
    words: &'a mut [u32; MOST_ARGUMENT_WORDS],
) -> &'a [u32] {
    let mut length = 0;
    for field in fields {
        // SAFETY: the caller's promise. Any other address is the program's, which HIP has just used.
        let value = unsafe {
            let holder = field
                .through
                .map_or(data, |pointer| data.byte_add(pointer).cast::<*const TraceData>().read());
            let place = if holder.is_null() { NO_STRUCTURE.as_ptr().cast() } else { holder }
                .byte_add(field.offset);
            match field.held {
                Held::Word => place.cast::<u64>().read(),
                Held::Unsigned32 => place.cast::<u32>().read().into(),
                Held::Signed32 => i64::from(place.cast::<i32>().read()) as u64,
                Held::Result => place.cast::<Option<&u64>>().read().copied().unwrap_or(0),
                Held::CopyKind => hip::direction(place.cast::<u32>().read()) as u64,
                Held::Dimensions => {
                    words[length..length + 3].copy_from_slice(&place.cast::<[u32; 3]>().read());
                    length += 3;
                    continue;
                }
            }
        };
        words[length..length + 2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
        length += 2;
    }
    &words[..length]
}
