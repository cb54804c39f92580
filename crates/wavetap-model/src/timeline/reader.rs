//! Reads timelines a stretch at a time, so that memory does not grow with the recording.

use foldhash::HashMap;
use wavetap_base::{names, search};
use wavetap_store::column::Nullable;
use wavetap_store::schema::{
    RangeKind, Table, Timing, TransferKind, api_calls, copies, graph_launches, kernels,
    page_faults, ranges, waits,
};
use wavetap_store::{RecordBatch, Result, Scan, Span, merged};

use super::graphs::GraphLaunch;
use super::order::Wait;
use super::{Call, Marker, Sources, Timeline, Transfer, Work, synchronizes};
use crate::estimates::Estimates;
use crate::totals::PerText;
use crate::{ByName, duration};

/// A call that neither launches nor waits is kept only if it takes this long.
const NOTABLE_CALL_NS: i64 = 20_000;
/// Calls, markers and migrations are each kept up to this many times the limit on work.
const OTHERS_PER_WORK: usize = 8;
/// Calls are looked for this long before their work, at the least.
const LEAST_LEAD_NS: i64 = 1_000_000_000;

impl Sources {
    /// `processes` are of one run, and in order.
    pub fn reader(&self, processes: &[i64]) -> Reader<'_> {
        Reader {
            sources: self,
            run: processes.first().and_then(|&process| self.run_of(process)),
            markers_from: i64::MIN,
            earlier: processes.iter().map(|&process| Timeline::empty(process)).collect(),
        }
    }
}

/// No stretch that it is asked for may start earlier than the one before.
pub struct Reader<'a> {
    sources: &'a Sources,
    run: Option<u64>,
    /// Markers that started before this have been read, and those still of use are in `earlier`.
    markers_from: i64,
    earlier: Vec<Timeline>,
}

/// The timelines that are being filled.
struct Stretch {
    timelines: Vec<Timeline>,
    /// Of the starts of its work, which is cut back as it fills.
    span: Span,
    most: usize,
}

impl Timeline {
    fn empty(process: i64) -> Self {
        Self {
            process,
            names: ByName::new(usize::MAX),
            works: Vec::new(),
            calls: Vec::new(),
            markers: Vec::new(),
            migrations: Vec::new(),
            unfilled_graphs_ns: 0,
            is_cut: false,
        }
    }

    fn only_markers(&self) -> Self {
        let mut only = Self::empty(self.process);
        for marker in &self.markers {
            let mut renamed = |name| only.names.index(self.name(name));
            let (name, domain) = (renamed(marker.name), marker.domain.map(renamed));
            only.markers.push(Marker { name, domain, ..*marker });
        }
        only
    }

    /// Gives each work its call, and puts everything in order.
    fn join(&mut self) {
        self.calls.sort_by_key(|call| call.start);
        // A runtime's call comes before the driver's calls that it makes, which share its id.
        let each =
            self.calls.iter().zip(0..).filter_map(|(call, at)| Some((call.correlation?, at)));
        let mut by_id = Vec::<(i64, u32)>::from_iter(each);
        by_id.sort();
        by_id.dedup_by_key(|(id, _)| *id);
        let (ids, places): (Vec<_>, Vec<_>) = by_id.into_iter().unzip();
        let mut hint = 0;
        for work in &mut self.works {
            work.call =
                work.correlation.and_then(|id| find(&ids, id, &mut hint)).map(|at| places[at]);
            work.launched = work.call.map_or(work.start, |call| self.calls[call as usize].start);
        }
        self.works.sort_by_key(|work| (work.launched, work.start));
        self.markers.sort_by_key(|marker| (marker.start, std::cmp::Reverse(marker.end)));
        self.migrations = merged(std::mem::take(&mut self.migrations));
    }
}

/// In sorted `ids`, which are mostly asked for in order.
fn find(ids: &[i64], id: i64, hint: &mut usize) -> Option<usize> {
    *hint = search::from_last(ids, *hint, id, |&own| own);
    (ids.get(*hint) == Some(&id)).then_some(*hint)
}

fn push_within<T>(list: &mut Vec<T>, most: usize, item: T) {
    if list.len() < most {
        list.push(item);
    }
}

impl Stretch {
    /// Calls `add` for each row of one of these processes that starts within `span`.
    fn rows(
        &mut self,
        batch: &RecordBatch,
        span: Span,
        mut add: impl FnMut(&mut Timeline, Option<i32>, usize),
    ) {
        let rows = kernels::Columns(batch);
        let (starts, mut first) = (rows.start_ns().values(), 0);
        for alike in rows.process().values().chunk_by(|a, b| a == b) {
            let rows = first..first + alike.len();
            first = rows.end;
            if let Ok(at) = self.timelines.binary_search_by_key(&alike[0], |one| one.process) {
                for row in rows.filter(|&row| (span.0..span.1).contains(&starts[row])) {
                    add(&mut self.timelines[at], Some(at as i32), row);
                }
            }
        }
    }

    fn add_works(&mut self, batch: &RecordBatch, are_copies: bool, estimates: Option<&Estimates>) {
        let rows = kernels::Columns(batch);
        let lengths = estimates.map(|estimates| {
            (Vec::from_iter(estimates.lengths(batch, !are_copies)), rows.timing())
        });
        let copies = are_copies.then_some(copies::Columns(batch));
        let copies = copies.map(|rows| (rows.kind(), rows.bytes(), rows.host_memory()));
        let mut names =
            PerText::new(copies.as_ref().map_or_else(|| rows.name(), |(kind, ..)| kind.texts));
        let (starts, ends, queues) = (rows.start_ns(), rows.end_ns(), rows.queue());
        let (devices, correlations, stacks) =
            (rows.device(), rows.correlation_id(), rows.stack_id());
        let most = self.most * OTHERS_PER_WORK;
        self.rows(batch, self.span, |timeline, key, row| {
            let (start, end) = (starts.value(row), ends.value(row).max(starts.value(row)));
            let transfer = copies.as_ref().map(|(kind, bytes, host_memory)| Transfer {
                kind: kind.value(row).known(),
                bytes: bytes.get(row).unwrap_or(0).max(0) as u64,
                host_memory: host_memory.get(row).and_then(|memory| memory.known()),
            });
            let correlation = correlations.get(row);
            // A migration that no call asked for is the driver's answer to a fault.
            if correlation.is_none()
                && transfer.is_some_and(|copy| copy.kind == Some(TransferKind::Migrate))
            {
                return push_within(&mut timeline.migrations, most, (start, end));
            }
            let name = names.index(row, key, |name| Some(timeline.names.index(name)));
            let untimed = lengths
                .as_ref()
                .filter(|(_, timing)| timing.get(row) == Some(Timing::Untimed.into()));
            let estimate = untimed
                .map(|(lengths, _)| lengths[row].map_or(0, |length| length.ns.round() as u64));
            timeline.works.push(Work {
                length_ns: estimate.unwrap_or(duration(start, end)),
                is_timed: estimate.is_none(),
                name: name.unwrap_or(0),
                transfer,
                start,
                end,
                launched: start,
                call: None,
                correlation,
                device: devices.value(row),
                queue: queues.value(row),
                stack: stacks.get(row),
            });
        });
        self.cut_back(self.most + self.most / 8);
    }

    /// If there are more than `slack` works, keeps the earliest `most`.
    fn cut_back(&mut self, slack: usize) {
        if self.timelines.iter().map(|timeline| timeline.works.len()).sum::<usize>() <= slack {
            return;
        }
        let works = self.timelines.iter().flat_map(|timeline| &timeline.works);
        let mut starts = Vec::from_iter(works.map(|work| work.start));
        let (earlier, &mut next, _) = starts.select_nth_unstable(self.most);
        let first = earlier.iter().copied().min().unwrap_or(next);
        self.span.1 = next.max(first.saturating_add(1));
        for timeline in &mut self.timelines {
            timeline.works.retain(|work| work.start < self.span.1);
        }
    }

    /// `launching` has the sorted correlation ids of each timeline's work.
    fn add_calls(&mut self, batch: &RecordBatch, span: Span, launching: &[Vec<i64>]) {
        let rows = api_calls::Columns(batch);
        let (starts, ends, threads) = (rows.start_ns(), rows.end_ns(), rows.tid());
        let (texts, correlations) = (rows.name(), rows.correlation_id());
        let waits =
            Vec::from_iter(texts.dictionary.iter().map(|name| name.is_some_and(synchronizes)));
        let (mut names, mut hints) = (PerText::new(texts), vec![0; launching.len()]);
        let (from, most) = (self.span.0, self.most * OTHERS_PER_WORK);
        self.rows(batch, span, |timeline, key, row| {
            let (start, end) = (starts.value(row), ends.value(row).max(starts.value(row)));
            let (correlation, at) = (correlations.get(row), key.unwrap_or(0) as usize);
            let launches =
                correlation.and_then(|id| find(&launching[at], id, &mut hints[at])).is_some();
            let synchronizes = waits[texts.keys.value(row) as usize];
            let is_notable = synchronizes || end.saturating_sub(start) >= NOTABLE_CALL_NS;
            if launches || (is_notable && end >= from && timeline.calls.len() < most) {
                let name = names.index(row, key, |name| Some(timeline.names.index(name)));
                let (name, thread) = (name.unwrap_or(0), threads.value(row));
                timeline.calls.push(Call { name, thread, start, end, correlation, synchronizes });
            }
        });
    }

    fn add_markers(&mut self, batch: &RecordBatch, span: Span, open_at: i64) {
        let rows = ranges::Columns(batch);
        let (starts, ends, threads, ids) =
            (rows.start_ns(), rows.end_ns(), rows.tid(), rows.range_id());
        let (kinds, domains) = (rows.kind(), rows.domain());
        let mut names = PerText::new(rows.name());
        self.rows(batch, span, |timeline, key, row| {
            let (start, kind) = (starts.value(row), kinds.value(row));
            let unended = if kind == RangeKind::Mark { start } else { i64::MAX };
            let end = ends.get(row).unwrap_or(unended).max(start);
            if end < open_at {
                return;
            }
            let name =
                names.index(row, key, |name| Some(timeline.names.index(names::operator(name))));
            timeline.markers.push(Marker {
                name: name.unwrap_or(0),
                domain: domains.get(row).map(|domain| timeline.names.index(domain)),
                thread: threads.value(row),
                start,
                end,
                id: ids.value(row),
                is_nested: kind == RangeKind::Push,
            });
        });
    }

    /// Where markers far outnumber the work, it is they that end the stretch.
    fn cut_back_markers(&mut self) {
        let most = self.most * OTHERS_PER_WORK;
        if self.timelines.iter().map(|timeline| timeline.markers.len()).sum::<usize>()
            <= most + most / 8
        {
            return;
        }
        let markers = self.timelines.iter().flat_map(|timeline| &timeline.markers);
        let mut starts = Vec::from_iter(markers.map(|marker| marker.start));
        let next = *starts.select_nth_unstable(most).1;
        self.span.1 = self.span.1.min(next.max(self.span.0.saturating_add(1)));
        for timeline in &mut self.timelines {
            timeline.markers.retain(|marker| marker.start < self.span.1);
            timeline.works.retain(|work| work.start < self.span.1);
        }
    }

    fn add_faults(&mut self, batch: &RecordBatch) {
        let (rows, most) = (page_faults::Columns(batch), self.most * OTHERS_PER_WORK);
        let (starts, ends) = (rows.start_ns(), rows.end_ns());
        self.rows(batch, self.span, |timeline, _, row| {
            let start = starts.value(row);
            let end = ends.get(row).unwrap_or(start).max(start);
            push_within(&mut timeline.migrations, most, (start, end));
        });
    }
}

impl Reader<'_> {
    fn scan(&self, table: &Table, span: Span) -> Option<Scan> {
        self.sources.scans.get(&(table.name, self.run?)).map(|scan| scan.near(span))
    }

    /// For each timeline.
    fn read_waits(&self, stretch: &mut Stretch, span: Span) -> Result<Vec<Vec<Wait>>> {
        let (mut all, most) =
            (vec![Vec::new(); stretch.timelines.len()], stretch.most * OTHERS_PER_WORK);
        for batch in self.scan(&waits::TABLE, span).into_iter().flatten() {
            let batch = batch?;
            let rows = waits::Columns(&batch);
            let (kinds, devices, queues, events) =
                (rows.kind(), rows.device(), rows.queue(), rows.event());
            let (starts, ends) = (rows.start_ns(), rows.end_ns());
            stretch.rows(&batch, span, |_, at, row| {
                if let Some(kind) = kinds.value(row).known() {
                    let (device, queue, event) =
                        (devices.get(row), queues.get(row), events.get(row));
                    let wait = Wait {
                        kind,
                        device,
                        queue,
                        event,
                        span: (starts.value(row), ends.value(row)),
                    };
                    push_within(&mut all[at.unwrap_or(0) as usize], most, wait);
                }
            });
        }
        Ok(all)
    }

    /// The `most` works that start first from `from` on, and when the next one starts.
    pub fn read(&mut self, from: i64, most: usize) -> Result<(Vec<Timeline>, Option<i64>)> {
        let timelines = self.earlier.iter().map(Timeline::only_markers).collect();
        let mut stretch = Stretch { timelines, span: (from, i64::MAX), most };
        for (table, are_copies) in [(&kernels::TABLE, false), (&copies::TABLE, true)] {
            let Some(mut scan) = self.scan(table, stretch.span) else { continue };
            while let Some(batch) = scan.next() {
                stretch.add_works(&batch?, are_copies, self.sources.estimates.as_deref());
                scan.end_before(stretch.span.1);
            }
        }
        stretch.cut_back(most);
        let until = stretch.span.1;

        // The host may be ahead of the device, and is taken to be so by less than the stretch's length.
        let ends = stretch.timelines.iter().flat_map(|one| &one.works).map(|work| work.end);
        let lead = ends.max().unwrap_or(from).saturating_sub(from).max(LEAST_LEAD_NS);
        let on_host = (from.saturating_sub(lead), until);
        let launching = Vec::from_iter(stretch.timelines.iter().map(|timeline| {
            let mut ids = Vec::from_iter(timeline.works.iter().filter_map(|work| work.correlation));
            ids.sort();
            ids.dedup();
            ids
        }));
        for batch in self.scan(&api_calls::TABLE, on_host).into_iter().flatten() {
            stretch.add_calls(&batch?, on_host, &launching);
        }
        let calls = stretch.timelines.iter().flat_map(|one| &one.calls).map(|call| call.start);
        let open_at = calls.fold(from, i64::min);
        stretch
            .timelines
            .iter_mut()
            .for_each(|one| one.markers.retain(|marker| marker.end >= open_at));
        if let Some(mut scan) = self.scan(&ranges::TABLE, (self.markers_from, until)) {
            while let Some(batch) = scan.next() {
                stretch.add_markers(&batch?, (self.markers_from, stretch.span.1), open_at);
                stretch.cut_back_markers();
                scan.end_before(stretch.span.1);
            }
        }
        let until = stretch.span.1;
        for batch in self.scan(&page_faults::TABLE, stretch.span).into_iter().flatten() {
            stretch.add_faults(&batch?);
        }

        let mut graphs = vec![HashMap::default(); stretch.timelines.len()];
        // Its nodes have the time of their call, which the launch may run well after.
        let of_graphs = (from, until.saturating_add(lead));
        for batch in self.scan(&graph_launches::TABLE, of_graphs).into_iter().flatten() {
            let batch = batch?;
            let rows = graph_launches::Columns(&batch);
            stretch.rows(&batch, of_graphs, |_, at, row| {
                let launch = GraphLaunch {
                    graph: rows.graph().value(row),
                    span: (rows.start_ns().value(row), rows.end_ns().value(row)),
                };
                graphs[at.unwrap_or(0) as usize].insert(rows.correlation_id().value(row), launch);
            });
        }

        let waits = self.read_waits(&mut stretch, (open_at, until))?;

        let next = (until < i64::MAX).then_some(until);
        for (((timeline, earlier), graphs), waits) in
            stretch.timelines.iter_mut().zip(&mut self.earlier).zip(graphs).zip(waits)
        {
            timeline.markers.retain(|marker| marker.start < until);
            timeline.is_cut = next.is_some();
            timeline.join();
            if self.sources.estimates.is_some() {
                timeline.fill_graphs(&graphs);
                let kinds = self.sources.queue_kinds.get(&timeline.process);
                timeline.lay_out(&timeline.order(waits, kinds.unwrap_or(&HashMap::default())));
            }
            if timeline.is_cut {
                *earlier = timeline.only_markers();
            }
        }
        self.markers_from = until;
        Ok((stretch.timelines, next))
    }
}
