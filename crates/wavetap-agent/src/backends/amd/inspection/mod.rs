//! Memory analysis on AMD. Before a chosen kernel runs, a sample of its workgroups is interpreted on the host.
//! The kernel itself then runs as it always would.

mod device_memory;
mod findings;
mod repeats;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Mutex;
use std::time::Duration;

use wavetap_interpreter::ARCHITECTURES;
use wavetap_interpreter::sample::{Job, Sampled};
use wavetap_vendor::rocm::comgr::Disassembler;
use wavetap_vendor::rocm::dispatch::Packet;
use wavetap_wire::memory::Inspecting;

use self::device_memory::DeviceMemory;
use self::findings::Findings;
use super::queues::signal::Signal;
use super::queues::{Queue, Writer};
use crate::{choice, guard, link};

/// The earlier work may itself be waiting for something that the host does after this launch.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const STILL_BUSY: &str = "the work before the launch had not finished after 3 s, so the memory that the kernel \
                          would read was not ready";
const NOT_SEEN: &str = "wavetap did not see the launch at its HSA queue. That happens for cooperative launches, and when the program changes HSA_TOOLS_LIB";

/// One launch is interpreted at a time.
static TOOLS: Mutex<Tools> =
    Mutex::new(Tools { disassemblers: BTreeMap::new(), memory: DeviceMemory::new() });
static SPARE_SIGNALS: Mutex<Vec<Signal>> = Mutex::new(Vec::new());

struct Tools {
    /// By architecture.
    disassemblers: BTreeMap<&'static str, Disassembler>,
    memory: DeviceMemory,
}

fn settings() -> Option<&'static Inspecting> {
    link::existing()?.settings.memory.as_ref()
}

pub fn forget_runtime() {
    guard::lock(&TOOLS).memory = DeviceMemory::new();
    guard::lock(&SPARE_SIGNALS).clear();
}

/// Gives the number of the inspection, or 0.
pub fn inspect_if_chosen(queue: &Queue, packet: &Packet, name: &[u8], writer: &mut Writer) -> u32 {
    let is_chosen = |_: &_| choice::wants_launch_of_variant(name, packet.descriptor);
    let Some(settings) = settings().filter(is_chosen) else { return 0 };
    let mut findings = Findings::begin(&queue.gpu.facts.architecture, settings.logged_accesses);
    let sampled = guard::guarded(|| interpret(queue, packet, settings, writer, &mut findings));
    match sampled.unwrap_or_else(|| Err("wavetap's interpreter failed. Please report this".into()))
    {
        Ok(sampled) => findings.end(&sampled, packet.workgroups()),
        Err(reason) => findings.give_up(&reason),
    }
}

/// For a kernel that HIP reports, and that no queue saw. Gives the same as `inspect_if_chosen`.
pub fn excuse_if_chosen(name: &[u8]) -> u32 {
    if settings().is_none() || !choice::wants_launch(name) {
        return 0;
    }
    let gpu = guard::lock(&super::GPUS).and_then(|gpus| gpus.first());
    Findings::begin(gpu.map_or(&[], |gpu| &gpu.facts.architecture), 0).give_up(NOT_SEEN)
}

fn interpret(
    queue: &Queue,
    packet: &Packet,
    settings: &Inspecting,
    writer: &mut Writer,
    findings: &mut Findings,
) -> Result<Sampled, String> {
    let own = String::from_utf8_lossy(&queue.gpu.facts.architecture);
    let architecture = ARCHITECTURES.into_iter().find(|known| *known == own).ok_or_else(|| {
        format!(
            "the GPU is a {own}, and wavetap can follow the code only of {}",
            ARCHITECTURES.join(", ")
        )
    })?;
    wait_for_earlier_work(queue, writer).ok_or(STILL_BUSY)?;

    let Tools { disassemblers, memory } = &mut *guard::lock(&TOOLS);
    let disassembler = match disassemblers.entry(architecture) {
        Entry::Occupied(made) => made.into_mut(),
        Entry::Vacant(place) => {
            place.insert(Disassembler::new(architecture).map_err(|error| error.to_string())?)
        }
    };
    let visit = RefCell::new(memory.visit());
    let sampled = Job {
        packet: *packet,
        queue: queue.address,
        chosen: settings.blocks.clone(),
        disassembler,
        read_page: &mut |address, page| visit.borrow_mut().read_page(address, page),
        sink: &mut findings.sink(|address| visit.borrow_mut().touch(address)),
    }
    .run();
    visit.into_inner().allocations().for_each(|allocation| findings.add_allocation(allocation));
    Ok(sampled)
}

/// It includes the work of other streams that this one was told to wait for.
fn wait_for_earlier_work(queue: &Queue, writer: &mut Writer) -> Option<()> {
    // The first barrier empties the queue, so that the packets which are held have room.
    drain(queue, writer, |_| Vec::new())?;
    if writer.holds_packets() { drain(queue, writer, Writer::take_held) } else { Some(()) }
}

fn drain(queue: &Queue, writer: &mut Writer, first: fn(&mut Writer) -> Vec<Packet>) -> Option<()> {
    let mut stuck = guard::lock(&queue.stuck_barrier);
    stuck.is_none_or(Signal::has_fired).then_some(())?;
    let spare = stuck.take().or_else(|| guard::lock(&SPARE_SIGNALS).pop());
    let signal = spare.map(Signal::rearm).or_else(Signal::new)?;
    let packets = [first(writer), vec![Packet::barrier(signal.0)]].concat();
    writer.write(&packets);
    if !signal.wait(LONGEST_WAIT) {
        *stuck = Some(signal);
        return None;
    }
    guard::lock(&SPARE_SIGNALS).push(signal);
    Some(())
}
