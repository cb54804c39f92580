//! Records each call that issues work, with that work.

use std::sync::atomic::Ordering::Relaxed;

use wavetap_vendor::cuda_direct::{LaunchConfig, Shape};
use wavetap_wire::Table;
use wavetap_wire::record::{Call, Effect, Work};

use super::copies::Layout;
use super::known::{self, Stream};
use super::pending::{Pending, Subject};
use super::{Engine, call, graphs, nodes, progress, timing};
use crate::hooks::{Arguments, Hook};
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

impl Calling<'_> {
    #[inline(always)]
    fn next_correlation(&self) -> u64 {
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
        let status = unsafe { self.hook.call(self.arguments) };
        self.finish(status, self.next_correlation(), Effect::Nothing, |_| {});
        status
    }

    /// `None` if the call will fail, or only add a node to a graph.
    #[inline(always)]
    unsafe fn stream(&self, known: &mut known::Known, given: usize) -> Option<Stream> {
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
    pub unsafe fn kernel(&self, has_config: bool) -> i32 {
        let given = self.arguments;
        // SAFETY: the caller's promise.
        unsafe {
            let (handle, shape, stream) =
                match has_config.then(|| (given[0] as *const LaunchConfig).as_ref()) {
                    Some(None) => return self.plain(),
                    Some(Some(config)) => (given[1], config.shape, config.stream),
                    None => {
                        let [grid, block] = [1, 4]
                            .map(|first| std::array::from_fn(|axis| given[first + axis] as u32));
                        (given[0], Shape { grid, block, shared_bytes: given[7] as u32 }, given[8])
                    }
                };
            let found = guard::guarded(|| {
                known::with(|known| {
                    let stream = self.stream(known, stream).filter(|_| handle != 0)?;
                    Some((stream, known.kernel(self.engine, stream.context, handle, shape)))
                })
            });
            let Some((stream, (function, group, is_first))) = found.flatten() else {
                return self.captured(stream);
            };
            let payload = Payload::Kernel(function.launch(shape, stream.work()));
            self.issue(stream, payload, group, !(is_first && function.has_large_stack))
        }
    }

    pub unsafe fn transfer(&self, layout: Layout) -> i32 {
        let stream = layout.stream.map_or(0, |position| self.arguments[usize::from(position)]);
        // SAFETY: the caller's promise.
        unsafe {
            let found = guard::guarded(|| {
                known::with(|known| {
                    let (stream, transfer) =
                        (self.stream(known, stream)?, layout.read(self.arguments)?);
                    let mut payload = Payload::Transfer(transfer);
                    *payload.work_mut() = stream.work();
                    Some((
                        stream,
                        payload,
                        known.group_of_transfer(self.engine, &payload, transfer.kind),
                        layout.may_wait(&transfer),
                    ))
                })
            });
            let Some((stream, payload, group, may_wait)) = found.flatten() else {
                return self.captured(stream);
            };
            self.issue(stream, payload, group, !may_wait)
        }
    }

    #[inline(always)]
    unsafe fn issue(
        &self,
        stream: Stream,
        mut payload: Payload,
        group: &'static Group,
        is_gated: bool,
    ) -> i32 {
        // SAFETY: the caller's promise.
        unsafe {
            let (launch, weight) =
                (|| self.hook.call(self.arguments), group.draw(self.engine.light));
            let (status, timed) = match weight {
                None => (launch(), None),
                Some(_) => timing::time(self.engine, stream, is_gated, launch),
            };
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
                        "a graph was launched that --light did not see being made",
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
            let (status, timed) = if is_recorded {
                timing::time(engine, stream, false, launch)
            } else {
                (launch(), None)
            };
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
