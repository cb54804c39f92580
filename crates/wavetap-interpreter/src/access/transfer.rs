//! Moves a memory instruction's data, and reports its requests.

use wavetap_vocabulary::{AccessKind, Instruction as Form, Space};

use super::addresses::{Addressing, SPACES, Targets};
use super::atomics::Atomic;
use crate::machine::{Gap, Machine, Request};
use crate::memory::{Memory, UNKNOWN};
use crate::syntax::Operand;
use crate::wave::{Bits, LANES, Row, Wave, each_lane};

const MOST_BYTES: usize = 16;
/// In instructions' worth: for a request, and for each stretch of memory that it touches.
const WORK_PER_REQUEST: u64 = 12;
const STRETCHES_PER_WORK: u64 = 3;

#[derive(Clone, Copy)]
pub struct Width {
    pub bytes: usize,
    pub is_signed: bool,
    /// The data is in this half of its register. With ECC on, as it always is on CDNA, a load clears the other.
    pub half: Option<u32>,
}

impl Width {
    pub fn plain(bytes: usize) -> Self {
        Self { bytes, is_signed: false, half: None }
    }

    /// What a register holds once fewer than 4 bytes have been loaded into it.
    fn widen(self, bytes: &[u8]) -> u32 {
        let word = match (bytes, self.is_signed) {
            (&[byte], true) => byte as i8 as u32,
            (&[byte], false) => byte.into(),
            (_, true) => i16::from_le_bytes([bytes[0], bytes[1]]) as u32,
            (_, false) => u16::from_le_bytes([bytes[0], bytes[1]]).into(),
        };
        self.half.map_or(word, |half| (word & 0xffff) << (16 * half))
    }
}

/// A number is that of the first vector register.
#[derive(Clone, Copy)]
pub enum Action {
    Load(usize),
    /// The addresses are modelled, and not how the data is dealt to the lanes.
    LoadUnknown(Operand),
    /// Each lane's data goes to LDS, after the lane's before it, from M0 plus this offset.
    LoadToShared(i64),
    Store(usize),
    Atomic(Atomic),
}

pub struct Access {
    pub addressing: Addressing,
    pub action: Action,
    pub width: Width,
    pub form: Form,
}

/// Each lane's data follows the one before, with a mark for each byte.
struct Payload {
    bytes: [u8; LANES * MOST_BYTES],
    marks: [u8; LANES * MOST_BYTES],
    each: usize,
}

impl Payload {
    fn new(each: usize) -> Self {
        Self { bytes: [0; LANES * MOST_BYTES], marks: [0; LANES * MOST_BYTES], each }
    }

    #[inline(always)]
    fn of_registers(wave: &Wave, first: usize, width: Width) -> Self {
        let mut payload = Self::new(width.bytes);
        if width.bytes == 4 && wave.unknown[first] == 0 {
            payload.bytes[..size_of::<Row>()]
                .copy_from_slice(bytemuck::bytes_of(&wave.vectors[first]));
            return payload;
        }
        let (size, shift) = (width.bytes.min(4), 16 * width.half.unwrap_or(0));
        for word in 0..width.bytes.div_ceil(4) {
            let places =
                payload.bytes.chunks_exact_mut(width.bytes).map(|lane| &mut lane[4 * word..]);
            for (place, value) in places.zip(&wave.vectors[first + word]) {
                match size {
                    4 => place[..4].copy_from_slice(&value.to_le_bytes()),
                    2 => place[..2].copy_from_slice(&((value >> shift) as u16).to_le_bytes()),
                    _ => place[0] = (value >> shift) as u8,
                }
            }
            for lane in each_lane(wave.unknown[first + word]) {
                payload.marks[lane * width.bytes + 4 * word..][..size].fill(UNKNOWN);
            }
        }
        payload
    }

    fn write_registers(&self, wave: &mut Wave, first: usize, width: Width) {
        let has_marks = self.marks[..LANES * self.each].iter().fold(0, |all, mark| all | mark) != 0;
        let size = self.each.min(4);
        for word in 0..self.each.div_ceil(4) {
            let place = |lane: usize| lane * self.each + 4 * word;
            let row: Row = match size {
                _ if self.each == 4 => {
                    bytemuck::pod_read_unaligned(&self.bytes[..size_of::<Row>()])
                }
                4 => std::array::from_fn(|lane| {
                    bytemuck::pod_read_unaligned(&self.bytes[place(lane)..][..4])
                }),
                _ => std::array::from_fn(|lane| width.widen(&self.bytes[place(lane)..][..size])),
            };
            let is_marked =
                |lane: &usize| self.marks[place(*lane)..][..size].iter().any(|&mark| mark != 0);
            let marked = (0..if has_marks { LANES } else { 0 }).filter(is_marked);
            wave.write_row(
                first + word,
                &row,
                marked.fold(0, |all, lane| all | 1 << lane),
                wave.exec(),
            );
        }
    }

    fn forget(&mut self, lanes: u64) {
        each_lane(lanes).for_each(|lane| self.marks[lane * self.each..][..self.each].fill(UNKNOWN));
    }
}

/// Neighbouring lanes whose addresses follow each other, so that they can be served at once.
struct Stretch {
    address: u64,
    /// Within the payload.
    place: std::ops::Range<usize>,
}

/// Whether each lane's address is this far past the one before. It has no branch, so that it is vectorised.
#[inline(always)]
fn has_stride(Targets { addresses, .. }: &Targets, stride: usize) -> bool {
    let steps = addresses[1..].iter().zip(addresses).map(|(next, own)| next.wrapping_sub(*own));
    steps.fold(0, |all, step| all | step ^ stride as u64) == 0
}

/// Calls `visit` with each space's memory and each stretch that the chosen lanes touch in it.
fn each_stretch(
    targets: &Targets,
    chosen_lanes: u64,
    each: usize,
    wave: &mut Wave,
    machine: &mut Machine,
    mut visit: impl FnMut(&mut dyn Memory, Stretch),
) {
    let per_lane = wave.scratch.length() / LANES as u64;
    let memories: [&mut dyn Memory; 3] = [machine.global, &mut machine.shared, &mut wave.scratch];
    let mut stretches = 0;
    for ((memory, space), mut lanes) in memories.into_iter().zip(SPACES).zip(targets.lanes) {
        lanes &= chosen_lanes;
        while lanes != 0 {
            let first = lanes.trailing_zeros() as usize;
            let start = targets.addresses[first];
            let follows = |lane: &usize| {
                lanes >> lane & 1 == 1
                    && targets.addresses[*lane]
                        == start.wrapping_add(((lane - first) * each) as u64)
            };
            let count = match space {
                Space::Local => 1,
                _ if lanes == u64::MAX && has_stride(targets, each) => LANES,
                _ => (first..LANES).take_while(follows).count(),
            };
            lanes &= !(u64::MAX >> (LANES - count) << first);
            let (address, end) = match space {
                Space::Local => (first as u64 * per_lane + start, per_lane),
                _ => (start, targets.end),
            };
            let bytes = end.saturating_sub(start).min((count * each) as u64) as usize;
            visit(memory, Stretch { address, place: first * each..first * each + bytes });
            stretches += 1;
        }
    }
    machine.work += stretches / STRETCHES_PER_WORK;
}

impl Access {
    pub fn run(&self, targets: &Targets, wave: &mut Wave, machine: &mut Machine) {
        let each = self.width.bytes;
        let (kind, changes_memory) = match self.action {
            Action::Load(first) => {
                load(targets, each, wave, machine).write_registers(wave, first, self.width);
                (AccessKind::Load, false)
            }
            Action::LoadUnknown(result) => {
                wave.forget(result);
                (AccessKind::Load, false)
            }
            Action::LoadToShared(offset) => {
                return self.load_to_shared(offset, targets, wave, machine);
            }
            Action::Store(first) => {
                store(targets, &Payload::of_registers(wave, first, self.width), wave, machine);
                (AccessKind::Store, true)
            }
            Action::Atomic(atomic) => {
                (AccessKind::Atomic, self.update(atomic, targets, wave, machine))
            }
        };
        report(targets, (kind, self.form, each), changes_memory, wave, machine);
    }

    fn load_to_shared(
        &self,
        offset: i64,
        targets: &Targets,
        wave: &mut Wave,
        machine: &mut Machine,
    ) {
        let mut payload = load(targets, self.width.bytes, wave, machine);
        report(targets, (AccessKind::Load, Form::AsyncCopy, payload.each), false, wave, machine);
        if payload.each < 4 {
            payload = Payload::new(4);
            payload.forget(u64::MAX);
        }
        let (base, exec) = (wave.read(Operand::M0), wave.exec());
        let exec =
            if base.unknown == 0 { exec } else { Bits { value: 0, unknown: exec.possibly_set() } };
        let (base, pitch) =
            ((base.value & 0x3_ffff).wrapping_add_signed(offset), payload.each.next_power_of_two());
        let places = Targets {
            addresses: std::array::from_fn(|lane| base.wrapping_add((lane * pitch) as u64)),
            lanes: [0, exec.surely_set(), 0],
            unknown: exec.unknown,
            possible: [false, true, false],
            end: u64::MAX,
        };
        store(&places, &payload, wave, machine);
        report(&places, (AccessKind::Store, Form::AsyncCopy, payload.each), true, wave, machine);
    }

    /// Lanes take their turns in order, which is one of the orders that the GPU may choose. Says whether
    /// anything changed.
    fn update(
        &self,
        atomic: Atomic,
        targets: &Targets,
        wave: &mut Wave,
        machine: &mut Machine,
    ) -> bool {
        let each = self.width.bytes;
        let [data, comparands] = [atomic.data, atomic.comparand]
            .map(|first| Payload::of_registers(wave, first, self.width));
        let number = |bytes: &[u8]| match each {
            4 => i64::from(bytemuck::pod_read_unaligned::<i32>(bytes)) as u64,
            _ => bytemuck::pod_read_unaligned(bytes),
        };
        let (mut old, mut changed) = (Payload::new(each), false);
        spoil_if_unknown(targets, wave, machine);
        each_stretch(targets, u64::MAX, each, wave, machine, |memory, stretch| {
            memory.hold(true);
            for start in stretch.place.clone().step_by(each) {
                let (address, lane) =
                    (stretch.address + (start - stretch.place.start) as u64, start..start + each);
                memory.load(address, &mut old.bytes[lane.clone()], &mut old.marks[lane.clone()]);
                let given = [&old, &data, &comparands];
                let [before, data, comparand] =
                    given.map(|payload| number(&payload.bytes[lane.clone()]));
                let mark = given
                    .iter()
                    .flat_map(|payload| &payload.marks[lane.clone()])
                    .fold(0, |all, mark| all | mark);
                let after = (atomic.combine)(before, data, comparand).to_le_bytes();
                if mark != 0 || after[..each] != old.bytes[lane] {
                    memory.store(address, &after[..each], &[mark; 8][..each]);
                    changed = true;
                }
            }
            memory.hold(false);
        });
        machine.work += u64::from(wave.exec().value.count_ones()) / 2;
        if let Some(result) = atomic.result {
            old.forget(doubtful_lanes(targets, machine));
            old.write_registers(wave, result, self.width);
        }
        changed
    }
}

fn doubtful_lanes(targets: &Targets, machine: &Machine) -> u64 {
    targets.unknown | if machine.global_is_spoilt { targets.lanes[0] } else { 0 }
}

#[inline(always)]
fn load(targets: &Targets, each: usize, wave: &mut Wave, machine: &mut Machine) -> Payload {
    let mut payload = Payload::new(each);
    // Where all lanes read one address, the first reads it for them.
    let is_broadcast =
        matches!(targets.lanes, [u64::MAX, 0, 0] | [0, u64::MAX, 0]) && has_stride(targets, 0);
    let lanes = if is_broadcast { 1 } else { u64::MAX };
    each_stretch(targets, lanes, each, wave, machine, |memory, Stretch { address, place }| {
        memory.load(address, &mut payload.bytes[place.clone()], &mut payload.marks[place]);
    });
    for all in [&mut payload.bytes, &mut payload.marks].into_iter().filter(|_| is_broadcast) {
        (0..LANES.ilog2())
            .for_each(|doubling| all.copy_within(..each << doubling, each << doubling));
    }
    payload.forget(doubtful_lanes(targets, machine));
    payload
}

fn store(targets: &Targets, payload: &Payload, wave: &mut Wave, machine: &mut Machine) {
    each_stretch(
        targets,
        u64::MAX,
        payload.each,
        wave,
        machine,
        |memory, Stretch { address, place }| {
            memory.store(address, &payload.bytes[place.clone()], &payload.marks[place]);
        },
    );
    spoil_if_unknown(targets, wave, machine);
}

fn spoil_if_unknown(targets: &Targets, wave: &mut Wave, machine: &mut Machine) {
    if targets.unknown != 0 {
        let spaces =
            SPACES.into_iter().zip(targets.possible).filter(|(_, is_possible)| *is_possible);
        spaces.for_each(|(space, _)| machine.spoil(wave, space));
    }
}

/// A request with even one unknown lane cannot be judged, so none of it is reported.
fn report(
    targets: &Targets,
    (kind, form, bytes): (AccessKind, Form, usize),
    changes_memory: bool,
    wave: &Wave,
    machine: &mut Machine,
) {
    machine.work += WORK_PER_REQUEST;
    if targets.unknown != 0 {
        machine.gaps.insert(Gap::Address);
        return;
    }
    for (space, active) in SPACES.into_iter().zip(targets.lanes).filter(|(_, active)| *active != 0)
    {
        machine.observer.request(&Request {
            address: machine.address,
            space,
            kind,
            form,
            bytes,
            workgroup: machine.workgroup,
            first_thread: wave.first_thread,
            active,
            addresses: &targets.addresses,
            changes_memory,
        });
    }
}
