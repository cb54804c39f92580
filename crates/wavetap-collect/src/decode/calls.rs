//! API calls: their rows, and the launches among them.

use std::rc::Rc;

use wavetap_store::schema::api_calls;
use wavetap_wire::Table;
use wavetap_wire::record::{Call, Domain, Effect, Issued, UNKNOWN};

use super::Shared;
use super::arguments::{self, Request, Target};
use super::definitions::Function;
use super::launches::{Launch, Launches};
use super::python::PythonStacks;
use super::ranges::{Ranges, Thread};
use super::work::WorkQueue;
use crate::host_clock::HostClock;
use crate::output::Rows;

/// CUDA's errors that end a context, such as an illegal address or a failed assertion.
const CUDA_FAULTS: [i64; 10] = [700, 702, 710, 714, 715, 716, 717, 718, 719, 214];

pub struct Calls {
    process: i64,
    /// The current call's arguments.
    json: String,
    /// The first call that told of a fault on the device, and its status.
    pub fault: Option<(Box<str>, i64)>,
    /// Calls that came through another thread's ring, in this sweep and in the one before. Their own thread's
    /// ring, which has their Python stacks, may be read a sweep later.
    relayed: [Vec<(Call, Rc<Function>)>; 2],
}

fn row<'a>(
    process: i64,
    call: &Call,
    function: &'a Function,
    clock: &HostClock,
) -> api_calls::Row<'a> {
    let start_ns = clock.ns(call.start);
    api_calls::Row {
        process,
        tid: call.tid.into(),
        domain: function.domain.into(),
        name: &function.name,
        correlation_id: Some(call.correlation as i64),
        start_ns,
        end_ns: clock.ns(call.end).max(start_ns),
        status: (call.status != UNKNOWN).then_some(i64::from(call.status as i32)),
        arguments: None,
        python_stack_id: None,
    }
}

impl Calls {
    pub fn new(process: i64) -> Self {
        Self { process, json: String::new(), fault: None, relayed: Default::default() }
    }

    /// `thread` is the one whose ring held the call. `None` means that the record made no sense.
    #[inline(always)]
    pub fn read(
        &mut self,
        (call, tail, function): (Call, &[u8], &Rc<Function>),
        thread: &mut Thread,
        (launches, work): (&mut Launches, &mut WorkQueue),
        clock: &HostClock,
        (python, slice, rows): (&mut PythonStacks, u64, &mut Rows),
    ) -> Option<()> {
        let own_row @ api_calls::Row { start_ns, end_ns, status, .. } =
            row(self.process, &call, function, clock);
        let (effect, has_arguments) =
            (Effect::from_code(call.effect.into())?, !function.arguments.is_empty());
        let request = match function.domain {
            _ if has_arguments => Some(arguments::read(&function.arguments, tail, &mut self.json)?),
            Domain::OpenCl => {
                bytemuck::try_pod_read_unaligned::<Issued>(tail).ok().map(Request::from)
            }
            _ => None,
        };
        let is_cuda = !function.is_reported_in_order();
        if let Some(status) =
            status.filter(|status| *status != 0 && is_cuda && CUDA_FAULTS.contains(status))
        {
            self.fault.get_or_insert_with(|| (function.name.clone(), status));
        }
        if function.frees_handles {
            work.unfinished.forget_handles();
        }

        let succeeded = status.is_none_or(|status| status == 0);
        let is_launch = succeeded && matches!(effect, Effect::Kernel | Effect::Work);
        // CUPTI may be switched off during a launch that outlasts its window.
        let until_ns = if is_launch && is_cuda { end_ns } else { start_ns };
        let is_captured =
            thread.windows.admit(start_ns, until_ns, is_launch.then_some(call.correlation));
        if is_launch && !is_captured {
            launches.add_uncaptured(call.correlation);
            if let Some(Target::Known { name, .. }) = request.map(|request| request.target) {
                work.excuse(if name.is_some() { Table::Kernels } else { Table::Copies });
            }
        } else if effect != Effect::Nothing {
            let request = request.map(|request| {
                launches.share(Request {
                    direction: request.direction.or(function.direction),
                    ..request
                })
            });
            launches.add(Launch {
                correlation: call.correlation,
                tid: call.tid,
                start_ns,
                effect,
                succeeded,
                is_answered: function.is_answered,
                request,
            });
        }
        if !function.shown || !is_captured {
            return Some(());
        } else if python.target.is_some() && call.tid != thread.tid {
            self.relayed[0].push((call, function.clone()));
        } else {
            let python_stack_id = python.id_of_defined(thread.python_stack(start_ns), slice, rows);
            let arguments = has_arguments.then_some(&*self.json);
            rows.api_calls.push(api_calls::Row { arguments, python_stack_id, ..own_row });
        }
        Some(())
    }

    pub fn end_sweep(&mut self, ranges: &Ranges, python: &mut PythonStacks, shared: &mut Shared) {
        self.relayed.swap(0, 1);
        for (call, function) in self.relayed[0].drain(..) {
            let (row, output) =
                (row(self.process, &call, &function, &shared.clock), &mut shared.output);
            let python_stack_id = python.id_of_defined(
                ranges.python_stack(call.tid, row.start_ns),
                output.slice,
                &mut output.rows,
            );
            output.rows.api_calls.push(api_calls::Row { python_stack_id, ..row });
        }
    }
}
