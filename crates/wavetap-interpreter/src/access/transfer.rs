//! Moves a memory instruction's data, and reports its requests.

use wavetap_vocabulary::{AccessKind, Instruction as Form, Space};

use super::addresses::{Addressing, SPACES, Targets};
use super::atomics::Atomic;
use crate::machine::{Gap, Machine, Request};
use crate::memory::{Memory, Payload, Places, UNKNOWN};
use crate::syntax::Operand;
use crate::wave::{Bits, LANES, Wave, each_lane};

/// In instructions' worth: for a request, and for its lanes.
const WORK_PER_REQUEST: u64 = 12;
const LANES_PER_WORK: u64 = 16;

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
    #[inline(always)]
    fn widen(self, loaded: u32) -> u32 {
        let spare = 32 - 8 * self.bytes as u32;
        let word = if self.is_signed { ((loaded << spare) as i32 >> spare) as u32 } else { loaded };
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

impl Payload {
    #[inline(always)]
    fn read_registers(&mut self, wave: &Wave, first: usize, width: Width) {
        for word in 0..width.bytes.div_ceil(4) {
            self.rows[word] = wave.vectors[first + word];
            self.unknown[word] = wave.unknown[first + word];
        }
        if width.half == Some(1) {
            self.rows[0].iter_mut().for_each(|word| *word >>= 16);
        }
    }

    #[inline(always)]
    fn write_registers(&mut self, wave: &mut Wave, first: usize, width: Width) {
        if width.is_signed || width.half.is_some() {
            self.rows[0].iter_mut().for_each(|word| *word = width.widen(*word));
        }
        for word in 0..width.bytes.div_ceil(4) {
            wave.write_row(first + word, &self.rows[word], self.unknown[word], wave.exec());
        }
    }
}

/// Calls `visit` with each space's memory and the places in it. A lane that runs past the end of its buffer,
/// or of its own scratch, comes alone and with fewer bytes.
#[inline(always)]
fn each_part(
    targets: &Targets,
    bytes: usize,
    wave: &mut Wave,
    machine: &mut Machine,
    mut visit: impl FnMut(&mut dyn Memory, Places),
) {
    let per_lane = wave.scratch.length() / LANES as u64;
    let memories: [&mut dyn Memory; 3] = [machine.global, &mut machine.shared, &mut wave.scratch];
    for ((memory, space), lanes) in memories.into_iter().zip(SPACES).zip(targets.lanes) {
        if lanes == 0 {
            continue;
        }
        let in_scratch;
        let (addresses, end) = if space == Space::Local {
            in_scratch = std::array::from_fn(|lane| {
                targets.addresses[lane].wrapping_add(lane as u64 * per_lane)
            });
            (&in_scratch, per_lane)
        } else {
            (&targets.addresses, targets.end)
        };
        let room =
            |lane: usize| end.saturating_sub(targets.addresses[lane]).min(bytes as u64) as usize;
        let mut whole = lanes;
        if end != u64::MAX {
            for lane in each_lane(lanes).filter(|&lane| room(lane) < bytes) {
                whole &= !(1 << lane);
                if room(lane) > 0 {
                    visit(memory, Places { addresses, lanes: 1 << lane, bytes: room(lane) });
                }
            }
        }
        visit(memory, Places { addresses, lanes: whole, bytes });
        machine.work += u64::from(lanes.count_ones()) / LANES_PER_WORK;
    }
}

impl Access {
    #[inline(always)]
    pub fn run(&self, targets: &Targets, wave: &mut Wave, machine: &mut Machine) {
        let (each, mut payload) = (self.width.bytes, Payload::ZEROS);
        let (kind, changes_memory) = match self.action {
            Action::Load(first) => {
                load(targets, each, &mut payload, wave, machine);
                payload.write_registers(wave, first, self.width);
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
                payload.read_registers(wave, first, self.width);
                store(targets, each, &payload, wave, machine);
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
        let (mut payload, each) = (Payload::ZEROS, self.width.bytes.max(4));
        load(targets, self.width.bytes, &mut payload, wave, machine);
        report(
            targets,
            (AccessKind::Load, Form::AsyncCopy, self.width.bytes),
            false,
            wave,
            machine,
        );
        if self.width.bytes < 4 {
            payload.forget(u64::MAX);
        }
        let (base, exec) = (wave.read(Operand::M0), wave.exec());
        let exec =
            if base.unknown == 0 { exec } else { Bits { value: 0, unknown: exec.possibly_set() } };
        let (base, pitch) =
            ((base.value & 0x3_ffff).wrapping_add_signed(offset), each.next_power_of_two());
        let places = Targets {
            addresses: std::array::from_fn(|lane| base.wrapping_add((lane * pitch) as u64)),
            lanes: [0, exec.surely_set(), 0],
            unknown: exec.unknown,
            possible: [false, true, false],
            end: u64::MAX,
        };
        store(&places, each, &payload, wave, machine);
        report(&places, (AccessKind::Store, Form::AsyncCopy, each), true, wave, machine);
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
        let [mut old, mut data, mut comparands] = [Payload::ZEROS; 3];
        data.read_registers(wave, atomic.data, self.width);
        comparands.read_registers(wave, atomic.comparand, self.width);
        let number = |Payload { rows: [low, high, ..], .. }: &Payload, lane: usize| match each {
            4 => low[lane] as i32 as u64,
            _ => u64::from(low[lane]) | u64::from(high[lane]) << 32,
        };
        let mut changed = false;
        spoil_if_unknown(targets, wave, machine);
        each_part(targets, each, wave, machine, |memory, places| {
            memory.hold(true);
            for lane in each_lane(places.lanes) {
                memory.gather(Places { lanes: 1 << lane, ..places }, &mut old);
                let given = [&old, &data, &comparands];
                let is_unknown =
                    given.iter().flat_map(|one| one.unknown).any(|all| all >> lane & 1 == 1);
                let [before, data, comparand] = given.map(|one| number(one, lane));
                let after = (atomic.combine)(before, data, comparand).to_le_bytes();
                let after = &after[..places.bytes];
                if is_unknown || !before.to_le_bytes().starts_with(after) {
                    let marks = [if is_unknown { UNKNOWN } else { 0 }; 8];
                    memory.store(places.addresses[lane], after, &marks[..after.len()]);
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
fn load(
    targets: &Targets,
    each: usize,
    payload: &mut Payload,
    wave: &mut Wave,
    machine: &mut Machine,
) {
    each_part(targets, each, wave, machine, |memory, places| memory.gather(places, payload));
    payload.forget(doubtful_lanes(targets, machine));
}

#[inline(always)]
fn store(
    targets: &Targets,
    each: usize,
    payload: &Payload,
    wave: &mut Wave,
    machine: &mut Machine,
) {
    each_part(targets, each, wave, machine, |memory, places| memory.scatter(places, payload));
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
