//! The columns that describe a dispatch, under every version's spelling.

use std::rc::Rc;

use foldhash::HashSet;

use crate::Result;
use crate::csv_file::{CsvFile, Row, key};

pub const NAME: &str = "Kernel_Name";
const ID: &[&str] = &["Dispatch_ID", "Index"];
const PID: &[&str] = &["PID", "Process_Id"];
const TID: &[&str] = &["TID", "Thread_Id"];
const GPU: &[&str] = &["GPU_ID"];
const QUEUE: &[&str] = &["Queue_ID"];
const THREADS: &[&str] = &["Grid_Size", "grd"];
const BLOCK_THREADS: &[&str] = &["Workgroup_Size", "wgr"];
const SHARED_BYTES: &[&str] = &["LDS_Per_Workgroup", "LDS_Block_Size", "lds"];
const REGISTERS: &[&str] = &["Arch_VGPR", "VGPR_Count", "vgpr"];
const START: &[&str] = &["Start_Timestamp", "BeginNs"];
const SENT: &[&str] = &["DispatchNs"];
const END: &[&str] = &["End_Timestamp", "EndNs"];
const NUMBERS: [&[&str]; 9] =
    [ID, PID, TID, GPU, QUEUE, THREADS, BLOCK_THREADS, SHARED_BYTES, REGISTERS];

/// `kernels` has no column for these, so they are kept as counters, under their first names.
pub const RESOURCES: [&[&str]; 3] = [
    &["Accum_VGPR", "Accum_VGPR_Count"],
    &["SGPR", "SGPR_Count"],
    &["Scratch_Per_Workitem", "Scratch_Size", "scr"],
];

const UNUSED: &str = "Kernel_Name Kernel_ID Correlation_ID Queue_Index Wave_Size XCC_Index Agent_Id \
    fbar sig obj key GUID Node CompleteNs HostDuration Unnamed";

/// The keys of the columns that hold no counter.
pub fn other_columns() -> HashSet<String> {
    let lists = NUMBERS.into_iter().chain(RESOURCES).chain([SENT, START, END]);
    lists.flatten().copied().chain(UNUSED.split(' ')).chain([""]).map(key).collect()
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Launch {
    pub symbol: Rc<str>,
    pub id: Option<i64>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub gpu: Option<i64>,
    pub queue: Option<i64>,
    pub threads: Option<i64>,
    pub block_threads: Option<i64>,
    pub shared_bytes: Option<i64>,
    pub registers: Option<i64>,
    pub resources: [Option<i64>; 3],
    /// Its start and its length.
    pub time: Option<(i64, i64)>,
    /// It starts before it was sent. Where rocprof was not asked for times, it writes such ones.
    pub starts_unsent: bool,
}

impl Launch {
    /// Without the mark of a kernel descriptor, which each version of rocprof writes differently.
    pub fn name(&self) -> &str {
        let marks = [" [clone .kd]", " (.kd)", ".kd"];
        marks.iter().find_map(|mark| self.symbol.strip_suffix(mark)).unwrap_or(&self.symbol)
    }
}

pub struct Layout {
    name: usize,
    numbers: [Option<usize>; 9],
    resources: [Option<usize>; 3],
    times: [Option<usize>; 3],
    symbols: HashSet<Rc<str>>,
}

impl Layout {
    pub fn of(file: &CsvFile) -> Result<Self> {
        let find = |names| file.header.find(names);
        Ok(Self {
            name: file.require(&[NAME])?,
            numbers: NUMBERS.map(find),
            resources: RESOURCES.map(find),
            times: [SENT, START, END].map(find),
            symbols: HashSet::default(),
        })
    }

    pub fn read(&mut self, row: &Row) -> Result<Launch> {
        let text = row.text(self.name);
        let text = text.trim();
        if text.is_empty() {
            return Err(row.damaged(self.name, "is empty"));
        }
        let symbol = self.symbols.get(text).cloned().unwrap_or_else(|| {
            let symbol = Rc::<str>::from(text);
            self.symbols.insert(symbol.clone());
            symbol
        });
        let [id, pid, tid, gpu, queue, threads, block_threads, shared_bytes, registers] =
            each(self.numbers, |column| row.integer(column))?;
        let [sent, start, end] = each(self.times, |column| timestamp(row, column))?;
        let length = end.zip(start).and_then(|(end, start)| end.checked_sub(start));
        Ok(Launch {
            symbol,
            id,
            pid,
            tid,
            gpu,
            queue,
            threads,
            block_threads,
            shared_bytes,
            registers,
            resources: each(self.resources, |column| row.integer(column))?,
            time: start.zip(length.filter(|length| *length > 0)),
            starts_unsent: start.zip(sent).is_some_and(|(start, sent)| start < sent),
        })
    }
}

fn each<const N: usize>(
    columns: [Option<usize>; N],
    read: impl Fn(usize) -> Result<Option<i64>>,
) -> Result<[Option<i64>; N]> {
    let mut values = [None; N];
    for (value, column) in values.iter_mut().zip(columns) {
        *value = column.map_or(Ok(None), &read)?;
    }
    Ok(values)
}

/// A merged file's times are means over its passes, and so may have fractions.
fn timestamp(row: &Row, column: usize) -> Result<Option<i64>> {
    match row.integer(column) {
        Err(damage @ crate::Error::Record(_)) => {
            row.decimal(column)?.and_then(|time| time.scaled(0)).map(Some).ok_or(damage)
        }
        whole => whole,
    }
}
