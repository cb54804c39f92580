//! Sets up a dispatch's workgroups as the GPU would, and runs their waves by turns.

use std::collections::BTreeSet;

use foldhash::HashSet;
use wavetap_vendor::rocm::dispatch::{Descriptor, Packet};

use crate::code::Code;
use crate::float_environment::Defaults;
use crate::machine::{BYTES_PER_WORK, Gap, Machine, Observer};
use crate::memory::Memory;
use crate::syntax::Operand;
use crate::wave::{Bits, LANES, State, Wave};

/// What gfx90a's kernels are told that the address of scratch is.
pub const SCRATCH_BASE: u64 = 0xfff0_0000_0000;
/// That address as a buffer resource, swizzled and with the lane added.
const SCRATCH_RESOURCE: [u64; 2] = [SCRATCH_BASE | 1 << 63, u32::MAX as u64 | 1 << 55];
/// Code that is given its arguments in registers begins this far in.
const PRELOAD_HEADER_BYTES: u64 = 256;
/// How many instructions a wave runs before the next has a turn, in case it waits for that one.
const TURN: usize = 2048;
const MOST_THREADS: u64 = 1024;
const MOST_SHARED_BYTES: u32 = 160 << 10;
const MOST_SCRATCH_BYTES: u32 = 256 << 10;
/// LDS is given out in pieces of at least this size, and a kernel can use all of its last.
const SHARED_GRANULE: usize = 512;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Outcome {
    /// Every wave ended, or went as far as it could be followed.
    Finished,
    /// The observer had had enough.
    Stopped,
}

/// How often an instruction ran.
#[derive(Clone, PartialEq, Debug)]
pub struct Count {
    pub address: u64,
    /// The address of the first instruction of its basic block.
    pub block: u64,
    pub mnemonic: String,
    /// By waves.
    pub executions: u64,
    /// Summed over them. `None` if it was ever unknown which were active.
    pub active_lanes: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    executions: u64,
    active_lanes: u64,
    unknown_lanes: u64,
}

pub struct Launch<'a> {
    packet: Packet,
    descriptor: Descriptor,
    entry: u64,
    /// The first scalar registers, which are the same in every wave.
    user_registers: Vec<Bits>,
    code: Code<'a>,
    machine: Machine<'a>,
    waves: Vec<Wave>,
    /// One for each of the code's instructions.
    tallies: Vec<Tally>,
}

impl<'a> Launch<'a> {
    /// The packet must be in `memory`, as the kernel may read it. `queue` is the address of the queue's own
    /// structure. `None` if the packet or its descriptor cannot be read, or no GPU would accept them.
    pub fn new(
        [packet_address, queue]: [u64; 2],
        code: Code<'a>,
        memory: &'a mut dyn Memory,
        observer: &'a mut dyn Observer,
    ) -> Option<Self> {
        let packet: Packet = read(memory, packet_address)?;
        let descriptor: Descriptor = read(memory, packet.descriptor)?;
        let threads: u64 = packet.block.into_iter().map(u64::from).product();
        let fits =
            packet.shared_bytes <= MOST_SHARED_BYTES && packet.scratch_bytes <= MOST_SCRATCH_BYTES;
        (fits && (1..=MOST_THREADS).contains(&threads)).then_some(())?;

        let pair = |value: u64| vec![Bits::known(value & 0xffff_ffff), Bits::known(value >> 32)];
        let offered = [
            SCRATCH_RESOURCE.map(pair).concat(),
            pair(packet_address),
            pair(queue),
            pair(packet.arguments),
            // The dispatch's number in its queue.
            vec![Bits::UNKNOWN; 2],
            pair(0),
            vec![Bits::known(packet.scratch_bytes.into())],
        ];
        let wanted = offered
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| descriptor.properties >> bit & 1 == 1);
        let mut user_registers: Vec<_> = wanted.flat_map(|(_, words)| words).collect();
        let (preloaded, first) =
            (u64::from(descriptor.preload & 0x7f), u64::from(descriptor.preload >> 7));
        user_registers.extend((first..first + preloaded).map(|word| {
            read::<u32>(memory, packet.arguments + 4 * word)
                .map_or(Bits::UNKNOWN, |word| Bits::known(word.into()))
        }));
        user_registers.resize((descriptor.resources[1] >> 1 & 31) as usize, Bits::known(0));
        let header = if preloaded > 0 { PRELOAD_HEADER_BYTES } else { 0 };
        Some(Self {
            packet,
            descriptor,
            entry: packet
                .descriptor
                .wrapping_add_signed(descriptor.entry_offset)
                .wrapping_add(header),
            user_registers,
            code,
            machine: Machine::new(memory, observer),
            waves: (0..threads.div_ceil(LANES as u64)).map(|_| Wave::default()).collect(),
            tallies: Vec::new(),
        })
    }

    /// For a caller that takes the GPU's place, and wants results. The host's values then stand for those that
    /// a GPU only approximates, such as exponentials, and memory that was never written holds what it may.
    pub fn play_gpu(&mut self) {
        self.machine.plays_gpu = true;
    }

    /// In instructions' worth.
    pub fn work(&self) -> u64 {
        self.machine.work + self.machine.global.work()
    }

    pub fn gaps(&self) -> &BTreeSet<Gap> {
        &self.machine.gaps
    }

    /// The mnemonics of the instructions that were met, and whose results are not exact.
    pub fn inexact_instructions(&self) -> BTreeSet<&str> {
        let inexact = self.code.instructions.iter().filter(|instruction| instruction.is_inexact);
        inexact.map(|instruction| &*instruction.mnemonic).filter(|name| !name.is_empty()).collect()
    }

    /// Of each instruction that ran, by address.
    pub fn counts(&self) -> Vec<Count> {
        let mut ran: Vec<_> = self.code.instructions.iter().zip(&self.tallies).collect();
        ran.sort_unstable_by_key(|(instruction, _)| instruction.address);
        let targets: HashSet<u64> =
            ran.iter().filter_map(|(instruction, _)| instruction.target).collect();
        let (mut block, mut continues_at) = (0, None);
        let count = |(instruction, tally): (&crate::code::Decoded, &Tally)| {
            let address = instruction.address;
            if continues_at != Some(address) || targets.contains(&address) {
                block = address;
            }
            continues_at = (!instruction.ends_block).then_some(address + instruction.bytes);
            Count {
                address,
                block,
                mnemonic: instruction.mnemonic.to_string(),
                executions: tally.executions,
                active_lanes: (tally.unknown_lanes == 0).then_some(tally.active_lanes),
            }
        };
        ran.into_iter().filter(|(instruction, _)| instruction.bytes > 0).map(count).collect()
    }

    /// Workgroups are numbered from 0, with x changing fastest.
    pub fn run(&mut self, workgroup: u64) -> Outcome {
        let _defaults = Defaults::set();
        self.prepare(workgroup);
        loop {
            for wave in 0..self.waves.len() {
                self.take_turn(wave);
                let work = self.work();
                if self.machine.observer.has_had_enough(work) {
                    return Outcome::Stopped;
                }
            }
            let any = |state| self.waves.iter().any(|wave| wave.state == state);
            if any(State::Running) {
                continue;
            }
            // What a lost wave would have done before the barrier is unknown, so none may pass it.
            if any(State::Lost) || !any(State::AtBarrier) {
                return Outcome::Finished;
            }
            let waiting = self.waves.iter_mut().filter(|wave| wave.state == State::AtBarrier);
            waiting.for_each(|wave| wave.state = State::Running);
        }
    }

    fn take_turn(&mut self, wave: usize) {
        let (wave, machine) = (&mut self.waves[wave], &mut self.machine);
        let end = machine.work + TURN as u64;
        let mut place = 0;
        while wave.state == State::Running && machine.work < end {
            place = self.code.find(wave.address, place + 1, machine);
            if place == self.tallies.len() {
                self.tallies.push(Tally::default());
            }
            let (instruction, tally, exec) =
                (&self.code.instructions[place], &mut self.tallies[place], wave.exec());
            tally.executions += 1;
            tally.active_lanes += u64::from(exec.value.count_ones());
            tally.unknown_lanes |= exec.unknown;
            machine.work += 1;
            machine.address = wave.address;
            wave.address += instruction.bytes;
            (instruction.step)(wave, machine);
        }
    }

    fn prepare(&mut self, workgroup: u64) {
        let Self { packet, descriptor, machine, .. } = self;
        let [columns, rows, _] = packet.grid().map(|count| count.max(1));
        let place = [workgroup % columns, workgroup / columns % rows, workgroup / columns / rows];
        let [width, height, depth]: [u32; 3] = std::array::from_fn(|axis| {
            let whole = u64::from(packet.block[axis]);
            whole.min(u64::from(packet.global[axis]).saturating_sub(place[axis] * whole)) as u32
        });
        let [float_settings, enabled] = descriptor.resources;
        let ids = (0..3)
            .filter(|axis| enabled >> (7 + axis) & 1 == 1)
            .map(|axis| Bits::known(place[axis]));
        // A description of the workgroup may follow, and then where in scratch the wave's part begins.
        let after_ids = (enabled >> 10 & 1 == 1).then_some(Bits::UNKNOWN);
        let registers = self.user_registers.iter().copied().chain(ids).chain(after_ids);
        let given_ids = [0x3ff, 0xf_ffff, u32::MAX, u32::MAX][(enabled >> 11 & 3) as usize];

        (machine.workgroup, machine.global_is_spoilt) = (workgroup, false);
        machine.shared.reset(
            (packet.shared_bytes as usize).next_multiple_of(SHARED_GRANULE),
            machine.plays_gpu,
        );
        machine.work += machine.shared.length() / BYTES_PER_WORK;
        for (wave, first_thread) in self.waves.iter_mut().zip((0u32..).step_by(LANES)) {
            let lanes = (width * height * depth).saturating_sub(first_thread).min(LANES as u32);
            if lanes == 0 {
                wave.state = State::Ended;
                continue;
            }
            wave.reset();
            wave.scratch.reset(LANES * packet.scratch_bytes as usize, machine.plays_gpu);
            machine.work += 4 + wave.scratch.length() / BYTES_PER_WORK;
            (wave.address, wave.first_thread) = (self.entry, first_thread);
            wave.float_mode = Some((float_settings >> 12) as u8);
            wave.write(Operand::EXEC, Bits::known(u64::MAX >> (LANES as u32 - lanes)));
            registers
                .clone()
                .enumerate()
                .for_each(|(register, bits)| wave.write(Operand::scalar(register, 1), bits));
            let (mut x, mut y, mut z) = (
                first_thread % width,
                first_thread / width % height,
                first_thread / width / height,
            );
            for ids in &mut wave.vectors[0] {
                *ids = (x | y << 10 | z << 20) & given_ids;
                x += 1;
                (x, y) = if x == width { (0, y + 1) } else { (x, y) };
                (y, z) = if y == height { (0, z + 1) } else { (y, z) };
            }
        }
    }
}

fn read<T: bytemuck::Pod>(memory: &mut dyn Memory, address: u64) -> Option<T> {
    let (mut value, mut marks) = (T::zeroed(), vec![0; size_of::<T>()]);
    memory.load(address, bytemuck::bytes_of_mut(&mut value), &mut marks);
    marks.iter().all(|&mark| mark == 0).then_some(value)
}
