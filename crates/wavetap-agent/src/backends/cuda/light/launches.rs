//! Records each call that issues work, with that work.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use wavetap_vendor::cuda_direct::{LaunchConfig, Shape};
use wavetap_wire::Table;
use wavetap_wire::record::{Call, Effect, Transfer, TransferKind, Work};

use super::copies::Layout;
use super::handovers::LeadIn;
use super::known::{self, Stream};
use super::pending::{Pending, Subject};
use super::repeats::{Description, Unusual, pair};
use super::timing::Manner;
use super::{Engine, call, graphs, nodes, progress, timing};
use crate::hooks::{Arguments, Hook, Next};
use crate::lottery::Group;
use crate::payload::Payload;
use crate::ring::Ring;
use crate::{ending, guard, link, markers, thread};

/// A call to the driver that has begun.
#[derive(Clone, Copy)]
pub struct Calling<'a> {
    pub engine: &'static Engine,
    pub hook: &'a Hook,
    pub arguments: &'a Arguments,
    pub default_stream: usize,
    pub start: u64,
}

/// What a launch's arguments say.
struct Launch {
    handle: usize,
    shape: Shape,
    stream: usize,
}

impl Launch {
    /// # Safety
    /// The arguments must be those of a launch.
    #[inline(always)]
    unsafe fn read(given: &Arguments, has_config: bool) -> Option<Self> {
        if has_config {
            // SAFETY: the caller's promise.
            let config = unsafe { (given[0] as *const LaunchConfig).as_ref()? };
            return Some(Self { handle: given[1], shape: config.shape, stream: config.stream });
        }
        let sizes =
            |first: usize| [given[first] as u32, given[first + 1] as u32, given[first + 2] as u32];
        let shape = Shape { grid: sizes(1), block: sizes(4), shared_bytes: given[7] as u32 };
        Some(Self { handle: given[0], shape, stream: given[8] })
    }

    #[inline(always)]
    fn description(&self) -> Description {
        let Shape { grid, block, shared_bytes } = self.shape;
        // A launch with a larger block fails.
        let block = pair(block[0], block[1] | block[2] << 16);
        [self.handle as u64, pair(grid[0], shared_bytes), pair(grid[1], grid[2]), block]
    }
}

impl Calling<'_> {
    #[inline(always)]
    pub fn next_correlation(&self) -> u64 {
        self.engine.ids.correlation(self.engine.last_correlation.fetch_add(1, Relaxed) + 1)
    }

    /// Sends the call, which has returned, and then whatever `work` sends.
    #[inline(always)]
    fn finish(&self, status: i32, correlation: u64, effect: Effect, work: impl FnOnce(&mut Ring)) {
        let is_shown = self.engine.shown[usize::from(self.hook.index)];
        let (table, function) =
            (is_shown.then_some(Table::ApiCalls), self.engine.ids.small(self.hook.index.into()));
        thread::with(table, |thread| {
            let (end, status) = (thread.ring.clock.now(), u64::from(status as u32));
            thread.note_call(self.start);
            if is_shown || effect != Effect::Nothing {
                let call = Call {
                    start: self.start,
                    end,
                    correlation,
                    status,
                    function,
                    effect: effect as u16,
                    tid: thread.ring.tid,
                };
                thread.ring.send(table, &call, &[]);
            }
            work(&mut thread.ring);
        });
    }

    /// For a call that issues no work.
    ///
    /// # Safety
    /// Here and below, the arguments must be those of a call of the hook's function.
    pub unsafe fn plain(&self) -> i32 {
        // SAFETY: the caller's promise.
        self.no_work(unsafe { self.hook.call(self.arguments) })
    }

    #[inline(never)]
    pub fn no_work(&self, status: i32) -> i32 {
        self.finish(status, self.next_correlation(), Effect::Nothing, |_| {});
        status
    }

    /// `None` if the call will fail, or only add a node to a graph.
    #[inline(always)]
    pub unsafe fn stream(&self, known: &mut known::Known, given: usize) -> Option<Stream> {
        let handle = self.stream_handle(given);
        let mut is_capturing = 0;
        // SAFETY: the caller's promise.
        unsafe {
            let may_be_capturing = self.engine.captures.load(Relaxed) > 0;
            if may_be_capturing
                && (!call!(cuStreamIsCapturing(handle, &mut is_capturing)) || is_capturing != 0)
            {
                return None;
            }
            known.stream(self.engine, handle)
        }
    }

    /// For a call that has no stream to run on. If it adds a node to a graph, the collector is told which.
    #[cold]
    unsafe fn captured(&self, stream: usize) -> i32 {
        let (mut is_capturing, mut last, mut count) = (0, std::ptr::null(), 0);
        let (stream, null) = (self.stream_handle(stream), std::ptr::null_mut::<usize>());
        // SAFETY: the caller's promise. What a stream's next node will depend on is the node that was just added.
        unsafe {
            let status = self.plain();
            if status == 0
                && call!(cuStreamGetCaptureInfo_v3(
                    stream,
                    &mut is_capturing,
                    null.cast(),
                    null,
                    &mut last,
                    null,
                    &mut count
                ))
                && count == 1
            {
                markers::node_added(*last as u64);
            }
            status
        }
    }

    #[inline(always)]
    pub fn stream_handle(&self, given: usize) -> usize {
        if given == 0 { self.default_stream } else { given }
    }

    #[inline(always)]
    pub unsafe fn kernel(&self, has_config: bool) -> Next {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(launch) = Launch::read(self.arguments, has_config) else {
                return Next::Return(self.plain());
            };
            self.repeat(Table::Kernels, launch.stream, &launch.description()).unwrap_or_else(
                |(unusual, follows_copy)| {
                    Next::Return(self.described_kernel(&launch, unusual, follows_copy))
                },
            )
        }
    }

    #[inline(never)]
    unsafe fn described_kernel(
        &self,
        launch: &Launch,
        unusual: Unusual,
        follows_copy: bool,
    ) -> i32 {
        let &Launch { handle, shape, stream } = launch;
        // SAFETY: the caller's promise.
        unsafe {
            let found = guard::guarded(|| {
                known::with(|known| {
                    let stream = self.stream(known, stream).filter(|_| handle != 0)?;
                    Some((stream, known.kernel(self.engine, stream.context, handle, shape)))
                })
            });
            let Some((stream, (function, group, is_first))) = found.flatten() else {
                return self.captured(stream);
            };
            let kernel = function.launch(shape, stream.work());
            let lead_in = follows_copy.then_some(LeadIn::Kernel);
            let is_gated = !(is_first && function.has_large_stack);
            self.issue(
                stream,
                Payload::Kernel(kernel),
                (group, unusual),
                Manner { is_gated, lead_in },
            )
        }
    }

    #[inline(never)]
    pub unsafe fn transfer(&self, layout: Layout) -> Next {
        let stream = layout.stream.map_or(0, |position| self.arguments[usize::from(position)]);
        // SAFETY: the caller's promise.
        unsafe {
            let Some(transfer) = guard::guarded(|| layout.read(self.arguments)).flatten() else {
                return Next::Return(self.captured(stream));
            };
            let description = [transfer.bytes, pair(transfer.kind, transfer.host_memory), 0, 0];
            self.repeat(Table::Copies, stream, &description).unwrap_or_else(|(unusual, _)| {
                let is_gated = !layout.may_wait(&transfer);
                Next::Return(self.described_transfer(stream, transfer, unusual, is_gated))
            })
        }
    }

    #[inline(never)]
    unsafe fn described_transfer(
        &self,
        stream: usize,
        transfer: Transfer,
        unusual: Unusual,
        is_gated: bool,
    ) -> i32 {
        // SAFETY: the caller's promise.
        unsafe {
            let found = guard::guarded(|| {
                known::with(|known| {
                    let stream = self.stream(known, stream)?;
                    let payload = Payload::Transfer(Transfer { work: stream.work(), ..transfer });
                    Some((
                        stream,
                        payload,
                        known.group_of_transfer(self.engine, &payload, transfer.kind),
                    ))
                })
            });
            let Some((stream, payload, group)) = found.flatten() else {
                return self.captured(stream);
            };
            // A small copy to the device would not use the copy engine, and so could lead in no other.
            let is_to_host = transfer.kind == TransferKind::DeviceToHost as u32;
            let lead_in = (is_gated && is_to_host).then_some(LeadIn::CopyToHost);
            self.issue(stream, payload, (group, unusual), Manner { is_gated, lead_in })
        }
    }

    unsafe fn issue(
        &self,
        stream: Stream,
        mut payload: Payload,
        (group, unusual): (&'static Group, Unusual),
        manner: Manner,
    ) -> i32 {
        let weight = match unusual {
            Unusual::Drawn(weight) => Some(weight),
            Unusual::MayBeCaptured | Unusual::New(_) => group.draw(self.engine.light),
        };
        // SAFETY: the caller's promise.
        unsafe {
            let launch = || self.hook.call(self.arguments);
            let (status, timed) = match weight {
                None => (launch(), None),
                Some(_) => timing::time(self.engine, stream, manner, launch),
            };
            if let (Unusual::New(key), 0) = (unusual, status) {
                let pattern = (payload, self.engine.ids.small(self.hook.index.into()));
                thread::with(None, |thread| {
                    thread.relaunches.remember(key, group, pattern, &mut thread.ring)
                });
            }
            let correlation = self.next_correlation();
            payload.work_mut().correlation = correlation;
            let effect = if status == 0 { Effect::Work } else { Effect::Nothing };
            self.finish(status, correlation, effect, |ring| {
                if status == 0 && timed.is_none() {
                    payload.send_untimed(ring, self.start);
                }
            });
            if let Some((timed, weight)) = timed.zip(weight) {
                *payload.work_mut() = Work { weight, promised: 1, ..*payload.work() };
                link::promise(payload.table());
                self.await_times(
                    stream,
                    Pending::new(timed, Subject::Sample(payload, group), self.start),
                );
            }
            if self.engine.watches_queues && status == 0 {
                guard::guarded(|| {
                    progress::note_launch(self.engine, stream, correlation, timed.is_some())
                });
            }
            status
        }
    }

    fn await_times(&self, stream: Stream, pending: Pending) {
        stream.context.state().pending.push_back(pending);
        ending::work_issued();
    }

    /// `is_recorded` is false while capture is paused, when a graph must still be kept in order with its twin.
    #[inline(never)]
    pub unsafe fn graph(&self, is_recorded: bool) -> i32 {
        let engine = self.engine;
        // SAFETY: the caller's promise.
        unsafe {
            let stream =
                guard::guarded(|| known::with(|known| self.stream(known, self.arguments[1])))
                    .flatten();
            let Some((stream, graph)) = stream.zip(graphs::get(self.arguments[0])) else {
                let status = self.plain();
                if status == 0 && stream.is_some() {
                    link::report_missing_kernels(
                        "the program launched a graph that was created before --light could see it",
                    );
                }
                return status;
            };
            let mut graph = guard::lock(&graph);
            let twin = is_recorded
                .then(|| guard::guarded(|| graph.choose_twin(engine, stream)))
                .flatten()
                .flatten();
            let (twin, mut stamped) = twin.unzip();
            let mut launch = || {
                let mut own = *self.arguments;
                own[0] = twin.unwrap_or(own[0]);
                if twin.is_some() && self.hook.call(&own) == 0 {
                    return 0;
                }
                // The program gets whatever its own launch gives.
                stamped = None;
                self.hook.call(self.arguments)
            };
            graph.order_before(stream, twin.is_some());
            let gated_at = twin.map(|_| Instant::now());
            let (status, timed) = if is_recorded {
                // A twin is slow to queue, and a wait for the rest of it would count as some node's time.
                let follows_copy =
                    engine.handovers.note(stream.handle, stream.context.handle, false);
                let lead_in = follows_copy.then_some(LeadIn::Kernel);
                let manner = Manner { is_gated: twin.is_some(), lead_in };
                timing::time(engine, stream, manner, launch)
            } else {
                (launch(), None)
            };
            gated_at.inspect(|gated_at| graph.pace.note_gate(gated_at.elapsed()));
            if status == 0 {
                graph.order_after(engine, stream, stamped.is_some());
            }
            if !is_recorded {
                return status;
            }

            let work =
                Work { correlation: self.next_correlation(), graph: graph.id, ..stream.work() };
            let stamped = stamped.filter(|_| timed.is_some());
            self.finish(
                status,
                work.correlation,
                if status == 0 { Effect::Work } else { Effect::Nothing },
                |ring| {
                    for (_, payload) in nodes::of_launch(&graph.nodes, work).filter(|_| status == 0)
                    {
                        match stamped {
                            Some(_) => link::promise(payload.table()),
                            None => payload.send_untimed(ring, self.start),
                        }
                    }
                },
            );
            if let Some(timed) = timed {
                self.await_times(
                    stream,
                    Pending::new(
                        timed,
                        Subject::Graph(work, stamped, graph.pace.clone()),
                        self.start,
                    ),
                );
            }
            if engine.watches_queues && status == 0 {
                guard::guarded(|| {
                    progress::note_launch(engine, stream, work.correlation, timed.is_some())
                });
            }
            status
        }
    }
}
