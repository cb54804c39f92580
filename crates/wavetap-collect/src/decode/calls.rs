//! API calls: their rows, and the launches among them.

use wavetap_store::schema::api_calls;
use wavetap_wire::Table;
use wavetap_wire::record::{Call, Domain, Effect, Issued, UNKNOWN};

use super::arguments::{self, Request, Target};
use super::definitions::Function;
use super::launches::{Launch, Launches};
use super::ranges::Thread;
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
}

impl Calls {
    pub fn new(process: i64) -> Self {
        Self { process, json: String::new(), fault: None }
    }

    /// `thread` is the one whose ring held the call. `None` means that the record made no sense.
    #[inline(always)]
    pub fn read(
        &mut self,
        (call, tail, function): (Call, &[u8], &Function),
        thread: &mut Thread,
        (launches, work): (&mut Launches, &mut WorkQueue),
        clock: &HostClock,
        rows: &mut Rows,
    ) -> Option<()> {
        let start_ns = clock.ns(call.start);
        let end_ns = clock.ns(call.end).max(start_ns);
        let status = (call.status != UNKNOWN).then_some(i64::from(call.status as i32));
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
            // A call in its own thread's ring is in order with that thread's ranges.
            if call.tid == thread.tid && !is_cuda {
                thread.note_call(start_ns);
            }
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
        if function.shown && is_captured {
            rows.api_calls.push(api_calls::Row {
                process: self.process,
                tid: call.tid.into(),
                domain: function.domain.into(),
                name: &function.name,
                correlation_id: Some(call.correlation as i64),
                start_ns,
                end_ns,
                status,
                arguments: has_arguments.then_some(&self.json),
                python_stack_id: None,
            });
        }
        Some(())
    }
}
