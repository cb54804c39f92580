//! rocprofv3's CSV files. Their columns change from release to release, so all are found by name.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use wavetap_store::schema::{
    self, Word, allocations, api_calls, copies, counters, devices, kernels, ranges,
};

use super::markers::Requoted;
use super::{HostEvent, MARKER, Run, pc_samples};
use crate::csv_file::{CsvFile, Header, Row};
use crate::format::Format;
use crate::readers::find_header;
use crate::readers::open_csv;
use crate::survey::File;
use crate::trace::{Allocation, Kernel, ProcessIndex, Shape, Span, Timing, Trace, Work};
use crate::{Error, Inputs, Result, Skipped};

const START: &str = "Start_Timestamp";
const END: &str = "End_Timestamp";

/// In the order to read them: only calls and counters say which process a thread is of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Table {
    Agents,
    Calls,
    Counters,
    Kernels,
    Copies,
    /// Of ordinary memory, or of scratch.
    Allocations,
    /// From either method: host trap or stochastic.
    PcSamples,
    /// Page migrations and the like.
    Other,
}

impl Table {
    pub fn of(header: &Header) -> Option<Self> {
        const TELLING: [(Table, &[&str]); 11] = [
            (Table::PcSamples, &["Sample_Timestamp", "Instruction"]),
            (Table::Counters, &["Kernel_Name", "Counter_Name"]),
            (Table::Counters, &["Kernel_Name", "Counter_Value"]),
            (Table::Kernels, &["Kernel_Name", "Agent_Id"]),
            (Table::Kernels, &["Kernel_Name", "Kind"]),
            (Table::Calls, &["Domain", "Function", "Thread_Id"]),
            (Table::Copies, &["Direction", "Source_Agent_Id"]),
            (Table::Agents, &["Node_Id", "Agent_Type"]),
            (Table::Allocations, &["Operation", "Allocation_Size", START]),
            (Table::Allocations, &["Operation", "Alloc_Flags", START]),
            (Table::Other, &["Kind", "Operation", START]),
        ];
        TELLING.iter().find(|(_, columns)| header.has_all(columns)).map(|(table, _)| *table)
    }
}

struct Reader {
    run: Run,
    process_of_thread: HashMap<i64, ProcessIndex>,
}

pub fn read(files: &[File], inputs: &Inputs) -> Result<Trace> {
    let paths: Vec<_> = files.iter().map(|file| &file.path).collect();
    let mut reader =
        Reader { run: Run::new(Trace::new(&paths)), process_of_thread: HashMap::default() };
    for File { path, format } in files {
        let &Format::Rocprofv3Csv(table) = format else { continue };
        let is_header = |header: &Header| Table::of(header) == Some(table);
        let file = match table {
            Table::Calls => {
                find_header(inputs.decode(path, Requoted::new(inputs.open(path)?))?, is_header)?
            }
            _ => open_csv(path, inputs, is_header)?,
        };
        let ranges_before = reader.run.trace.ranges.len();
        let (lacking, skipped) = match table {
            Table::Agents => (&devices::TABLE, reader.agents(file)?),
            Table::Calls => (&api_calls::TABLE, reader.calls(file)?),
            Table::Counters => (&counters::TABLE, reader.counters(file)?),
            Table::Kernels => (&kernels::TABLE, reader.kernels(file)?),
            Table::Copies => (&copies::TABLE, reader.copies(file)?),
            Table::Allocations => (&allocations::TABLE, reader.allocations(file)?),
            Table::PcSamples => {
                (&schema::pc_samples::TABLE, pc_samples::read(file, &mut reader.run.trace)?)
            }
            Table::Other => {
                reader.other(file, path)?;
                continue;
            }
        };
        let trace = &mut reader.run.trace;
        trace.lose(
            if trace.ranges.len() > ranges_before { &ranges::TABLE } else { lacking },
            path,
            skipped,
        );
    }
    Ok(reader.run.finish())
}

/// The columns of the files that list dispatches or copies.
struct Columns {
    work: [Option<usize>; 7],
    agent: Option<usize>,
    grid: [Option<usize>; 4],
    block: [Option<usize>; 4],
    resources: [Option<usize>; 4],
    dispatch_id: Option<usize>,
}

impl Columns {
    fn of(header: &Header) -> Self {
        let find = |name: &str| header.find(&[name]);
        let axes = |name| ["", "_X", "_Y", "_Z"].map(|axis| find(&format!("{name}{axis}")));
        Self {
            work: [
                "Process_Id",
                "Thread_Id",
                "Queue_Id",
                "Stream_Id",
                "Correlation_Id",
                START,
                END,
            ]
            .map(find),
            agent: find("Agent_Id"),
            grid: axes("Grid_Size"),
            block: axes("Workgroup_Size"),
            resources: [
                &["LDS_Block_Size", "Group_Segment_Size"][..],
                &["VGPR_Count", "Arch_VGPR_Count"],
                &["Accum_VGPR_Count"],
                &["Scratch_Size", "Private_Segment_Size"],
            ]
            .map(|names| header.find(names)),
            dispatch_id: find("Dispatch_Id"),
        }
    }

    fn shape(&self, row: &Row) -> Result<Shape> {
        let sizes = |columns| -> Result<_> {
            let [whole, x, y, z] = row.integers(columns)?;
            Ok(Shape::sizes([x, y, z]).or(Shape::sizes([whole, Some(1), Some(1)])))
        };
        let [shared_bytes, registers, matrix_registers, scratch_bytes] =
            row.integers(self.resources)?;
        let (global, block) = (sizes(self.grid)?, sizes(self.block)?);
        Ok(Shape {
            global,
            block,
            shared_bytes,
            registers,
            matrix_registers,
            scratch_bytes,
            ..Shape::default()
        })
    }
}

impl Reader {
    fn process(&mut self, pid: Option<i64>, tid: Option<i64>) -> ProcessIndex {
        let trace = &mut self.run.trace;
        if pid.is_some() {
            let process = trace.process(pid);
            self.process_of_thread.extend(tid.map(|tid| (tid, process)));
            return process;
        }
        let known = tid.and_then(|tid| self.process_of_thread.get(&tid)).copied();
        // rocprofv3 writes a set of files for each process.
        known.unwrap_or_else(|| if trace.processes.len() == 1 { 0 } else { trace.process(None) })
    }

    /// With its stream, and whether it has times.
    fn work(
        &mut self,
        columns: &Columns,
        row: &Row,
    ) -> Result<(Work, Option<i64>, Option<Word<Timing>>)> {
        let [pid, tid, queue, stream, correlation_id, start, end] = row.integers(columns.work)?;
        let (span, timing) = Span::if_timed(start, end)?;
        let work = Work {
            process: self.process(pid, tid),
            device: self.run.agents.node(&row.text(columns.agent)).unwrap_or(0),
            queue: queue.or(stream).unwrap_or(0),
            span,
            correlation_id,
            tid,
            graph: [0; 2],
        };
        Ok((work, stream, timing))
    }

    fn kernel(
        &mut self,
        columns: &Columns,
        name_column: usize,
        row: &Row,
    ) -> Result<(Kernel, Option<i64>)> {
        let (shape, dispatch_id) = (columns.shape(row)?, row.integer(columns.dispatch_id)?);
        let ((work, stream, timing), trace) = (self.work(columns, row)?, &mut self.run.trace);
        let (name, shape) =
            (trace.names.add(&row.kernel_name(name_column)?), trace.shapes.add(shape));
        Ok((Kernel { work, dispatch_id, name, mangled_name: None, shape, timing }, stream))
    }

    fn kernels(&mut self, file: CsvFile) -> Result<Skipped> {
        let (mut columns, name) = (Columns::of(&file.header), file.require(&["Kernel_Name"])?);
        file.require(&[START]).and(file.require(&[END]))?;
        // Before it had dispatch ids, a traced kernel could be told from a counted one only by this.
        if columns.dispatch_id.is_none() && !self.run.dispatches.is_empty() {
            let kernels = &self.run.trace.kernels;
            let agree =
                kernels.iter().all(|kernel| kernel.dispatch_id == kernel.work.correlation_id);
            if !agree {
                let problem = "it has no column Dispatch_Id, so its kernels cannot be joined to the counters beside it. Import the two apart";
                return Err(Error::file(&file.path, problem));
            }
            columns.dispatch_id = file.header.find(&["Correlation_Id"]);
        }
        file.read_rows(|row| {
            let (kernel, stream) = self.kernel(&columns, name, row)?;
            self.run.add_dispatch(kernel, stream).map(drop)
        })
    }

    fn counters(&mut self, file: CsvFile) -> Result<Skipped> {
        let (columns, kernel_name) = (Columns::of(&file.header), file.require(&["Kernel_Name"])?);
        let (counter, value) =
            (file.require(&["Counter_Name"])?, file.require(&["Counter_Value"])?);
        let (dispatch_id, mut seen) = (file.require(&["Dispatch_Id"])?, HashSet::default());
        file.read_rows(|row| {
            let (number, _) = (row.real(value)?, row.required_integer(dispatch_id)?);
            let (kernel, _) = self.kernel(&columns, kernel_name, row)?;
            let kernel = self.run.add_counted(kernel)?;
            let name = self.run.trace.names.add(row.name(counter).trim());
            if !seen.insert((kernel, name)) {
                return Err(row.damaged(counter, "has a value for this dispatch already"));
            }
            self.run.trace.add_counter(kernel, name, number);
            Ok(())
        })
    }

    fn copies(&mut self, file: CsvFile) -> Result<Skipped> {
        let (columns, direction) = (Columns::of(&file.header), file.require(&["Direction"])?);
        let times = [file.require(&[START])?, file.require(&[END])?];
        let agents =
            ["Source_Agent_Id", "Destination_Agent_Id"].map(|name| file.header.find(&[name]));
        let bytes = file.header.find(&["Bytes", "Size"]);
        file.read_rows(|row| {
            times.iter().try_for_each(|&time| row.required_integer(time).map(drop))?;
            let (bytes, (work, ..)) = (row.integer(bytes)?, self.work(&columns, row)?);
            let ends = agents.map(|agent| self.run.agents.node(&row.text(agent)));
            self.run.add_copy(&row.text(direction), ends, work, bytes);
            Ok(())
        })
    }

    fn calls(&mut self, file: CsvFile) -> Result<Skipped> {
        let [kind, function, tid, start, end] =
            file.require_all(["Domain", "Function", "Thread_Id", START, END])?;
        let ids = ["Process_Id", "Correlation_Id"].map(|name| file.header.find(&[name]));
        file.read_rows(|row| {
            let (kind, function) = (row.text(kind), row.name(function));
            let span = match row.required_integer(start)? {
                start if kind.starts_with(MARKER) && row.integer(end)?.is_none() => {
                    Span::open(start)
                }
                start => Span::new(start, row.required_integer(end)?)?,
            };
            let ([pid, correlation_id], tid) = (row.integers(ids)?, row.required_integer(tid)?);
            let process = self.process(pid, Some(tid));
            let event = HostEvent {
                process,
                tid,
                kind: &kind,
                function: &function,
                message: None,
                span,
                correlation_id,
            };
            self.run.add_host_event(event);
            Ok(())
        })
    }

    fn agents(&mut self, file: CsvFile) -> Result<Skipped> {
        let (node, kind) =
            (file.require(&["Logical_Node_Id", "Node_Id"])?, file.require(&["Agent_Type"])?);
        file.read_rows(|row| {
            let number = |key: &str| row.integer(row.column(key)).ok()?;
            let text = |key: &str| {
                Some(row.name(row.column(key)?).into_owned()).filter(|text| !text.is_empty())
            };
            let is_gpu = row.text(kind).trim().eq_ignore_ascii_case("GPU");
            self.run.agents.add(row.required_integer(node)?, is_gpu, number, text);
            Ok(())
        })
    }

    fn allocations(&mut self, file: CsvFile) -> Result<Skipped> {
        let [operation, start, end] = file.require_all(["Operation", START, END])?;
        let find = |name| file.header.find(&[name]);
        let numbers = ["Process_Id", "Thread_Id", "Correlation_Id", "Allocation_Size"].map(find);
        let [agent, address] = ["Agent_Id", "Address"].map(find);
        file.read_rows(|row| {
            let [pid, tid, correlation_id, bytes] = row.integers(numbers)?;
            let span = Span::new(row.required_integer(start)?, row.required_integer(end)?)?;
            let operation = row.text(operation).trim().to_ascii_lowercase();
            let operation = operation
                .replace("rocprofiler_", "")
                .replace("memory_allocation_", "")
                .replace("scratch_memory_", "scratch_");
            let address = match row.text(address).trim().to_ascii_lowercase().strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16)
                    .map(|address| Some(address.cast_signed()))
                    .map_err(|_| Error::record("its address is no hexadecimal number"))?,
                None => row.integer(address)?,
            };
            let allocation = Allocation {
                process: self.process(pid, tid),
                device: self.run.agents.node(&row.text(agent)),
                tid,
                correlation_id,
                address,
                // It gives a free's size as 0.
                bytes: bytes.filter(|&bytes| bytes > 0 || !operation.contains("free")),
                operation: Word::named(&operation),
                span,
                ..Allocation::default()
            };
            self.run.trace.allocations.push(allocation);
            Ok(())
        })
    }

    fn other(&mut self, file: CsvFile, path: &Path) -> Result<()> {
        let mut rows = 0;
        file.read_rows(|_| {
            rows += 1;
            Ok(())
        })?;
        let name = path.file_name().unwrap_or_default();
        self.run.trace.leave_out(&format!("rows of {}", name.display()), rows);
        Ok(())
    }
}
