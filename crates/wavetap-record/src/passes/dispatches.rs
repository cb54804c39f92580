//! Reads a run's dispatches and counters from its recording, and writes what a rerun adds to them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use wavetap_collect::{Output, Pass};
use wavetap_counters::join::{self, Dispatch, Joined, Run};
use wavetap_store::schema::{Timing, counters, kernels};
use wavetap_store::{Recording, Result};

/// One run's dispatches. Those that were not counted are kept too, as landmarks between the others.
#[derive(Default)]
pub struct Dispatches {
    run: Run,
    /// By process and dispatch id, in the order of the pass's counters.
    values: HashMap<(i64, i64), Vec<Option<f64>>>,
}

impl Dispatches {
    /// `ranks` has the run's own processes, since other runs may share the recording.
    pub fn read(recording: &Recording, ranks: BTreeMap<i64, Option<i64>>) -> Result<Self> {
        let mut all = Self::default();
        let mut launch_order = HashMap::default();
        for batch in recording.scan(&kernels::TABLE, |_| true)? {
            let batch = batch?;
            let table = kernels::Columns(&batch);
            let shape = [
                table.global_x(),
                table.global_y(),
                table.global_z(),
                table.block_x(),
                table.block_y(),
                table.block_z(),
            ];
            let (processes, ids, queues, names) =
                (table.process(), table.dispatch_id(), table.queue(), table.name());
            let (correlations, timings) = (table.correlation_id(), table.timing());
            // The kernels of a graph that ran whole are never counted, and come in no fixed order.
            let is_counted = |row| timings.get(row) == Some(Timing::Counted.into());
            let graphs = table.graph().iter().enumerate();
            for (row, _) in graphs.filter(|(row, graph)| graph.is_none() || is_counted(*row)) {
                let process = processes.value(row);
                let Some(&rank) = ranks.get(&process) else { continue };
                let name = names.value(row);
                let dispatch = Dispatch {
                    process: Some(process),
                    rank,
                    queue: Some(queues.value(row)),
                    identity: join::identity((name, shape.map(|sizes| sizes.iter().nth(row)))),
                    key: (process, ids.value(row)),
                    is_landmark: !is_counted(row),
                };
                launch_order.insert(dispatch.key, (process, correlations.value(row)));
                all.run.push(dispatch, name);
            }
        }
        all.run.dispatches.sort_by_cached_key(|dispatch| launch_order[&dispatch.key]);
        for batch in recording.scan(&counters::TABLE, |_| true)? {
            let batch = batch?;
            let table = counters::Columns(&batch);
            let keys = table.process().values().iter().zip(table.dispatch_id().values());
            for ((&process, &id), value) in keys.zip(table.value()) {
                all.values.entry((process, id)).or_default().push(value);
            }
        }
        all.values.retain(|_, values| values.iter().any(Option::is_some));
        Ok(all)
    }

    pub fn any_counted(&self) -> bool {
        self.run.counted().next().is_some()
    }

    pub fn is_blank(&self) -> bool {
        !self.run.counted().any(|dispatch| self.values.contains_key(&dispatch.key))
    }

    pub fn leave_uncounted(&self, pass: &Pass, reason: &str, output: &mut Output) {
        write_gaps(self.run.without(pass.number, reason), pass, output);
    }

    /// Says whether the two counted the same dispatches.
    pub fn join(&self, mut rerun: Self, pass: &Pass, output: &mut Output) -> bool {
        for dispatch in &mut rerun.run.dispatches {
            dispatch.is_landmark = !rerun.values.contains_key(&dispatch.key);
        }
        let joined = self.run.join(&rerun.run, pass.number);
        for &(ours, theirs) in &joined.pairs {
            let values = &rerun.values[&rerun.run.dispatches[theirs].key];
            pass.count(self.run.dispatches[ours].key, values.iter().copied(), &mut output.rows);
            output.flush_if_full();
        }
        let is_whole = joined.unmatched.is_empty();
        write_gaps(joined, pass, output);
        is_whole
    }
}

fn write_gaps(joined: Joined, pass: &Pass, output: &mut Output) {
    for key in joined.blanks {
        pass.count(key, std::iter::repeat(None), &mut output.rows);
        output.flush_if_full();
    }
    for row in joined.unmatched {
        output.rows.unmatched.push(row);
        output.flush_if_full();
    }
}
