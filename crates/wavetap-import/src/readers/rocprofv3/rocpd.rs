//! rocpd, rocprofv3's SQLite database. Written from its published schema, version 3, and from the
//! source that fills it: no real file has been tried.
//!
//! Each traced process has a set of tables, whose names end in its own suffix.

use foldhash::HashMap;
use wavetap_store::schema::{self, api_calls, copies, counters, kernels, ranges};

use super::{HostEvent, Run};
use crate::database::{Database, Value};
use crate::trace::{Kernel, Name, ProcessIndex, Shape, Span, Trace, Work};
use crate::{Error, Result};

const DISPATCHES: &str = "rocpd_kernel_dispatch";
const SCHEMA: &str = "3";

struct Event {
    category: Option<i64>,
    /// rocprofv3 keeps its own correlation id in `stack_id`, and the program's in `correlation_id`.
    correlation_id: Option<i64>,
    message: Option<String>,
}

struct Reader<'a> {
    database: &'a Database,
    suffix: &'a str,
    run: Run,
    ids: Ids,
}

/// What the ids in other tables stand for.
#[derive(Default)]
struct Ids {
    strings: HashMap<i64, String>,
    processes: HashMap<i64, ProcessIndex>,
    threads: HashMap<i64, i64>,
    events: HashMap<i64, Event>,
}

pub fn suffixes(database: &Database) -> impl Iterator<Item = &str> {
    database.tables().filter_map(|table| table.strip_prefix(DISPATCHES))
}

pub fn read(database: &Database) -> Result<Vec<Trace>> {
    let read_process = |suffix| {
        let mut reader = Reader {
            database,
            suffix,
            run: Run::new(Trace::new(&[&database.path])),
            ids: Ids::default(),
        };
        reader.check_schema()?;
        reader.descriptions()?;
        reader.host_events()?;
        let kernels = reader.kernels()?;
        reader.counters(&kernels)?;
        reader.copies()?;
        let allocations = database.count(&format!("rocpd_memory_allocate{suffix}"))?;
        reader.run.trace.leave_out("allocations", allocations);
        Ok(reader.run.finish())
    };
    suffixes(database).map(read_process).collect()
}

fn look_up<'a, T>(map: &'a HashMap<i64, T>, id: Value, what: &str) -> Result<&'a T> {
    map.get(&id.required(what)?)
        .ok_or_else(|| Error::record(format!("its {what} is not in the file")))
}

impl Ids {
    fn work(&self, [process, thread, start, end, event]: [Value; 5]) -> Result<Work> {
        Ok(Work {
            process: *look_up(&self.processes, process, "process")?,
            span: Span::new(start.required("start")?, end.required("end")?)?,
            correlation_id: look_up(&self.events, event, "event")
                .ok()
                .and_then(|event| event.correlation_id),
            tid: look_up(&self.threads, thread, "thread").ok().copied(),
            ..Work::default()
        })
    }

    fn host_event<'a>(
        &'a self,
        work: Work,
        event: Value,
        function: &'a str,
    ) -> Result<HostEvent<'a>> {
        let event = look_up(&self.events, event, "event")?;
        Ok(HostEvent {
            process: work.process,
            tid: work.tid.ok_or_else(|| Error::record("its thread is not in the file"))?,
            kind: event
                .category
                .and_then(|id| self.strings.get(&id))
                .map_or("other", String::as_str),
            function,
            message: event.message.as_deref(),
            span: work.span,
            correlation_id: work.correlation_id,
        })
    }
}

impl Reader<'_> {
    /// Damaged rows count as losses of `lacking`. With none, they show in the rows that need them.
    fn rows<const N: usize>(
        &mut self,
        table: &str,
        lacking: Option<&'static schema::Table>,
        columns: [&str; N],
        mut read: impl FnMut(&mut Run, &mut Ids, [Value; N]) -> Result<()>,
    ) -> Result<()> {
        let table = format!("rocpd_{table}{}", self.suffix);
        let skipped =
            self.database.rows(&table, columns, |row| read(&mut self.run, &mut self.ids, row))?;
        if let Some(lacking) = lacking {
            self.run.trace.lose(lacking, &self.database.path, skipped);
        }
        Ok(())
    }

    fn check_schema(&mut self) -> Result<()> {
        self.rows("metadata", None, ["tag", "value"], |run, _, [tag, value]| {
            let version = value.string().filter(|_| tag.text().as_deref() == Some("schema_version"));
            let other = version.filter(|version| version.split('.').next() != Some(SCHEMA));
            let warning = |version| format!("it has rocpd's schema {version}, and was read as schema {SCHEMA}. Compare it with rocprofv3's CSV.");
            run.trace.warnings.extend(other.map(warning));
            Ok(())
        })
    }

    fn descriptions(&mut self) -> Result<()> {
        self.rows("string", None, ["id", "string"], |_, ids, [id, text]| {
            ids.strings.insert(id.required("id")?, text.string().unwrap_or_default());
            Ok(())
        })?;
        self.rows("info_node", None, ["hostname"], |run, _, [host]| {
            run.trace.host = host.string();
            Ok(())
        })?;
        self.rows(
            "info_process",
            None,
            ["id", "pid", "ppid", "start", "end", "command"],
            |run, ids, row| {
                let [id, pid, parent, start, end, command] = row;
                let index = run.trace.process(pid.integer());
                let process = &mut run.trace.processes[index as usize];
                [process.start_ns, process.end_ns] =
                    [start, end].map(|time| time.integer().filter(|&time| time > 0));
                (process.parent_pid, process.command) = (parent.integer(), command.string());
                ids.processes.insert(id.required("id")?, index);
                Ok(())
            },
        )?;
        self.rows(
            "info_thread",
            None,
            ["id", "tid", "pid", "name"],
            |run, ids, [id, tid, process, name]| {
                let tid = tid.required("tid")?;
                ids.threads.insert(id.required("id")?, tid);
                if let Some(name) = name.string() {
                    let name = run.trace.names.add(&name);
                    run.trace
                        .threads
                        .insert((*look_up(&ids.processes, process, "process")?, tid), name);
                }
                Ok(())
            },
        )?;
        self.rows(
            "info_agent",
            None,
            ["id", "type", "name", "product_name", "extdata"],
            |run, _, row| {
                let [id, kind, name, product, properties] = row;
                let is_gpu = kind.text().as_deref() == Some("GPU");
                let device = run.agents.add_json(id.required("id")?, is_gpu, properties.json());
                device.name = product.string().or(name.string());
                device.architecture = name.string().filter(|_| is_gpu);
                Ok(())
            },
        )?;
        self.rows(
            "event",
            None,
            ["id", "category_id", "stack_id", "extdata"],
            |_, ids, [id, category, stack, extra]| {
                let message = extra.json().get("message").string();
                let event = Event {
                    category: category.integer(),
                    correlation_id: stack.integer(),
                    message,
                };
                ids.events.insert(id.required("id")?, event);
                Ok(())
            },
        )
    }

    fn host_events(&mut self) -> Result<()> {
        let columns = ["pid", "tid", "start", "end", "event_id", "name_id"];
        self.rows("region", Some(&api_calls::TABLE), columns, |run, ids, [work @ .., name]| {
            let function = look_up(&ids.strings, name, "name")?;
            run.add_host_event(ids.host_event(ids.work(work)?, work[4], function)?);
            Ok(())
        })?;
        let mut tracks = HashMap::default();
        self.rows("track", None, ["id", "pid", "tid"], |_, ids, [id, process, thread]| {
            let owner = (
                *look_up(&ids.processes, process, "process")?,
                *look_up(&ids.threads, thread, "thread")?,
            );
            tracks.insert(id.required("id")?, owner);
            Ok(())
        })?;
        // Whatever has no length is stored as a sample, without its function.
        self.rows(
            "sample",
            Some(&ranges::TABLE),
            ["track_id", "timestamp", "event_id"],
            |run, ids, [track, time, event]| {
                if !look_up(&ids.events, event, "event").is_ok_and(|event| event.message.is_some())
                {
                    run.trace.leave_out("samples", 1);
                    return Ok(());
                }
                let (&(process, tid), time) =
                    (look_up(&tracks, track, "track")?, time.required("timestamp")?);
                let work = Work {
                    process,
                    tid: Some(tid),
                    span: Span::new(time, time)?,
                    ..Work::default()
                };
                run.add_host_event(ids.host_event(work, event, "roctxMarkA")?);
                Ok(())
            },
        )
    }

    /// Returns each kernel's position, by its event.
    fn kernels(&mut self) -> Result<HashMap<i64, u32>> {
        let (mut symbols, mut positions) = (HashMap::default(), HashMap::default());
        let columns = ["id", "display_name", "kernel_name", "arch_vgpr_count", "accum_vgpr_count"];
        self.rows(
            "info_kernel_symbol",
            None,
            columns,
            |run, _, [id, shown, mangled, vector, matrix]| {
                let names =
                    [shown.string().or(mangled.string()), mangled.string().or(shown.string())];
                let names = names.map(|name| run.trace.names.add(&name.unwrap_or_default()));
                symbols.insert(id.required("id")?, (names, vector.integer(), matrix.integer()));
                Ok(())
            },
        )?;
        let columns = [
            "pid",
            "tid",
            "start",
            "end",
            "event_id",
            "agent_id",
            "queue_id",
            "stream_id",
            "graph_exec_id",
            "graph_node_id",
            "kernel_id",
            "dispatch_id",
            "group_segment_size",
            "private_segment_size",
            "workgroup_size_x",
            "workgroup_size_y",
            "workgroup_size_z",
            "grid_size_x",
            "grid_size_y",
            "grid_size_z",
        ];
        self.rows("kernel_dispatch", Some(&kernels::TABLE), columns, |run, ids, row| {
            let [
                process,
                thread,
                start,
                end,
                event,
                agent,
                queue,
                stream,
                graph,
                node,
                symbol,
                numbers @ ..,
            ] = row;
            let [dispatch_id, shared_bytes, scratch_bytes, block_x, block_y, block_z, global @ ..] =
                numbers.map(Value::integer);
            let &([name, mangled_name], registers, matrix_registers) =
                look_up(&symbols, symbol, "kernel")?;
            let work = Work {
                device: agent.required("agent")?,
                queue: queue.integer().unwrap_or(0),
                graph: [graph, node].map(|id| id.integer().unwrap_or(0)),
                ..ids.work([process, thread, start, end, event])?
            };
            let (block, global) = (Shape::sizes([block_x, block_y, block_z]), Shape::sizes(global));
            let shape = Shape {
                block,
                global,
                registers,
                matrix_registers,
                shared_bytes,
                scratch_bytes,
                ..Shape::default()
            };
            let (shape, mangled_name) = (run.trace.shapes.add(shape), Some(mangled_name));
            let (_, timing) = Span::if_timed(start.integer(), end.integer())?;
            let position = run.add_dispatch(
                Kernel { work, dispatch_id, name, mangled_name, shape, timing },
                stream.integer(),
            )?;
            positions.extend(event.integer().map(|event| (event, position)));
            Ok(())
        })?;
        Ok(positions)
    }

    fn counters(&mut self, kernels: &HashMap<i64, u32>) -> Result<()> {
        let mut names = HashMap::default();
        self.rows("info_pmc", None, ["id", "name"], |run, _, [id, name]| {
            names.insert(
                id.required("id")?,
                run.trace.names.add(&name.string().unwrap_or_default()),
            );
            Ok(())
        })?;
        let mut sums = std::collections::BTreeMap::<(u32, Name), Option<f64>>::new();
        self.rows(
            "pmc_event",
            Some(&counters::TABLE),
            ["event_id", "pmc_id", "value", "sample_id"],
            |run, _, row| {
                let [event, counter, value, sample] = row;
                match look_up(kernels, event, "kernel").ok().filter(|_| sample.integer().is_none())
                {
                    Some(&kernel) => {
                        let sum = sums
                            .entry((kernel, *look_up(&names, counter, "counter")?))
                            .or_insert(Some(0.0));
                        *sum = sum.zip(value.real()).map(|(sum, value)| sum + value);
                    }
                    None => run.trace.leave_out("counter values that belong to no kernel", 1),
                }
                Ok(())
            },
        )?;
        sums.into_iter()
            .for_each(|((kernel, name), sum)| self.run.trace.add_counter(kernel, name, sum));
        Ok(())
    }

    fn copies(&mut self) -> Result<()> {
        let columns = [
            "pid",
            "tid",
            "start",
            "end",
            "event_id",
            "name_id",
            "src_agent_id",
            "dst_agent_id",
            "size",
            "stream_id",
        ];
        self.rows(
            "memory_copy",
            Some(&copies::TABLE),
            columns,
            |run, ids, [work @ .., name, from, to, size, stream]| {
                let work = Work { queue: stream.integer().unwrap_or(0), ..ids.work(work)? };
                run.add_copy(
                    look_up(&ids.strings, name, "name")?,
                    [from, to].map(Value::integer),
                    work,
                    size.integer(),
                );
                Ok(())
            },
        )
    }
}
