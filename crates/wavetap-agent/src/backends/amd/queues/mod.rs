//! Sees each packet on its way to a GPU, through the queues that ROCr lets a tool intercept.

pub mod code_objects;
pub mod of_hip;
mod of_others;
pub mod signal;

use std::ffi::c_void;
use std::sync::Mutex;

use wavetap_vendor::find_object;
use wavetap_vendor::rocm::dispatch::{Packet, kind};
use wavetap_vendor::rocm::hip;
use wavetap_vendor::rocm::hsa::{COOPERATIVE_QUEUE, Gpu, QUEUE_ID_OFFSET};
use wavetap_wire::record::{Kernel, UNKNOWN, Work};

use self::signal::Signal;
use super::hsa::{call, entry, forward};
use super::inspection;
use crate::{guard, link};

const OPENCL_LIBRARY: &str = "libamdocl";
const FRAMES_SEARCHED: usize = 24;

type Write = unsafe extern "C" fn(*const Packet, u64);

/// Passes packets on to the GPU. If its queue is full, the runtime keeps only one write's packets in order.
pub struct Writer {
    write: Write,
    /// These go in one write.
    held: Vec<Packet>,
}

impl Writer {
    /// Ahead of those that are held.
    pub fn write(&self, packets: &[Packet]) {
        // SAFETY: a writer is had only within the handler that it was given to.
        unsafe { (self.write)(packets.as_ptr(), packets.len() as u64) }
    }

    pub fn holds_packets(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn take_held(&mut self) -> Vec<Packet> {
        std::mem::take(&mut self.held)
    }
}

/// It lasts as long as the process, since a packet may be in the handler as its queue is destroyed.
pub struct Queue {
    pub gpu: &'static Gpu,
    /// Of its `hsa_queue_t`.
    pub address: u64,
    id: u64,
    /// HIP times its own kernels.
    is_hips: bool,
    /// A barrier that an inspection gave up waiting for.
    pub stuck_barrier: Mutex<Option<Signal>>,
}

/// The agent's own function for an entry of the runtime's tables, if it has one.
pub fn replacement(function: usize) -> Option<usize> {
    let replacements = [
        (const { entry("hsa_queue_create") }, create_queue as *const ()),
        (const { entry("hsa_amd_profiling_set_profiler_enabled") }, keep_profiling as _),
        (const { entry("hsa_amd_profiling_get_dispatch_time") }, dispatch_time as _),
        (const { entry("hsa_queue_destroy") }, destroy_queue as _),
        (const { entry("hsa_shut_down") }, shut_down as _),
        (const { entry("hsa_executable_freeze") }, code_objects::freeze as _),
        (const { entry("hsa_executable_destroy") }, code_objects::destroy as _),
    ];
    replacements.iter().find(|(own, _)| *own == function).map(|(_, address)| address.addr())
}

pub fn forget_runtime() {
    of_others::forget_runtime();
    code_objects::forget_runtime();
    Signal::destroy_all();
}

/// Whether a library is among this call's callers. HIP makes queues outside its traced calls too.
fn is_called_from(library: &str) -> bool {
    let mut frames = [std::ptr::null_mut::<c_void>(); FRAMES_SEARCHED];
    // SAFETY: there is room for that many.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), FRAMES_SEARCHED as _) } as usize;
    let is_caller = |object: wavetap_vendor::LoadedObject| {
        (object.is_named(library)
            && frames[..count].iter().any(|frame| object.contains(frame.addr())))
        .then_some(())
    };
    find_object(is_caller).is_some()
}

#[allow(clippy::too_many_arguments)]
unsafe extern "C" fn create_queue(
    agent: usize,
    size: usize,
    sort: usize,
    on_error: usize,
    data: usize,
    scratch: usize,
    shared: usize,
    place: *mut u64,
) -> usize {
    let arguments = [agent, size, sort, on_error, data, scratch, shared, place.addr()];
    // The agent's OpenCL layer has that runtime's kernels already.
    let gpu = super::gpu(agent as u64).filter(|_| !is_called_from(OPENCL_LIBRARY));
    let is_hips = is_called_from(hip::LIBRARY);
    // SAFETY: the arguments are the caller's, and on success `place` holds a queue.
    unsafe {
        // A cooperative queue is the runtime's own, and is only lent.
        if let Some(gpu) = gpu.filter(|_| sort as u32 != COOPERATIVE_QUEUE)
            && forward(const { entry("hsa_amd_queue_intercept_create") }, arguments) as u32 == 0
        {
            let (address, stuck_barrier) = (*place, Mutex::default());
            let id = *((address as usize + QUEUE_ID_OFFSET) as *const u64);
            let queue: *const Queue =
                Box::leak(Box::new(Queue { gpu, address, id, is_hips, stuck_barrier }));
            _ = call!(hsa_amd_profiling_set_profiler_enabled(address, 1));
            _ = call!(hsa_amd_queue_intercept_register(
                address,
                handle_packets as *const (),
                queue
            ));
            return 0;
        }
        let status = forward(const { entry("hsa_queue_create") }, arguments);
        if status as u32 == 0 && gpu.is_some() && !is_hips {
            guard::guarded(|| {
                link::report_missing_kernels(
                    "an HSA queue could not be intercepted, which is always so for a cooperative queue",
                )
            });
        }
        status
    }
}

unsafe extern "C" fn destroy_queue(queue: usize) -> usize {
    guard::guarded(of_others::send_finished);
    // SAFETY: the queue is the caller's.
    unsafe { forward(const { entry("hsa_queue_destroy") }, [queue]) }
}

/// By the time that ROCr 7 unloads its tools, it no longer gives a kernel's times.
unsafe extern "C" fn shut_down() -> usize {
    guard::guarded(of_others::send_finished);
    // SAFETY: that function takes no arguments, and ignores this one.
    unsafe { forward(const { entry("hsa_shut_down") }, [0]) }
}

/// Whatever the program asks, since kernels would otherwise have no times.
unsafe extern "C" fn keep_profiling(queue: usize, _: usize) -> usize {
    // SAFETY: the queue is the caller's.
    unsafe { forward(const { entry("hsa_amd_profiling_set_profiler_enabled") }, [queue, 1]) }
}

unsafe extern "C" fn dispatch_time(agent: usize, signal: u64, times: *mut [u64; 2]) -> usize {
    let arguments = [agent, signal as usize, times.addr()];
    // SAFETY: the arguments are the caller's, and on success `times` has been filled.
    unsafe {
        let status = forward(const { entry("hsa_amd_profiling_get_dispatch_time") }, arguments);
        if status as u32 == 0 {
            guard::guarded(|| {
                *times = of_others::kernels_times(signal).unwrap_or(*times);
                of_hip::note_times(signal, *times);
            });
        }
        status
    }
}

unsafe extern "C" fn handle_packets(
    packets: *const Packet,
    count: u64,
    _: u64,
    queue: &'static Queue,
    write: Write,
) {
    let mut writer = Writer { write, held: Vec::new() };
    // SAFETY: the runtime passes that many.
    for packet in unsafe { std::slice::from_raw_parts(packets, count as usize) } {
        let replaced = guard::guarded(|| guard::keeping_errno(|| queue.see(packet, &mut writer)));
        writer.held.extend(replaced.flatten().as_deref().unwrap_or(std::slice::from_ref(packet)));
    }
    writer.write(&writer.held);
}

impl Queue {
    /// Gives what is to be written in place of the packet, if anything.
    fn see(&'static self, packet: &Packet, writer: &mut Writer) -> Option<Vec<Packet>> {
        if self.is_hips {
            of_hip::note_dispatch(packet.signal, self.describe(packet, writer));
            return None;
        }
        of_others::forget_times(packet.signal);
        link::get().filter(|link| !link.gate().is_idle())?;
        of_others::time(self, packet, self.describe(packet, writer)?)
    }

    /// All but the times of a packet's kernel, which is inspected first if it is chosen.
    fn describe(&self, packet: &Packet, writer: &mut Writer) -> Option<Kernel> {
        (packet.kind() == kind::DISPATCH).then_some(())?;
        let code = code_objects::kernel(packet.descriptor);
        let name = code.as_ref().map_or(&[][..], |code| &code.name);
        (!self.is_hips || !name.starts_with(hip::OWN_KERNELS)).then_some(())?;

        let inspection = inspection::inspect_if_chosen(self, packet, name, writer);
        let static_bytes = code.as_ref().map(|code| code.descriptor.static_shared_bytes);
        let architecture = &self.gpu.facts.architecture;
        Some(Kernel {
            global: packet.global.map(u64::from),
            block: packet.block.map(u32::from),
            registers: code
                .as_ref()
                .map_or(UNKNOWN, |code| code.descriptor.registers(architecture)),
            shared_bytes: static_bytes.map_or(UNKNOWN, u64::from),
            dynamic_shared_bytes: static_bytes
                .map_or(UNKNOWN, |own| packet.shared_bytes.saturating_sub(own).into()),
            inspection,
            ..Kernel::named(link::intern(name), Work::default())
        })
    }
}
