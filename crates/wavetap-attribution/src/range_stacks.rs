//! The ranges around each launch, told apart into modules, operators and the program's own.

use wavetap_model::steps::OPERATORS_ON;
use wavetap_store::schema::range_stacks;
use wavetap_store::{Recording, Result};

use crate::each_batch;
use crate::operators::OperatorNames;
use crate::stack_table::StackTable;
use crate::trie::Path;

/// Begins the name of the range in which autograd runs one backward operator.
pub const BACKWARD: &str = "autograd::engine::evaluate_function: ";
/// The range, in the domain `wavetap`, within which `record --operators` traced operators.
/// PyTorch's profiler adds each step's number to this.
const PROFILER_STEP: &str = "ProfilerStep";

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    Module,
    Operator,
    Range,
    /// A Python call in an imported trace, or one of wavetap's own.
    Other,
}

impl Kind {
    /// With the name to show. `name` has no details of a call.
    pub fn of<'a>(
        name: &'a str,
        domain: Option<&str>,
        operators: &OperatorNames,
    ) -> (Self, &'a str) {
        match domain {
            Some("nn.Module") => (Self::Module, name.trim()),
            Some("python_function") => name
                .strip_prefix("nn.Module: ")
                .map_or((Self::Other, name), |it| (Self::Module, it)),
            _ if is_operator_window(name, domain) => (Self::Other, name),
            None | Some("cpu_op")
                if name.split_once('#').is_some_and(|it| it.0 == PROFILER_STEP) =>
            {
                (Self::Range, PROFILER_STEP)
            }
            Some("cpu_op") => (Self::Operator, name),
            None if operators.contains(name) => (Self::Operator, name),
            _ => (Self::Range, name),
        }
    }
}

#[derive(Default)]
pub struct RangeStacks {
    pub table: StackTable<(Kind, String)>,
}

impl RangeStacks {
    pub fn read(recording: &Recording, operators: &OperatorNames) -> Result<Self> {
        let mut this = Self::default();
        each_batch(recording, &range_stacks::TABLE, &[], |batch| {
            let rows = range_stacks::Columns(batch);
            let (processes, ids, positions) = (rows.process(), rows.stack_id(), rows.position());
            let (names, domains) = (rows.name(), rows.domain());
            for row in 0..batch.num_rows() {
                let (kind, name) = Kind::of(names.value(row), domains.get(row), operators);
                if kind != Kind::Other {
                    let (process, id) = (processes.value(row), ids.value(row));
                    this.table.add_row(process, id, positions.value(row), (kind, name.into()));
                }
            }
        })?;
        this.table.finish_stack();
        Ok(this)
    }

    pub fn has_any(&self, kind: Kind) -> bool {
        self.table.trie.items().iter().any(|(own, _)| *own == kind)
    }

    /// Outermost first.
    pub fn names(&self, path: Path, kind: Kind) -> Vec<&str> {
        let ranges = self.table.trie.list(path).into_iter().filter(|(own, _)| *own == kind);
        ranges.map(|(_, name)| &**name).collect()
    }

    /// An operator that calls itself, as under autocast, is listed once.
    pub fn operators(&self, path: Path) -> Vec<&str> {
        let names = self.names(path, Kind::Operator).into_iter();
        let mut names =
            Vec::from_iter(names.map(|name| name.strip_prefix(BACKWARD).unwrap_or(name)));
        names.dedup();
        names
    }

    pub fn is_backward(&self, path: Path) -> bool {
        self.table.trie.backwards(path).any(|((_, name), _)| name.starts_with(BACKWARD))
    }
}

pub fn is_operator_window(name: &str, domain: Option<&str>) -> bool {
    (name, domain) == (OPERATORS_ON, Some("wavetap"))
}
