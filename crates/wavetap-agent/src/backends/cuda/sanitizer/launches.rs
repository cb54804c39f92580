//! Lists every launch as a kernel with no times, since CUPTI is not there to do so.

use std::ffi::CStr;

use foldhash::{HashMap, HashSet};
use wavetap_vendor::cuda_driver::describe_device;
use wavetap_vendor::sanitizer::events::Launch;
use wavetap_wire::record::{Call, Domain, Effect, InspectionBegins, Kernel, Work};
use wavetap_wire::{Clock, Table};

use super::findings::Identity;
use crate::backends::cuda::unrolling;
use crate::kernel_names::KernelNames;
use crate::link::{self, IdSpace};
use crate::{markers, thread};

pub struct Launches {
    clock: Clock,
    ids: IdSpace,
    names: KernelNames,
    last: u64,
    queues: HashMap<usize, u64>,
    described: HashSet<i32>,
}

pub struct Begun {
    kernel: Kernel,
    function: u16,
}

impl Launches {
    pub fn new(clock: Clock) -> Self {
        let ids = IdSpace::next();
        // A call that is not shown ties each kernel to its thread and ranges.
        link::define_function(ids.small(0), Domain::CudaDriver, "launch", false);
        let (names, queues, described) = Default::default();
        Self { clock, ids, names, last: 0, queues, described }
    }

    pub fn begin(&mut self, launch: &Launch, name: &CStr) -> Begun {
        let (device, stamp) = (self.ids.small(launch.device as u32), self.clock.now());
        markers::call_begins(stamp);
        if self.described.insert(launch.device)
            && let Some(facts) = describe_device(launch.device)
        {
            link::define_device(self.ids, facts);
        }
        self.last += 1;
        let next_queue = self.queues.len() as u64 + 1;
        let (graph, graph_node) = unrolling::current_node().unwrap_or_default();
        let work = Work {
            graph,
            graph_node,
            start: stamp,
            end: stamp,
            correlation: self.ids.correlation(self.last),
            queue: self.ids.queue(*self.queues.entry(launch.stream).or_insert(next_queue)),
            device,
            is_untimed: 1,
            ..Work::default()
        };
        let kernel = Kernel {
            global: std::array::from_fn(|axis| {
                u64::from(launch.grid[axis]) * u64::from(launch.block[axis])
            }),
            block: launch.block,
            ..Kernel::named(self.names.id(name.to_bytes()), work)
        };
        Begun { kernel, function: self.ids.small(0) }
    }
}

impl Begun {
    pub fn identity(&self) -> Identity {
        Identity { correlation: self.kernel.work.correlation, name: self.kernel.name }
    }

    pub fn send(&self, is_chosen: bool) {
        let Work { start, end, correlation, .. } = self.kernel.work;
        thread::with(Some(Table::Kernels), |thread| {
            let (ring, effect) = (&mut thread.ring, Effect::Kernel as u16);
            let call = Call {
                start,
                end,
                correlation,
                status: 0,
                function: self.function,
                effect,
                tid: ring.tid,
            };
            if is_chosen {
                ring.send_patiently(&InspectionBegins { correlation }, &[]);
                ring.send_patiently(&call, &[]);
                ring.send_patiently(&self.kernel, &[]);
            } else {
                ring.send(None, &call, &[]);
                ring.send(Some(Table::Kernels), &self.kernel, &[]);
            }
        });
    }
}
