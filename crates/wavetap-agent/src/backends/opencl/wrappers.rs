//! A wrapper for every OpenCL function, made from the dispatch table.

use wavetap_vendor::with_opencl_functions;
use wavetap_wire::Table;
use wavetap_wire::record::{Call, Effect, UNKNOWN};

use super::commands::{self, Command, Draw, Issue};
use super::counters::Counters;
use super::disguise::{self, Disguise};
use super::orders::{self, Ordering};
use super::runtime::{SUCCESS, entry};
use super::{LAYER, Layer, allocations, layerless, simulator};
use crate::waits::Order;
use crate::wrapping::{Next, Status, wrapper};
use crate::{guard, link, thread};

/// All that is known of a function at compile time.
#[derive(Clone, Copy)]
struct Description {
    index: usize,
    status: Status,
    command: Option<Command>,
    ordering: Option<Ordering>,
    disguise: Option<Disguise>,
}

/// # Safety
/// `arguments` must be the program's, and `next` the next layer's version of the function.
#[inline(never)]
unsafe fn trace(
    layer: &'static Layer,
    function: &Description,
    arguments: &mut [usize],
    next: Next,
) -> usize {
    let last = arguments.len().saturating_sub(1);
    let (mut own_status, mut own_event) = (SUCCESS, 0usize);
    let link = guard::guarded(link::get).flatten().filter(|link| !link.gate().is_idle());
    let command = function.command.filter(|_| link.is_some());
    if function.status == Status::LastArgument && arguments[last] == 0 {
        arguments[last] = &raw mut own_status as usize;
    }
    let event_argument = if function.status == Status::LastArgument { last - 1 } else { last };
    let draw = command.zip(link.and_then(|link| link.settings.light.as_ref())).and_then(
        |(command, light)| {
            // SAFETY: the caller's promise.
            guard::guarded(|| unsafe { command.draw(layer, light, arguments) })
        },
    );
    // An event costs little until it is asked for its times, and it shows where a queue is stuck.
    let needs_event = !matches!(draw, Some(Draw::Untimed))
        || link.is_some_and(|link| link.triggers.watches_queues);
    let lends_event = command.is_some() && needs_event && arguments[event_argument] == 0;
    if lends_event {
        arguments[event_argument] = &raw mut own_event as usize;
    }

    let counters = layer.counters.as_ref();
    if counters.is_some() && function.index == const { entry("clSetEventCallback") } {
        Counters::wrap_callback(arguments);
    }
    let mut passage = counters.zip(command).and_then(|(counters, command)| {
        // SAFETY: the caller's promise.
        guard::guarded(|| unsafe { counters.admit(layer, command, arguments) })
    });

    // SAFETY: the caller's promise.
    let admit = |command| guard::guarded(|| unsafe { simulator::admit(layer, command, arguments) });
    let inspected = command.and_then(admit).flatten();

    let shown = layer.shown[function.index];
    let ordering =
        function.ordering.filter(|_| link.is_some_and(|link| link.settings.light.is_some()));
    let is_stamped = shown || command.is_some() || ordering.is_some();
    let clock = link.filter(|_| is_stamped).map(|link| link.settings.clock);
    let start = clock.map(|clock| clock.now());
    let result = match function.disguise {
        // SAFETY: the caller's promise.
        Some(disguise) => unsafe { disguise(layer, arguments, next) },
        None => next(arguments),
    };
    let end = clock.map(|clock| clock.now());

    let status = match function.status {
        Status::Returned => Some(result as i32),
        // SAFETY: it is the program's place for the status, or ours.
        Status::LastArgument => Some(unsafe { *(arguments[last] as *const i32) }),
        Status::Nowhere => None,
    };
    guard::guarded(|| simulator::observe(function.index, arguments, result));
    if let Some(link) = link::existing().filter(|link| link.settings.allocations) {
        let start = start.unwrap_or_else(|| link.settings.clock.now());
        // SAFETY: the caller's promise.
        guard::guarded(|| unsafe {
            allocations::observe(layer, function.index, arguments, (result, status), start)
        });
    }
    if let Some(counters) = counters.filter(|_| status == Some(SUCCESS)) {
        counters.observe(function.index);
    }
    let (Some(start), Some(end)) = (start, end) else { return result };
    let correlation = inspected.map_or_else(|| layer.next_correlation(), |own| own.correlation);
    let enqueued = command.filter(|_| status == Some(SUCCESS)).and_then(|command| {
        // SAFETY: the call succeeded, so its arguments are valid.
        guard::guarded(|| unsafe { command.describe(layer, arguments, correlation) })
    });
    let issued = enqueued.as_ref().map(|enqueued| enqueued.payload.issued());
    let table = shown.then_some(Table::ApiCalls);
    thread::with(table, |thread| {
        thread.note_call(start);
        let status = status.map_or(UNKNOWN, |status| u64::from(status as u32));
        let call = Call {
            start,
            end,
            correlation,
            status,
            function: layer.ids.small(function.index as u32),
            effect: if command.is_some() { Effect::Work } else { Effect::Nothing } as u16,
            tid: thread.ring.tid,
        };
        thread.ring.send(table, &call, bytemuck::cast_slice(issued.as_slice()));
    });

    if let Some(ordering) = ordering.filter(|_| status == Some(SUCCESS)) {
        if lends_event {
            arguments[event_argument] = 0;
        }
        let blocks = command.is_some_and(|command| command.waits(arguments));
        let send = |order: Order| order.send(start, end);
        // SAFETY: the call succeeded, so its arguments are valid.
        guard::guarded(|| unsafe {
            ordering.read(layer, &arguments[..=event_argument], blocks, send)
        });
    }

    if let Some(enqueued) = enqueued {
        if !needs_event {
            guard::guarded(|| enqueued.count(layer, start));
            return result;
        }
        // SAFETY: the call succeeded, so its arguments are valid and it has stored an event.
        guard::guarded(|| unsafe {
            let event =
                if lends_event { own_event } else { *(arguments[event_argument] as *const usize) };
            if let Some(passage) = &mut passage {
                passage.count(layer, arguments[0], event, correlation);
            }
            enqueued.follow(layer, Issue { event, shared: own_event == 0, start, end }, draw);
        });
    } else if own_event != 0 {
        // SAFETY: a blocking call can fail and still make an event, which is ours alone.
        unsafe { layer.runtime.call(const { entry("clReleaseEvent") }, [own_event]) };
    }
    result
}

#[inline(always)]
fn next_function(index: usize) -> usize {
    let of_layer = LAYER
        .get()
        .and_then(|layer| layer.runtime.table().get(index))
        .filter(|&&address| address != 0);
    of_layer.copied().unwrap_or_else(|| layerless::export(index))
}

macro_rules! wrappers {
    ($($name:ident($count:tt) $status:ident,)*) => {
        /// Each entry's wrapper, in the table's order.
        pub fn addresses() -> Vec<Option<usize>> {
            vec![$({
                #[allow(dead_code)]
                static DESCRIPTION: Description = Description {
                    index: entry(stringify!($name)),
                    status: Status::$status,
                    command: commands::find(stringify!($name)),
                    ordering: orders::find(stringify!($name)),
                    disguise: disguise::find(stringify!($name)),
                };
                wrapper!($count, next_function(DESCRIPTION.index), |arguments, next| {
                    match LAYER.get().or_else(layerless::start_layer) {
                        Some(layer) => trace(layer, &DESCRIPTION, arguments, next),
                        None => next(arguments),
                    }
                })
            }),*]
        }
    };
}

with_opencl_functions!(wrappers);
