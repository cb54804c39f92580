//! What writers are given: batches of typed entries, one type for each table.
//!
//! These are the structs of `include/wavetap_plugin.h`, so a field is only ever added at the end.

use serde::{Deserialize, Serialize};
use wavetap_store::Value;
use wavetap_store::schema::{self, Role, TABLES, Table};

use crate::feed::Unpacker;
use crate::field::{Field, Maybe, Text};

/// Of one kind, in a batch.
const USUAL_ENTRIES: usize = 256;

macro_rules! entries {
    ($($entry:ident, $word:literal, $plural:literal, $table:ident { $($field:ident: $type:ty,)* })*) => {
        $(#[repr(C)]
        pub struct $entry<'a> {
            size: usize,
            $(pub $field: $type,)*
        }

        impl<'a> $entry<'a> {
            #[inline(always)]
            pub fn unpack(from: &mut Unpacker<'a>) -> Self {
                Self { size: size_of::<Self>(), $($field: Field::unpack(from),)* }
            }
        })*

        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
        pub enum Kind { $($entry,)* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$entry),*];

            /// What one entry is called.
            pub fn word(self) -> &'static str {
                match self { $(Self::$entry => $word,)* }
            }

            /// The plugin's function that takes a batch of them.
            pub(crate) fn function(self) -> &'static str {
                match self { $(Self::$entry => $plural,)* }
            }

            pub const fn table(self) -> &'static Table {
                match self { $(Self::$entry => &schema::$table::TABLE,)* }
            }

            pub(crate) fn fields(self) -> &'static [&'static str] {
                match self { $(Self::$entry => &[$(stringify!($field)),*],)* }
            }
        }

        #[derive(Clone, Copy)]
        pub enum Entry<'a> { $($entry(&'a $entry<'a>),)* }

        impl<'a> Entry<'a> {
            pub fn kind(self) -> Kind {
                match self { $(Self::$entry(_) => Kind::$entry,)* }
            }

            /// Gives the position and value of each of `Kind::fields`.
            #[inline(always)]
            pub fn each_value(self, mut take: impl FnMut(usize, Value<'a>)) {
                let mut position = 0..;
                match self {
                    $(Self::$entry(entry) => {
                        $(take(position.next().unwrap_or_default(), entry.$field.value());)*
                    })*
                }
            }

            pub fn address(self) -> *const () {
                match self { $(Self::$entry(entry) => std::ptr::from_ref(entry).cast(),)* }
            }
        }

        #[derive(Default)]
        pub struct Batch<'a> {
            $(pub $table: Vec<$entry<'a>>,)*
            order: Vec<(Kind, u32)>,
        }

        impl<'a> Batch<'a> {
            pub fn unpack(mut from: Unpacker<'a>) -> Self {
                let mut batch = Self::default();
                while let Some(kind) = from.kind() {
                    match kind {
                        $(Kind::$entry => {
                            // Growing from nothing would copy each entry again.
                            if batch.$table.is_empty() {
                                batch.$table.reserve(USUAL_ENTRIES);
                            }
                            batch.order.push((kind, batch.$table.len() as u32));
                            batch.$table.push($entry::unpack(&mut from));
                        })*
                    }
                }
                batch
            }

            /// Entries of every kind, in the order in which they were fed.
            pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
                self.order.iter().map(|&(kind, index)| match kind {
                    $(Kind::$entry => Entry::$entry(&self.$table[index as usize]),)*
                })
            }
        }
    };
}

entries! {
    Process, "process", "processes", processes {
        process: i64, pid: Maybe, host: Text<'a>, rank: Maybe, command: Text<'a>,
        parent_pid: Maybe, start_ns: Maybe, end_ns: Maybe, ending: Text<'a>,
        exit_code: Maybe, signal: Maybe, waited_ns: Maybe,
    }
    Thread, "thread", "threads", threads {
        process: i64, tid: i64, name: Text<'a>,
    }
    Device, "device", "devices", devices {
        device: i64, host: Text<'a>, name: Text<'a>, uuid: Text<'a>, api: Text<'a>,
        architecture: Text<'a>, compute_units: Maybe, clock_hz: Maybe, memory_bytes: Maybe,
        memory_bytes_per_second: Maybe, wave_size: Maybe, max_block_threads: Maybe,
        shared_bytes_per_block: Maybe,
    }
    Loss, "loss", "losses", losses {
        process: i64, kind: Text<'a>, count: Maybe, reason: Text<'a>,
    }
    Call, "call", "calls", api_calls {
        process: i64, tid: i64, domain: Text<'a>, name: Text<'a>, correlation_id: Maybe,
        start_ns: i64, end_ns: i64, status: Maybe, arguments: Text<'a>, python_stack_id: Maybe,
    }
    Kernel, "kernel", "kernels", kernels {
        dispatch_id: i64, process: i64, device: i64, queue: i64, correlation_id: Maybe,
        name: Text<'a>, start_ns: i64, end_ns: i64, mangled_name: Text<'a>,
        grid_x: Maybe, grid_y: Maybe, grid_z: Maybe, block_x: Maybe, block_y: Maybe, block_z: Maybe,
        global_x: Maybe, global_y: Maybe, global_z: Maybe,
        registers: Maybe, shared_bytes: Maybe, dynamic_shared_bytes: Maybe,
        graph: Maybe, graph_node: Maybe, tid: Maybe, range_id: Maybe, stack_id: Maybe,
        timing: Text<'a>, weight: f64, python_stack_id: Maybe,
    }
    MemoryCopy, "copy", "copies", copies {
        process: i64, device: i64, queue: i64, correlation_id: Maybe, kind: Text<'a>, bytes: Maybe,
        start_ns: i64, end_ns: i64,
        graph: Maybe, graph_node: Maybe, tid: Maybe, range_id: Maybe, stack_id: Maybe,
        host_memory: Text<'a>, timing: Text<'a>, weight: f64, python_stack_id: Maybe,
    }
    Range, "range", "ranges", ranges {
        process: i64, tid: i64, name: Text<'a>, depth: i64, start_ns: i64, end_ns: Maybe,
        range_id: i64, kind: Text<'a>, domain: Text<'a>,
    }
    Counter, "counter", "counters", counters {
        process: i64, dispatch_id: i64, name: Text<'a>, value: f64, pass: i64,
    }
    Sample, "sample", "samples", samples {
        device: i64, name: Text<'a>, time_ns: i64, value: f64, start_ns: Maybe, kind: Text<'a>,
        reason: Text<'a>,
    }
}

/// What kernels and copies have in common.
#[derive(Clone, Copy)]
pub struct Work {
    pub process: i64,
    pub device: i64,
    pub queue: i64,
    pub correlation_id: Option<i64>,
    pub start_ns: i64,
    pub end_ns: i64,
}

macro_rules! work {
    ($($entry:ident),*) => {$(
        impl $entry<'_> {
            pub fn work(&self) -> Work {
                let Self { process, device, queue, correlation_id, start_ns, end_ns, .. } = *self;
                let correlation_id = correlation_id.get();
                Work { process, device, queue, correlation_id, start_ns, end_ns }
            }
        }
    )*};
}

work!(Kernel, MemoryCopy);

impl Kind {
    /// Whether its table is a small one that describes a run, and is given whole.
    pub fn is_description(self) -> bool {
        self.table().role.is_rewritten()
    }

    /// Those of the tables that grow with a run.
    pub fn events() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(|kind| !kind.is_description())
    }

    pub(crate) fn of(table: &Table) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.table().id == table.id)
    }
}

/// A table whose role says that exports are given it does not compile without an entry.
const _: () = {
    let mut at = 0;
    while at < TABLES.len() {
        let table = TABLES[at];
        let mut kind = 0;
        while kind < Kind::ALL.len() && Kind::ALL[kind].table().id as u8 != table.id as u8 {
            kind += 1;
        }
        let is_given = !matches!(table.role, Role::Lookup | Role::Findings | Role::Status);
        assert!(kind < Kind::ALL.len() || !is_given, "the new table needs a line in `entries!`");
        at += 1;
    }
};

#[cfg(test)]
mod tests {
    use wavetap_store::column::Storage;

    use super::*;

    #[test]
    fn entries_and_the_c_header_have_their_tables_columns() {
        let header = include_str!("../include/wavetap_plugin.h");
        for kind in Kind::ALL {
            let columns = kind.table().columns.iter();
            let names: Vec<_> = columns.clone().map(|column| column.name).collect();
            assert_eq!(kind.fields(), names);

            let opening = format!("typedef struct wavetap_{} {{\n  size_t size;", kind.word());
            let body = header.split_once(&opening).unwrap().1.split_once('}').unwrap().0;
            let lines = body.split(';').filter_map(|line| line.trim().split_once(' '));
            let declared =
                lines.flat_map(|(c_type, names)| names.split(", ").map(move |name| (c_type, name)));
            let expected = columns.map(|column| match column.storage {
                Storage::Series | Storage::Choice => ("int64_t", column.name),
                Storage::Real => ("double", column.name),
                Storage::Text => ("wavetap_text", column.name),
            });
            assert_eq!(declared.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        }
    }
}
