//! Turns a trace into a recording's rows.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use wavetap_base::{names, units, words};
use wavetap_store::schema::{
    allocations, api_calls, collectives, copies, devices, kernels, losses, operators, processes,
    ranges, threads,
};

use super::origins::{Depths, Origin, Origins, range_id};
use super::python::PythonStacks;
use super::{Device, Kernel, Launch, Launches, ProcessIndex, RangeKind, Span, Trace, Work};
use crate::{Error, Result, Sink, survey};

/// What the trace's own numbers and times become in the recording.
pub(super) struct Placing {
    processes: Vec<i64>,
    devices: BTreeMap<i64, i64>,
    clock_shift: i64,
}

impl Placing {
    pub fn process(&self, process: ProcessIndex) -> i64 {
        self.processes[process as usize]
    }

    pub fn device(&self, number: Option<i64>) -> Option<i64> {
        self.devices.get(&number?).copied()
    }

    pub fn time(&self, ns: i64) -> i64 {
        ns.saturating_add(self.clock_shift)
    }
}

impl Trace {
    pub fn work(&self) -> impl Iterator<Item = Work> {
        let kernels = self.kernels.iter().map(|kernel| kernel.work);
        kernels.chain(self.copies.iter().map(|copy| copy.work))
    }

    /// For a message.
    pub fn label(&self) -> String {
        survey::list(&self.paths)
    }

    /// Writes all but the counters, and returns the ids of the processes. Every kernel then has its
    /// `dispatch_id`.
    pub fn write(&mut self, sink: &mut Sink) -> Result<Vec<i64>> {
        self.calls.sort();
        self.ranges.sort();
        self.operators.sort();
        self.copies.sort();
        for &(kernel, stream) in &self.streams {
            self.kernels.update(kernel as usize, |kernel| kernel.work.queue = stream);
        }
        self.complete_kernels();
        self.audit();
        self.lay_end_to_end();
        if let repeats @ 1.. = self.forget_repeated_ids() {
            self.warnings.push(format!(
                "{repeats} kernels have the dispatch id of an earlier one, and were given new ids."
            ));
        }
        let has_host_events =
            !(self.calls.is_empty() && self.ranges.is_empty() && self.allocations.is_empty());
        if !has_host_events && self.pc_samples.is_empty() && self.work().next().is_none() {
            self.refuse_if_all_damaged()?;
            self.warnings.push("it has no kernel, copy, call or range.".into());
        }
        let has_clock = has_host_events
            || !self.copies.is_empty()
            || self.kernels.iter().any(|kernel| kernel.has_start());
        let placing = Placing {
            processes: self.write_processes(sink)?,
            devices: self.write_devices(sink)?,
            clock_shift: if has_clock {
                sink.clock_shift(self.unix_offset_ns, self.host.as_deref())
            } else {
                0
            },
        };
        let python = PythonStacks::write(self, &placing, sink)?;
        self.write_host_rows(&placing, &python, sink)?;
        let origins = Origins::of(self, &placing.processes, sink)?;
        self.write_allocations(&placing, &origins, &python, sink)?;
        self.write_collectives(&placing, sink)?;
        self.write_kernels(&placing, &origins, &python, sink)?;
        self.write_copies(&placing, &origins, &python, sink)?;
        self.pc_samples.write(&self.names, &placing, sink)?;

        let has_ranges = self.ranges.iter().any(|range| range.kind != RangeKind::Mark);
        if has_ranges && !self.kernels.is_empty() && !origins.has_launches {
            self.warnings.push("no kernel's launch was traced, so kernels belong to no range. Trace the runtime's calls too.".into());
        }
        self.report(placing.processes[0], sink)?;
        Ok(placing.processes)
    }

    /// Writes what is wrong with the files, as losses of `process`.
    pub fn report(&self, process: i64, sink: &mut Sink) -> Result<()> {
        for (table, path, skipped) in &self.damaged {
            sink.lose(process, table, path, skipped)?;
        }
        for path in &self.paths {
            let tables =
                self.damaged.iter().filter(|(_, own, _)| own == path).map(|(table, ..)| *table);
            sink.lose_if_cut_short(process, tables, path)?;
        }
        if let Some(reason) = self.untraced_kernels {
            sink.push(losses::Row {
                process,
                kind: kernels::TABLE.id.into(),
                count: None,
                reason,
            })?;
        }
        for note in &self.notes {
            sink.inform(&format!("{}: {note}", self.label()))?;
        }
        for warning in &self.warnings {
            sink.warn(&format!("{}: {warning}", self.label()))?;
        }
        if self.left_out.is_empty() {
            return Ok(());
        }
        let kinds: Vec<_> = self
            .left_out
            .iter()
            .map(|(kind, &count)| format!("{} {kind}", units::count(count)))
            .collect();
        sink.inform(&format!(
            "{}: skipped {}, which wavetap does not import.",
            self.label(),
            words::listed(kinds)
        ))
    }

    fn refuse_if_all_damaged(&self) -> Result<()> {
        let Some((_, path, skipped)) = self.damaged.iter().find(|(.., skipped)| skipped.count > 0)
        else {
            return Ok(());
        };
        Err(Error::file(
            path,
            format!(
                "no record can be read; {}. Give the file as the profiler wrote it",
                skipped.first
            ),
        ))
    }

    /// For the kernels that have no start. They follow the others, in the file's order.
    fn lay_end_to_end(&mut self) {
        if self.kernels.patterns().iter().all(Kernel::has_start) {
            return;
        }
        let timed = self.kernels.iter().filter(|kernel| kernel.has_start());
        let mut now = timed.map(|kernel| kernel.work.span.end).max().unwrap_or(0);
        self.kernels.update_all(|kernel| {
            if !kernel.has_start() {
                let span = &mut kernel.work.span;
                *span = Span { start: now, end: now.saturating_add(span.end - span.start) };
                now = span.end;
            }
        });
    }

    fn launch(launches: &Launches, work: &Work) -> Option<Launch> {
        launches.get(&(work.process, work.correlation_id?)).copied()
    }

    /// Adds what only their calls say, and demangles their names.
    pub fn complete_kernels(&mut self) {
        let mut demangled = HashMap::default();
        self.kernels.update_all(|Kernel { work, name, mangled_name, shape, .. }| {
            if let Some(launch) = Self::launch(&self.launches, work) {
                *shape = self.shapes.add(self.shapes[launch.shape].or(self.shapes[*shape]));
            }
            if !self.names[*name].starts_with("_Z") {
                return;
            }
            let given = *name;
            *name = *demangled.entry(given).or_insert_with(|| self.names.derive(given, demangle));
            if *self.mangled_of.entry(*name).or_insert(given) != given {
                mangled_name.get_or_insert(given);
            }
        });
    }

    fn write_allocations(
        &self,
        placing: &Placing,
        origins: &Origins,
        python: &PythonStacks,
        sink: &mut Sink,
    ) -> Result<()> {
        self.allocations.iter().enumerate().try_for_each(|(position, allocation)| {
            let start = allocation.span.start;
            sink.push(allocations::Row {
                process: placing.process(allocation.process),
                device: placing.device(allocation.device),
                tid: allocation.tid,
                correlation_id: allocation.correlation_id,
                operation: allocation.operation,
                address: allocation.address,
                bytes: allocation.bytes,
                start_ns: placing.time(start),
                end_ns: placing.time(allocation.span.end),
                allocator: allocation.allocator.map(Into::into),
                stack_id: origins.allocation_stack(position),
                python_stack_id: python.at(allocation.process, allocation.tid, Some(start)),
                allocated_bytes: allocation.allocated_bytes,
                reserved_bytes: allocation.reserved_bytes,
            })
        })
    }

    fn write_collectives(&self, placing: &Placing, sink: &mut Sink) -> Result<()> {
        self.collectives.iter().try_for_each(|call| {
            sink.push(collectives::Row {
                process: placing.process(call.process),
                tid: call.tid,
                correlation_id: call.correlation_id,
                start_ns: placing.time(call.span.start),
                end_ns: placing.time(call.span.end),
                operation: call.operation,
                bytes: call.bytes,
                element_type: call.element_type.map(|name| &self.names[name]),
                group_id: call.group_id.map(|name| &self.names[name]),
                group_size: call.group_size,
                rank_in_group: call.rank_in_group,
                peer: call.peer,
            })
        })
    }

    fn write_processes(&mut self, sink: &mut Sink) -> Result<Vec<i64>> {
        if self.processes.is_empty() {
            self.process(None);
        }
        let has_rank = self.processes.iter().any(|process| process.rank.is_some());
        let world_size = self.world_size.filter(|_| has_rank).and_then(|size| size.try_into().ok());
        sink.world_size = sink.world_size.max(world_size);
        let ids = self.processes.iter().map(|process| {
            sink.add_process(processes::Row {
                pid: process.pid,
                parent_pid: process.parent_pid,
                host: self.host.as_deref(),
                rank: process.rank,
                command: process.command.as_deref().map(wavetap_base::secrets::masked).as_deref(),
                start_ns: process.start_ns,
                end_ns: process.end_ns,
                ..Default::default()
            })
        });
        ids.collect()
    }

    fn write_devices(&self, sink: &mut Sink) -> Result<BTreeMap<i64, i64>> {
        let (mut used, undescribed) = (BTreeSet::new(), Device::default());
        used.extend(self.work().map(|work| work.device));
        // Where the agents are described, only GPUs are among the devices.
        let is_gpu = |device: &i64| self.devices.contains_key(device);
        used.extend(
            self.allocations.iter().filter_map(|allocation| allocation.device).filter(is_gpu),
        );
        let ids = used.into_iter().map(|number| {
            let device = self.devices.get(&number).unwrap_or(&undescribed);
            let row = devices::Row {
                device: 0,
                host: self.host.as_deref(),
                name: device.name.as_deref(),
                uuid: device.uuid.as_deref(),
                api: device.api,
                architecture: device.architecture.as_deref(),
                compute_units: device.compute_units,
                clock_hz: device.clock_hz,
                memory_bytes: device.memory_bytes,
                memory_bytes_per_second: device.memory_bytes_per_second,
                wave_size: device.wave_size,
                max_block_threads: device.max_block_threads,
                shared_bytes_per_block: device.shared_bytes_per_block,
            };
            let constants = device.constants.iter().map(|(name, value)| (&**name, *value));
            let constants: Vec<_> = constants.chain([("index_in_file", number as f64)]).collect();
            let identity = sink.device_identity(device.uuid.as_deref(), number);
            Ok((number, sink.add_device(&identity, row, &constants)?))
        });
        ids.collect()
    }

    fn write_host_rows(
        &self,
        placing: &Placing,
        python: &PythonStacks,
        sink: &mut Sink,
    ) -> Result<()> {
        for (&(process, tid), &name) in &self.threads {
            let process = placing.process(process);
            sink.push(threads::Row { process, tid, name: &self.names[name] })?;
        }
        for call in self.calls.iter() {
            sink.push(api_calls::Row {
                process: placing.process(call.process),
                tid: call.tid,
                domain: call.domain,
                name: &self.names[call.name],
                correlation_id: call.correlation_id,
                start_ns: placing.time(call.span.start),
                end_ns: placing.time(call.span.end),
                status: call.status.map(i64::from),
                arguments: None,
                python_stack_id: python.at(call.process, Some(call.tid), Some(call.span.start)),
            })?;
        }
        let mut depths = Depths::default();
        let mut details = self.operators.iter().peekable();
        for (position, range) in self.ranges.iter().enumerate() {
            let own = (range.tid, range.name, range.span);
            if let Some(operator) = details.next_if(|next| (next.tid, next.name, next.span) == own)
            {
                let [shapes, types, scalars] =
                    operator.inputs.map(|text| text.map(|text| &self.names[text]));
                sink.push(operators::Row {
                    process: placing.process(range.process),
                    range_id: range_id(position),
                    sequence: operator.sequence,
                    shapes,
                    types,
                    scalars,
                })?;
            }
            sink.push(ranges::Row {
                process: placing.process(range.process),
                tid: range.tid,
                name: &self.names[range.name],
                depth: depths.of(&range),
                start_ns: placing.time(range.span.start),
                end_ns: (range.span.end < i64::MAX).then(|| placing.time(range.span.end)),
                range_id: range_id(position),
                kind: range.kind.into(),
                domain: range.domain.map(|domain| &self.names[domain]),
            })?;
        }
        Ok(())
    }

    fn write_kernels(
        &mut self,
        placing: &Placing,
        origins: &Origins,
        python: &PythonStacks,
        sink: &mut Sink,
    ) -> Result<()> {
        let mut order: Vec<_> = (0..self.kernels.len() as u32).collect();
        order.sort_by_key(|&position| self.kernels.span(position as usize).start);
        let mut last_ids = vec![0; self.processes.len()];
        for Kernel { work, dispatch_id, .. } in self.kernels.iter() {
            let last_id = &mut last_ids[work.process as usize];
            *last_id = dispatch_id.unwrap_or(0).max(*last_id);
        }
        for position in order {
            let (dispatch_id, kernel) = self.kernels.update(position as usize, |kernel| {
                let last_id = &mut last_ids[kernel.work.process as usize];
                let next_id = || {
                    *last_id = last_id.wrapping_add(1);
                    *last_id
                };
                (*kernel.dispatch_id.get_or_insert_with(next_id), *kernel)
            });
            let (work, shape) = (kernel.work, self.shapes[kernel.shape]);
            let axes = |sizes: Option<[i64; 3]>| sizes.map_or([None; 3], |sizes| sizes.map(Some));
            let ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]) =
                (axes(shape.grid), axes(shape.block));
            let [global_x, global_y, global_z] = axes(shape.global);
            let Origin { tid, range_id, stack_id, launched } = origins.origin(&self.calls, &work);
            let [graph, graph_node] = work.graph.map(|id| (id != 0).then_some(id));
            sink.push(kernels::Row {
                dispatch_id,
                process: placing.process(work.process),
                device: placing.devices[&work.device],
                queue: work.queue,
                correlation_id: work.correlation_id,
                name: &self.names[kernel.name],
                mangled_name: &self.names[kernel
                    .mangled_name
                    .or_else(|| self.mangled_of.get(&kernel.name).copied())
                    .unwrap_or(kernel.name)],
                start_ns: placing.time(work.span.start),
                end_ns: placing.time(work.span.end),
                registers: shape.registers,
                shared_bytes: shape.shared_bytes,
                dynamic_shared_bytes: shape.dynamic_shared_bytes,
                timing: kernel.timing,
                weight: None,
                python_stack_id: python.at(work.process, tid, launched),
                grid_x,
                grid_y,
                grid_z,
                block_x,
                block_y,
                block_z,
                global_x,
                global_y,
                global_z,
                graph,
                graph_node,
                tid,
                range_id,
                stack_id,
            })?;
        }
        Ok(())
    }

    fn write_copies(
        &self,
        placing: &Placing,
        origins: &Origins,
        python: &PythonStacks,
        sink: &mut Sink,
    ) -> Result<()> {
        for copy in self.copies.iter() {
            let work = &copy.work;
            let Origin { tid, range_id, stack_id, launched } = origins.origin(&self.calls, work);
            let [graph, graph_node] = work.graph.map(|id| (id != 0).then_some(id));
            sink.push(copies::Row {
                process: placing.process(work.process),
                device: placing.devices[&work.device],
                queue: work.queue,
                correlation_id: work.correlation_id,
                kind: copy.kind.into(),
                host_memory: copy.host_memory.map(Into::into),
                timing: None,
                weight: None,
                python_stack_id: python.at(work.process, tid, launched),
                bytes: copy.bytes.or_else(|| Self::launch(&self.launches, work)?.bytes),
                start_ns: placing.time(work.span.start),
                end_ns: placing.time(work.span.end),
                graph,
                graph_node,
                tid,
                range_id,
                stack_id,
            })?;
        }
        Ok(())
    }
}

/// AMD's tools name a kernel by its descriptor, which adds `.kd`.
fn demangle(name: &str) -> String {
    let symbol = name.strip_suffix(".kd").unwrap_or(name);
    Some(names::demangle(symbol)).filter(|text| text != symbol).map_or(name.into(), Into::into)
}
