//! Which ranges are PyTorch's operators, and when they were traced.

use foldhash::{HashMap, HashSet};
use wavetap_base::names;
use wavetap_store::schema::ranges;
use wavetap_store::{Recording, Result, Span};

use crate::each_batch;
use crate::range_stacks::is_operator_window;

/// `record_function` makes operators of any names, which a program may number.
const MOST_NAMES: usize = 100_000;

#[derive(Default)]
pub struct OperatorNames {
    /// Those that `emit_nvtx` gave, which `range_stacks` does not tell from a program's own ranges.
    names: HashSet<String>,
    /// By process: the first and last start of an operator, in the selected part.
    pub(super) extents: HashMap<i64, Span>,
    /// `record --operators` traced them in only a part of the run.
    pub has_windows: bool,
}

impl OperatorNames {
    pub fn read(recording: &Recording) -> Result<Self> {
        let (mut this, selection) = (Self::default(), recording.selection());
        let columns = ["process", "name", "domain", "start_ns"];
        each_batch(&recording.whole(), &ranges::TABLE, &columns, |batch| {
            let rows = ranges::Columns(batch);
            let (processes, starts) = (rows.process(), rows.start_ns());
            let (names, domains) = (rows.name(), rows.domain());
            let has_details = Vec::from_iter(
                names
                    .dictionary
                    .iter()
                    .map(|name| name.is_some_and(|name| this.add_if_detailed(name))),
            );
            for row in 0..batch.num_rows() {
                let domain = domains.get(row);
                this.has_windows |= is_operator_window(names.value(row), domain);
                let (process, start) = (processes.value(row), starts.value(row));
                if (has_details[names.keys.value(row) as usize] || domain == Some("cpu_op"))
                    && crate::coverage::has_host_time(selection, process, start)
                {
                    let extent = this.extents.entry(process).or_insert((start, start));
                    *extent = (extent.0.min(start), extent.1.max(start));
                }
            }
        })?;
        Ok(this)
    }

    fn add_if_detailed(&mut self, range: &str) -> bool {
        let name = names::operator(range);
        if name != range && self.names.len() < MOST_NAMES && !self.names.contains(name) {
            self.names.insert(name.into());
        }
        name != range
    }

    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name)
    }
}
