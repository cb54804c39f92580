//! Finds what the profiler itself got wrong, and keeps it out of the totals.

use foldhash::{HashMap, HashSet};
use wavetap_base::words::counted;
use wavetap_base::{names, units};
use wavetap_store::schema::copies;

use super::{Span, Timing, Trace};
use crate::Skipped;

/// A kernel that is launched to depend on another may overlap it, but does not outlast so many.
const LEAST_OVERRUN: usize = 3;

impl Trace {
    pub(super) fn audit(&mut self) {
        self.disown_zero_times();
        if self.has_ordered_queues {
            self.clip_overruns();
        }
        self.miss_graphs_kernels();
    }

    /// CUPTI gives work whose times it did not get a start and an end of 0.
    fn disown_zero_times(&mut self) {
        let is_zero = |span: Span| span == Span::default();
        let kernels =
            self.kernels.iter().filter(|kernel| kernel.has_start()).map(|kernel| kernel.work.span);
        let others = self
            .copies
            .iter()
            .map(|copy| copy.work.span)
            .chain(self.calls.iter().map(|call| call.span));
        let spans = kernels.chain(others).filter(|&span| !is_zero(span));
        let (first, last) =
            spans.fold((i64::MAX, 0), |all, span| (all.0.min(span.start), all.1.max(span.start)));
        // A clock that starts with the trace has true events at 0.
        if first == i64::MAX || first <= last.saturating_sub(first) / 100 {
            return;
        }
        let mut untimed = 0;
        for position in 0..self.kernels.len() {
            if is_zero(self.kernels.span(position)) && self.kernels.get(position).has_start() {
                self.kernels
                    .update(position, |kernel| kernel.timing = Some(Timing::Untimed.into()));
                untimed += 1;
            }
        }
        self.warnings.extend((untimed > 0).then(|| {
            format!("the profiler gave {} no time at all. They count as launches, but not in the times.", counted(untimed, "kernel"))
        }));
        let all = self.copies.len();
        self.copies.retain(|span| !is_zero(span));
        let (count, first) =
            ((all - self.copies.len()) as u64, "the profiler gave it no time".into());
        self.damaged.extend(
            (count > 0).then(|| (&copies::TABLE, self.paths[0].clone(), Skipped { count, first })),
        );
    }

    fn clip_overruns(&mut self) {
        let mut by_queue = HashMap::<_, Vec<u32>>::default();
        for (kernel, at) in self.kernels.iter().zip(0..).filter(|(kernel, _)| kernel.has_start()) {
            // A graph's branches run side by side under one stream's number.
            if kernel.work.graph[0] == 0 {
                by_queue
                    .entry((kernel.work.process, kernel.work.device, kernel.work.queue))
                    .or_default()
                    .push(at);
            }
        }
        let mut clipped = Vec::new();
        for mut queue in by_queue.into_values() {
            queue.sort_by_key(|&at| self.kernels.span(at as usize).start);
            for (place, &at) in queue.iter().enumerate() {
                let (at, span) = (at as usize, self.kernels.span(at as usize));
                let later = queue[place + 1..].iter().map(|&next| next as usize);
                let inside = later.take_while(|&next| self.kernels.span(next).end < span.end);
                let id = |at| self.kernels.get(at).work.correlation_id;
                let mut inside = inside.take_while(|&next| id(next) > id(at)).peekable();
                let Some(next_start) = inside.peek().map(|&next| self.kernels.span(next).start)
                else {
                    continue;
                };
                if let count @ LEAST_OVERRUN.. = inside.count() {
                    self.kernels.update(at, |kernel| kernel.work.span.end = next_start);
                    clipped.push((span.end.abs_diff(span.start), at, count));
                }
            }
        }
        if let Some(&(ns, at, count)) = clipped.iter().max() {
            self.warnings.push(format!(
                "{} ran over later kernels of their stream, which is impossible, so each was cut at the next kernel's start. \
                 The longest was {}, whose {} ran over {count} later kernels.",
                counted(clipped.len(), "kernel time"),
                names::short(&self.names[self.kernels.get(at).name]),
                units::time(ns),
            ));
        }
    }

    fn miss_graphs_kernels(&mut self) {
        if self.untraced_kernels.is_some() || self.kernels.is_empty() {
            return;
        }
        let launches = self.calls.iter().filter(|call| {
            call.status.unwrap_or(0) == 0 && self.names[call.name].contains("GraphLaunch")
        });
        let mut empty = HashSet::from_iter(
            launches.filter_map(|call| Some((call.process, call.correlation_id?))),
        );
        let all = empty.len();
        for work in self.work().filter(|_| all > 0) {
            work.correlation_id.inspect(|&id| _ = empty.remove(&(work.process, id)));
        }
        if !empty.is_empty() {
            self.warnings.push(format!(
                "{} of {} have no kernels.",
                empty.len(),
                counted(all, "graph launch")
            ));
            self.untraced_kernels = Some("the profiler recorded none for some graph launches");
        }
    }
}
