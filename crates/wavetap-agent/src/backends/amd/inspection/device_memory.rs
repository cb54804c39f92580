//! Reads the memory that a kernel would, wherever it is, and never faults.
//!
//! A copy from an address that the GPU has not mapped would kill the program, so the GPU is asked only for
//! memory that the runtime vouches for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use wavetap_interpreter::PAGE_BYTES;
use wavetap_wire::record::TouchedAllocation;

use crate::backends::amd::gpu;
use crate::backends::amd::hsa::{call, pointer_info};
use crate::backends::amd::queues::code_objects;
use crate::backends::amd::queues::signal::Signal;

/// The copy engine may be busy with the program's own copies, or be waiting for them.
const LONGEST_COPY: Duration = Duration::from_secs(2);

type Page = [u8; PAGE_BYTES];

#[repr(align(4096))]
struct AlignedPage(Page);

/// Pinned memory for the GPU to copy into. It is never freed, since a copy that was given up may still come.
struct Staging {
    page: &'static mut AlignedPage,
    device_address: u64,
    host_agent: u64,
    done: Signal,
}

#[derive(Clone, Copy)]
enum Place {
    /// With its `hsa_agent_t`.
    Gpu(u64),
    /// The host's address is the device's plus this.
    Host(u64),
    /// The runtime knows nothing of it. It may be the host's ordinary or managed memory.
    Elsewhere,
}

#[derive(Clone)]
struct Region {
    addresses: Range<u64>,
    place: Place,
}

pub struct DeviceMemory {
    staging: Option<Staging>,
    /// Allocations are numbered as they are first touched. By their addresses and sizes.
    numbers: BTreeMap<(u64, u64), u64>,
}

/// One launch's view. The program may free and allocate between launches.
pub struct Visit<'a> {
    memory: &'a mut DeviceMemory,
    /// By their first addresses, each with whether a request touched it.
    regions: BTreeMap<u64, (Region, bool)>,
    copies_are_stuck: bool,
}

impl DeviceMemory {
    pub const fn new() -> Self {
        Self { staging: None, numbers: BTreeMap::new() }
    }

    pub fn visit(&mut self) -> Visit<'_> {
        Visit { memory: self, regions: BTreeMap::new(), copies_are_stuck: false }
    }
}

fn find_region(address: u64) -> Region {
    let page = address - address % PAGE_BYTES as u64;
    // The runtime does not count the memory of loaded code, and its variables, among its allocations.
    let of_code = code_objects::containing(address)
        .map(|code| Region { addresses: code.addresses.clone(), place: Place::Gpu(code.agent) });
    let allocated = || {
        let info = pointer_info(address)?;
        let place = match gpu(info.owner).filter(|_| !info.is_locked()) {
            Some(_) => Place::Gpu(info.owner),
            None if info.host_address != 0 => {
                Place::Host(info.host_address.wrapping_sub(info.device_address))
            }
            None => Place::Elsewhere,
        };
        Some(Region { addresses: info.device_address..info.device_address + info.bytes, place })
    };
    let known = of_code.or_else(allocated).filter(|region| region.addresses.contains(&address));
    known.unwrap_or(Region {
        addresses: page..page.saturating_add(PAGE_BYTES as u64),
        place: Place::Elsewhere,
    })
}

impl Visit<'_> {
    fn region(&mut self, address: u64) -> &mut (Region, bool) {
        let nearest = self.regions.range(..=address).next_back();
        let start = match nearest.filter(|(_, (region, _))| region.addresses.contains(&address)) {
            Some((&start, _)) => start,
            None => {
                let region = find_region(address);
                let start = region.addresses.start;
                self.regions.insert(start, (region, false));
                start
            }
        };
        self.regions.get_mut(&start).expect("it is there or has just been added")
    }

    /// Takes note of a request, and gives the addresses around it that need no further note.
    pub fn touch(&mut self, address: u64) -> Range<u64> {
        let (region, is_touched) = self.region(address);
        *is_touched = true;
        region.addresses.clone()
    }

    pub fn allocations(self) -> impl Iterator<Item = TouchedAllocation> {
        let touched = self.regions.into_values().filter(|(region, is_touched)| {
            *is_touched && !matches!(region.place, Place::Elsewhere)
        });
        touched.map(|(Region { addresses, .. }, _)| {
            let (address, bytes, next) = (
                addresses.start,
                addresses.end - addresses.start,
                self.memory.numbers.len() as u64 + 1,
            );
            TouchedAllocation {
                number: *self.memory.numbers.entry((address, bytes)).or_insert(next),
                address,
                bytes,
            }
        })
    }

    pub fn read_page(&mut self, address: u64, page: &mut Page) -> bool {
        let start = address - address % PAGE_BYTES as u64;
        match self.region(address).0.place {
            Place::Gpu(agent) => self.copy_from_gpu(agent, start, page).is_some(),
            Place::Host(distance) => {
                // SAFETY: the page holds part of a live allocation of the host's.
                *page = unsafe { (start.wrapping_add(distance) as *const Page).read() };
                true
            }
            Place::Elsewhere => {
                let [to, from] = [page.as_mut_ptr(), start as *mut u8]
                    .map(|base| libc::iovec { iov_base: base.cast(), iov_len: PAGE_BYTES });
                // SAFETY: the kernel checks the source, and the page has room.
                unsafe {
                    libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0)
                        == PAGE_BYTES as isize
                }
            }
        }
    }

    fn copy_from_gpu(&mut self, agent: u64, address: u64, page: &mut Page) -> Option<()> {
        (!self.copies_are_stuck).then_some(())?;
        let staging = self.memory.staging.take().or_else(Staging::new)?;
        let (to, done) = (staging.device_address, staging.done.rearm());
        // SAFETY: the source is a whole page of the GPU's, and the destination one that is pinned.
        let is_begun = unsafe {
            call!(hsa_amd_memory_async_copy(
                to,
                staging.host_agent,
                address,
                agent,
                PAGE_BYTES,
                0,
                0,
                done.0
            ))
        };
        if is_begun && !done.wait(LONGEST_COPY) {
            self.copies_are_stuck = true;
            return None;
        }
        *page = staging.page.0;
        self.memory.staging = Some(staging);
        is_begun.then_some(())
    }
}

impl Staging {
    fn new() -> Option<Self> {
        extern "C" fn note_host(agent: u64, host: &mut u64) -> u32 {
            *host = if *host == 0 && gpu(agent).is_none() { agent } else { *host };
            0
        }
        let page = Box::leak(Box::new(AlignedPage([0; PAGE_BYTES])));
        let (mut device_address, mut host_agent) = (0u64, 0u64);
        // SAFETY: the page is never freed, and the others are places for answers.
        let is_ready = unsafe {
            call!(hsa_iterate_agents(note_host as *const (), &raw mut host_agent))
                && call!(hsa_amd_memory_lock(
                    &raw mut *page,
                    PAGE_BYTES,
                    0,
                    0,
                    &raw mut device_address
                ))
        };
        is_ready.then_some(Self { page, device_address, host_agent, done: Signal::new()? })
    }
}
