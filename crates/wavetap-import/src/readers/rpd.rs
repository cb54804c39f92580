//! The `.rpd` databases of rocmProfileData's tracer.

use std::path::Path;

use foldhash::HashMap;
use wavetap_base::search;
use wavetap_store::schema::{api_calls, kernels};

use super::owners::{self, UNKNOWN};
use super::roctracer::{BARRIERS, is_copy};
use super::{call_domain, copy_kind};
use crate::Result;
use crate::database::Database;
use crate::trace::{Call, Copy, Kernel, Name, Range, RangeKind, Shape, Span, Trace, Work};

const CALLS: &str = "rocpd_api";
const OPERATIONS: &str = "rocpd_op";
const STRINGS: &str = "rocpd_string";
/// Arguments are here from schema 3 on, and among the other strings before.
const ARGUMENTS: &str = "rocpd_ustring";
/// The call that stands for a range or a mark, whose text is its arguments.
pub const MARKER: &str = "UserMarker";

pub enum Operation {
    Kernel,
    Copy,
    Barrier,
}

impl Operation {
    pub fn of(kind: &str) -> Self {
        match kind {
            _ if BARRIERS.contains(&kind) => Self::Barrier,
            _ if is_copy(kind) || kind.starts_with("Mem") => Self::Copy,
            _ => Self::Kernel,
        }
    }
}

pub fn is_database(database: &Database) -> bool {
    database.has(OPERATIONS, "gpuId") && database.has(STRINGS, "string")
}

/// Gives each of `wanted` its text. The others are mostly calls' arguments, and are many.
fn name_all(
    database: &Database,
    table: &str,
    wanted: &mut HashMap<i64, Name>,
    trace: &mut Trace,
) -> Result<()> {
    database.rows(table, ["id", "string"], |[id, text]| {
        if let Some(name) = id.integer().and_then(|id| wanted.get_mut(&id)) {
            *name = trace.names.add(&text.text().unwrap_or_default());
        }
        Ok(())
    })?;
    Ok(())
}

/// A table of values by id, small enough to hold for every launch.
struct ById<T> {
    rows: Vec<(u32, T)>,
    /// Where the last search ended.
    last_place: usize,
}

impl<T: std::marker::Copy> ById<T> {
    fn read<const N: usize>(
        database: &Database,
        table: &str,
        columns: [&str; N],
        mut value: impl FnMut([Option<i64>; N]) -> Option<T>,
    ) -> Result<Self> {
        let mut rows = Vec::new();
        database.rows(table, columns, |cells| {
            let cells = cells.map(|cell| cell.integer());
            rows.extend(cells[0].and_then(|id| u32::try_from(id).ok()).zip(value(cells)));
            Ok(())
        })?;
        rows.sort_unstable_by_key(|(id, _)| *id);
        Ok(Self { rows, last_place: 0 })
    }

    fn get(&mut self, id: Option<i64>) -> Option<T> {
        let id = u32::try_from(id?).ok()?;
        self.last_place = search::from_last(&self.rows, self.last_place, id, |row| row.0);
        self.rows.get(self.last_place).filter(|row| row.0 == id).map(|row| row.1)
    }
}

fn read_operations(database: &Database, path: &Path, trace: &mut Trace) -> Result<()> {
    let mut names = HashMap::default();
    database.rows(OPERATIONS, ["opType_id", "description_id"], |ids| {
        names.extend(ids.iter().filter_map(|id| id.integer()).map(|id| (id, Name::default())));
        Ok(())
    })?;
    name_all(database, STRINGS, &mut names, trace)?;
    let mut calls = ById::read(database, "rocpd_api_ops", ["op_id", "api_id"], |[_, call]| {
        u32::try_from(call?).ok()
    })?;
    let mut sizes =
        ById::read(database, "rocpd_copyapi", ["api_ptr_id", "size"], |[_, bytes]| bytes)?;
    // Its grids count threads or blocks, by the function, so only the block is taken.
    let columns = ["api_ptr_id", "workgroupX", "workgroupY", "workgroupZ", "groupSegmentSize"];
    let mut shapes =
        ById::read(database, "rocpd_kernelapi", columns, |[_, x, y, z, dynamic_shared_bytes]| {
            Some(trace.shapes.add(Shape {
                block: Shape::sizes([x, y, z]),
                dynamic_shared_bytes,
                ..Shape::default()
            }))
        })?;
    let columns = ["start", "end", "id", "gpuId", "queueId", "opType_id", "description_id"];
    let skipped = database.rows(OPERATIONS, columns, |[start, end, numbers @ ..]| {
        let span = Span::new(start.required("start")?, end.required("end")?)?;
        let [id, device, queue, kind, description] = numbers.map(|number| number.integer());
        let [kind, description] = [kind, description]
            .map(|id| id.and_then(|id| names.get(&id).copied()).unwrap_or_default());
        let (correlation_id, device, queue) =
            (calls.get(id).map(i64::from), device.unwrap_or(0), queue.unwrap_or(0));
        let work =
            Work { process: UNKNOWN, device, queue, span, correlation_id, ..Work::default() };
        match Operation::of(&trace.names[kind]) {
            Operation::Barrier => trace.leave_out("barriers", 1),
            Operation::Copy => {
                let (kind, bytes) = (copy_kind(&trace.names[kind]), sizes.get(correlation_id));
                trace.copies.push(Copy { work, kind, bytes, host_memory: None });
            }
            Operation::Kernel => {
                let name = if trace.names[description].is_empty() { kind } else { description };
                let shape = shapes.get(correlation_id).unwrap_or_default();
                trace.kernels.push(Kernel { work, name, shape, ..Kernel::default() });
            }
        }
        Ok(())
    })?;
    trace.lose(&kernels::TABLE, path, skipped);
    Ok(())
}

fn read_calls(database: &Database, path: &Path, trace: &mut Trace) -> Result<()> {
    let (mut names, mut texts) = (HashMap::default(), HashMap::default());
    database.rows(CALLS, ["apiName_id"], |[id]| {
        names.extend(id.integer().map(|id| (id, Name::default())));
        Ok(())
    })?;
    name_all(database, STRINGS, &mut names, trace)?;
    let marker = trace.names.add(MARKER);
    let name_of = |id: Option<i64>| id.and_then(|id| names.get(&id).copied()).unwrap_or_default();
    if names.values().any(|&name| name == marker) {
        database.rows(CALLS, ["apiName_id", "args_id"], |[name, text]| {
            texts.extend(
                text.integer()
                    .filter(|_| name_of(name.integer()) == marker)
                    .map(|id| (id, Name::default())),
            );
            Ok(())
        })?;
        name_all(
            database,
            if database.has(ARGUMENTS, "string") { ARGUMENTS } else { STRINGS },
            &mut texts,
            trace,
        )?;
    }
    let columns = ["start", "end", "id", "pid", "tid", "apiName_id", "args_id"];
    let skipped = database.rows(CALLS, columns, |[start, end, numbers @ ..]| {
        let span = Span::new(start.required("start")?, end.required("end")?)?;
        let [correlation_id, pid, tid, name, text] = numbers.map(|number| number.integer());
        let (process, tid, name) = (trace.process(pid), tid.unwrap_or(0), name_of(name));
        if name == marker {
            let name = text.and_then(|id| texts.get(&id).copied()).unwrap_or(marker);
            let kind = if span.end > span.start { RangeKind::Push } else { RangeKind::Mark };
            trace.ranges.push(Range { process, tid, name, domain: None, kind, span });
        } else {
            let domain = call_domain(&trace.names[name]);
            trace.calls.push(Call {
                process,
                tid,
                domain,
                name,
                span,
                correlation_id,
                status: None,
            });
        }
        Ok(())
    })?;
    trace.lose(&api_calls::TABLE, path, skipped);
    Ok(())
}

pub fn read(database: &Database, path: &Path) -> Result<Trace> {
    let mut trace = Trace::new(&[path]);
    read_operations(database, path, &mut trace)?;
    read_calls(database, path, &mut trace)?;
    for table in ["rocpd_monitor", "rocpd_counter", "rocpd_stackframe"] {
        trace.leave_out(&format!("rows of {table}"), database.count(table)?);
    }
    owners::settle(&mut trace);
    Ok(trace)
}
