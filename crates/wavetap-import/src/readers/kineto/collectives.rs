//! PyTorch's `record_param_comms` operators, which describe its calls of NCCL and RCCL.

use foldhash::HashMap;
use wavetap_store::schema::{Collective as Operation, Word};

use crate::json::Json;
use crate::trace::{Collective, Range, Trace};

const KEYS: [&str; 10] = [
    "Collective name",
    "dtype",
    "Process Group Name",
    "External id",
    "In msg nelems",
    "Out msg nelems",
    "Group size",
    "Rank",
    "Src Rank",
    "Dst Rank",
];

/// How PyTorch's names begin, without their underscores. The first that fits is the one.
const OPERATIONS: [(&str, Operation); 10] = [
    ("allreduce", Operation::AllReduce),
    ("allgather", Operation::AllGather),
    ("reducescatter", Operation::ReduceScatter),
    ("alltoall", Operation::AllToAll),
    ("broadcast", Operation::Broadcast),
    ("reduce", Operation::Reduce),
    ("gather", Operation::Gather),
    ("scatter", Operation::Scatter),
    ("send", Operation::Send),
    ("recv", Operation::Receive),
];

/// PyTorch's name for each type, ours, and its size.
const TYPES: [(&str, &str, i64); 12] = [
    ("Float", "float32", 4),
    ("BFloat16", "bfloat16", 2),
    ("Half", "float16", 2),
    ("Double", "float64", 8),
    ("Long", "int64", 8),
    ("Int", "int32", 4),
    ("Short", "int16", 2),
    ("Char", "int8", 1),
    ("Byte", "uint8", 1),
    ("Bool", "bool", 1),
    ("Float8_e4m3fn", "float8_e4m3", 1),
    ("Float8_e5m2", "float8_e5m2", 1),
];

/// A call and its kernel have the same `External id`, and come in any order.
#[derive(Default)]
pub struct Collectives {
    calls: Vec<(Option<i64>, Collective)>,
    launch_of: HashMap<i64, i64>,
}

impl Collectives {
    /// Waits, barriers and a group's start-up move no data, and stay plain operators.
    pub fn add_call(&mut self, trace: &mut Trace, range: &Range, arguments: Json) -> Option<()> {
        let [name, dtype, group, numbers @ ..] = arguments.fields(KEYS).ok()?;
        let [external_id, inputs, outputs, group_size, rank, source, destination] =
            numbers.map(|number| number.lenient_integer().filter(|&number| number >= 0));
        let name = name.text().to_ascii_lowercase().replace('_', "");
        let &(_, operation) = OPERATIONS.iter().find(|(start, _)| name.starts_with(start))?;
        let count = match operation {
            Operation::ReduceScatter | Operation::Scatter => outputs,
            Operation::AllToAll => inputs.zip(group_size).and_then(|(all, n)| all.checked_div(n)),
            _ => inputs,
        };
        let dtype = dtype.text();
        let known = TYPES.iter().find(|(theirs, ..)| theirs.eq_ignore_ascii_case(dtype.trim()));
        let element_type = known.map_or(&*dtype, |(_, ours, _)| ours);
        let call = Collective {
            process: range.process,
            tid: range.tid,
            span: range.span,
            correlation_id: None,
            operation: Word::Known(operation),
            bytes: count.zip(known).and_then(|(count, (.., size))| count.checked_mul(*size)),
            element_type: (!element_type.is_empty()).then(|| trace.names.add(element_type)),
            group_id: group.string().map(|group| trace.names.add(&group)),
            group_size,
            rank_in_group: rank,
            peer: source.or(destination),
        };
        self.calls.push((external_id, call));
        Some(())
    }

    pub fn add_kernel(&mut self, name: &str, arguments: Json, correlation_id: Option<i64>) {
        let is_named = |library: &&str| name.contains(library);
        if name.contains("ccl") && ["nccl", "rccl", "msccl"].iter().any(is_named) {
            let external_id = arguments.get("External id").lenient_integer();
            self.launch_of.extend(external_id.zip(correlation_id));
        }
    }

    pub fn finish(mut self, trace: &mut Trace) {
        self.calls.sort_by_key(|(_, call)| call.span.start);
        // External ids are only unique within a process.
        let is_one_process =
            self.calls.windows(2).all(|pair| pair[0].1.process == pair[1].1.process);
        for (external_id, call) in self.calls {
            let launch =
                external_id.filter(|_| is_one_process).and_then(|id| self.launch_of.get(&id));
            trace.collectives.push(Collective { correlation_id: launch.copied(), ..call });
        }
    }
}
