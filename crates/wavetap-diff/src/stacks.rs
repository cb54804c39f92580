//! The ranges around each launch, and which of them is its operator.

use foldhash::{HashMap, HashSet};
use regex::Regex;
use wavetap_store::schema::range_stacks;
use wavetap_store::{Recording, Result};

use crate::common_names::range_name;
use crate::name_table::{NameTable, OTHER_NAMES};

/// The operator of work that was launched outside every range that both recordings have.
pub const NO_SHARED_RANGE: &str = "(in no shared range)";

/// `None` for a range that is not compared.
pub fn range_index(
    table: &mut NameTable,
    chosen: Option<&Regex>,
    domain: Option<&str>,
    name: &str,
) -> Option<u32> {
    let name = range_name(domain, name)?;
    chosen.is_none_or(|pattern| pattern.is_match(&name)).then(|| table.index(&name))
}

pub struct Stack {
    /// Outermost first. A range inside another of its name is listed once, where it is innermost.
    pub ranges: Vec<u32>,
    pub operator: u32,
}

/// By `process` and `stack_id`.
pub type Stacks = HashMap<(i64, i64), Stack>;

pub fn read(
    recordings: [&Recording; 2],
    table: &mut NameTable,
    chosen: Option<&Regex>,
) -> Result<[Stacks; 2]> {
    let mut both =
        [read_one(recordings[0], table, chosen)?, read_one(recordings[1], table, chosen)?];
    let [in_a, in_b] = both.each_ref().map(|stacks| {
        stacks.values().flat_map(|stack| stack.ranges.iter().copied()).collect::<HashSet<_>>()
    });
    let is_shared =
        |range| in_a.contains(&range) && in_b.contains(&range) && table.name(range) != OTHER_NAMES;
    for stack in both.iter_mut().flat_map(HashMap::values_mut) {
        let innermost = stack.ranges.iter().copied().rfind(|range| is_shared(*range));
        stack.operator = innermost.unwrap_or(stack.operator);
    }
    Ok(both)
}

/// A stack's rows are written outermost first.
fn read_one(
    recording: &Recording,
    table: &mut NameTable,
    chosen: Option<&Regex>,
) -> Result<Stacks> {
    let (mut stacks, operator) = (Stacks::default(), table.index(NO_SHARED_RANGE));
    for batch in recording.scan(&range_stacks::TABLE, |column| column != "position")? {
        let batch = batch?;
        let rows = range_stacks::Columns(&batch);
        let (process, id, domain, name) =
            (rows.process(), rows.stack_id(), rows.domain(), rows.name());
        for row in 0..batch.num_rows() {
            if let Some(range) = range_index(table, chosen, domain.get(row), name.value(row)) {
                let entry = stacks.entry((process.value(row), id.value(row)));
                let stack = entry.or_insert(Stack { ranges: Vec::new(), operator });
                stack.ranges.retain(|outer| *outer != range);
                stack.ranges.push(range);
            }
        }
    }
    Ok(stacks)
}
