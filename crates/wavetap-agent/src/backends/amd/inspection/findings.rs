//! Tells the collector what the interpreter finds of one launch.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{bytes_of, cast_slice};
use wavetap_interpreter::sample::{Sampled, Sink};
use wavetap_interpreter::{Count, LANES, Request};
use wavetap_wire::record::{
    ExecutedInstruction, InspectionBegins, SimulatedRequest, Simulation, SimulationEvent, Space,
    TouchedAllocation, UNKNOWN, inspection_key,
};

use super::repeats::{Repeat, Repeats};
use crate::backends::amd::queues::code_objects;
use crate::{link, thread};

pub struct Findings {
    number: u32,
    architecture: &'static [u8],
    requests: u64,
    /// The address log takes this many accesses, which must come one by one and in order.
    logged_accesses: usize,
    accesses: usize,
    repeats: Repeats,
    message: Vec<u8>,
}

struct RequestSink<'a, Touch> {
    findings: &'a mut Findings,
    touch: Touch,
    touched: Range<u64>,
}

impl Findings {
    pub fn begin(architecture: &'static [u8], logged_accesses: u32) -> Self {
        static LAST: AtomicU32 = AtomicU32::new(0);
        let number = LAST.fetch_add(1, Relaxed) + 1;
        thread::send_essential(&InspectionBegins { correlation: inspection_key(number) }, &[]);
        let mut findings = Self {
            number,
            architecture,
            requests: 0,
            logged_accesses: logged_accesses as usize,
            accesses: 0,
            repeats: Repeats::default(),
            message: Vec::new(),
        };
        findings.start_afresh();
        findings
    }

    /// It waits for room, since a lost request would spoil the launch's totals.
    fn send(&mut self, event: SimulationEvent, parts: &[&[u8]]) {
        self.message.clear();
        parts.iter().for_each(|part| self.message.extend_from_slice(part));
        thread::send_patiently(
            &Simulation { correlation: inspection_key(self.number), event: event as u64 },
            &self.message,
        );
    }

    fn start_afresh(&mut self) {
        (self.requests, self.accesses, self.repeats) = Default::default();
        self.send(SimulationEvent::Architecture, &[self.architecture]);
    }

    fn add_request(&mut self, head: SimulatedRequest, addresses: &[u64]) {
        if head.space == Space::Global as u8 || self.accesses < self.logged_accesses {
            self.requests += 1;
            self.accesses += addresses.len();
            self.send(SimulationEvent::Request, &[bytes_of(&head), cast_slice(addresses)]);
        } else if let Some(displaced) = self.repeats.add(head, addresses) {
            self.send_repeat(displaced);
        } else if self.repeats.is_full() {
            self.send_repeats();
        }
    }

    fn send_repeat(&mut self, Repeat { times, head, addresses }: Repeat) {
        self.requests += 1;
        let parts = [bytes_of(&times), bytes_of(&head), cast_slice(&addresses)];
        self.send(SimulationEvent::RepeatedRequest, &parts);
    }

    fn send_repeats(&mut self) {
        self.repeats.take().for_each(|repeat| self.send_repeat(repeat));
    }

    /// `touch` is told of global addresses, and gives those around each of which it need not be told.
    pub fn sink(&mut self, touch: impl FnMut(u64) -> Range<u64>) -> impl Sink {
        RequestSink { findings: self, touch, touched: 0..0 }
    }

    pub fn add_allocation(&mut self, allocation: TouchedAllocation) {
        self.send(SimulationEvent::Allocation, &[bytes_of(&allocation)]);
    }

    /// Gives the inspection's number, as does `give_up`.
    pub fn end(mut self, sampled: &Sampled, workgroups: u64) -> u32 {
        self.send_repeats();
        for block in sampled.counts.chunk_by(|one, next| one.block == next.block) {
            self.add_basic_block(block);
        }
        for reason in &sampled.missed {
            self.send(SimulationEvent::Missed, &[reason.as_bytes()]);
        }
        self.send(SimulationEvent::Blocks, &[bytes_of(&[sampled.workgroups, workgroups])]);
        self.close()
    }

    pub fn give_up(mut self, reason: &str) -> u32 {
        self.start_afresh();
        self.send(SimulationEvent::Missed, &[reason.as_bytes()]);
        self.close()
    }

    fn close(mut self) -> u32 {
        self.send(SimulationEvent::End, &[&self.requests.to_ne_bytes()]);
        self.number
    }

    fn add_basic_block(&mut self, counts: &[Count]) {
        let code = code_objects::containing(counts[0].address);
        let function = code.as_ref().and_then(|code| code.function(counts[0].address));
        let (start, function) =
            function.map_or((0, 0), |(start, name)| (start, link::intern(name)));
        let (module, load_delta) = code.map_or((0, 0), |code| (code.module(), code.load_delta));
        for count in counts {
            let instruction = ExecutedInstruction {
                id: count.address,
                address: count.address.wrapping_sub(load_delta),
                executions: count.executions,
                active_lanes: count.active_lanes.unwrap_or(UNKNOWN),
                module,
                function,
                offset: (count.address - start) as u32,
                block_offset: (count.block - start) as u32,
            };
            self.send(
                SimulationEvent::Executed,
                &[bytes_of(&instruction), count.mnemonic.as_bytes()],
            );
        }
    }
}

impl<Touch: FnMut(u64) -> Range<u64>> Sink for RequestSink<'_, Touch> {
    fn request(&mut self, request: &Request) {
        let mut packed;
        let addresses = if request.active == u64::MAX {
            &request.addresses[..]
        } else {
            let mut count = 0;
            packed = [0; LANES];
            for (lane, &address) in request.addresses.iter().enumerate() {
                packed[count] = address;
                count += (request.active >> lane & 1) as usize;
            }
            &packed[..count]
        };
        if request.space == Space::Global {
            let mut touched = self.touched.clone();
            for &address in addresses {
                if !touched.contains(&address) {
                    touched = (self.touch)(address);
                }
            }
            self.touched = touched;
        }
        let head = SimulatedRequest {
            instruction: request.address,
            block: request.workgroup,
            active_lanes: request.active,
            first_thread: request.first_thread,
            space: request.space as u8,
            kind: request.kind as u8,
            bytes: request.bytes as u8,
            form: request.form as u8,
        };
        self.findings.add_request(head, addresses);
    }

    fn discard(&mut self) {
        self.findings.start_afresh();
    }
}
