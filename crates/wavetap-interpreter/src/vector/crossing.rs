//! Instructions that move values between lanes.

use std::array::from_fn;

use super::lanes::Lanes;
use crate::machine::Step;
use crate::syntax::{Operand, Syntax};
use crate::wave::{Bits, LANES, Row, Wave, each_lane};

/// For each lane, the lane that it reads, if there is one.
type Route = [Option<u8>; LANES];

/// From a lane and the modifier's number, the lane that it reads. A row is 16 lanes.
type Pattern = fn(usize, usize) -> Option<usize>;

const PATTERNS: [(&str, Pattern); 11] = [
    ("row_shl", |lane, by| (lane % 16 + by < 16).then(|| lane + by)),
    ("row_shr", |lane, by| (lane % 16 >= by).then(|| lane - by)),
    ("row_ror", |lane, by| Some(lane & !15 | (lane + 16 - by) & 15)),
    ("wave_shl", |lane, _| (lane < 63).then_some(lane + 1)),
    ("wave_shr", |lane, _| lane.checked_sub(1)),
    ("wave_rol", |lane, _| Some((lane + 1) % 64)),
    ("wave_ror", |lane, _| Some((lane + 63) % 64)),
    ("row_mirror", |lane, _| Some(lane ^ 15)),
    ("row_half_mirror", |lane, _| Some(lane ^ 7)),
    ("row_bcast", |lane, last| (lane & !last).checked_sub(1)),
    ("row_newbcast", |lane, chosen| Some(lane & !15 | chosen)),
];

/// The modifiers with which an instruction takes its first source from another lane.
pub struct Dpp {
    route: Route,
    enabled: u64,
    /// A lane with no active lane to read gets 0. Otherwise it is not written.
    reads_zero: bool,
}

/// Each lane's value from the lane that `route` names. Also gives the lanes that found an active one, and
/// those whose value is unknown.
fn gather(route: &Route, row: &Row, unknown: u64, exec: Bits) -> (Row, u64, u64) {
    let (mut values, mut found, mut doubtful) = ([0; LANES], 0, 0);
    for (lane, from) in route.iter().enumerate() {
        if let Some(from) = from.filter(|&from| exec.possibly_set() >> from & 1 == 1) {
            values[lane] = row[usize::from(from) % LANES];
            found |= 1 << lane;
            doubtful |= ((unknown | exec.unknown) >> from & 1) << lane;
        }
    }
    (values, found, doubtful)
}

impl Dpp {
    pub fn take(syntax: &mut Syntax) -> Option<Self> {
        let mut named = |(name, pattern): (&str, Pattern)| {
            let number = syntax.take(name)?.parse().unwrap_or(0);
            Some(from_fn(|lane| pattern(lane, number).map(|from| from as u8)))
        };
        let route = PATTERNS.into_iter().find_map(&mut named).or_else(|| {
            let order = syntax.take_list("quad_perm")?;
            Some(from_fn(|lane| Some((lane & !3 | order.get(lane % 4)?) as u8)))
        })?;
        let [rows, banks] =
            ["row_mask", "bank_mask"].map(|name| syntax.take_number(name).unwrap_or(0xf));
        let is_enabled = |lane: &usize| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 == 1;
        let enabled = (0..LANES).filter(is_enabled).fold(0, |mask, lane| mask | 1 << lane);
        Some(Self { route, enabled, reads_zero: syntax.take_flag("bound_ctrl") })
    }

    /// Gives the lanes that the instruction is to write.
    pub fn apply(&self, source: &mut Lanes, is_wide: bool, exec: Bits) -> Bits {
        let found = self.move_word(&mut source.low, &mut source.unknown[0], exec);
        if is_wide {
            self.move_word(&mut source.high, &mut source.unknown[1], exec);
        }
        let written = self.enabled & if self.reads_zero { u64::MAX } else { found };
        Bits { value: exec.value & written, unknown: exec.unknown & written }
    }

    fn move_word(&self, row: &mut Row, unknown: &mut u64, exec: Bits) -> u64 {
        let found;
        (*row, found, *unknown) = gather(&self.route, row, *unknown, exec);
        found
    }
}

pub fn decode(syntax: &mut Syntax) -> Option<Step> {
    use Operand::Vector;
    Some(match (syntax.mnemonic, &syntax.operands()[..]) {
        ("v_readfirstlane_b32", &[result, Vector { first, .. }]) => Box::new(move |wave, _| {
            let exec = wave.exec();
            let lane = exec.possibly_set().trailing_zeros() % 64;
            read_lane(
                wave,
                result,
                first,
                Bits::known_if(exec.unknown >> lane & 1 == 0, lane.into()),
            );
        }),
        ("v_readlane_b32", &[result, Vector { first, .. }, lane]) => {
            Box::new(move |wave, _| read_lane(wave, result, first, wave.read(lane)))
        }
        ("v_writelane_b32", &[Vector { first, .. }, value, lane]) => Box::new(move |wave, _| {
            let (value, lane) = (wave.read(value), wave.read(lane));
            let written = Bits::known_if(lane.unknown == 0, 1 << (lane.value % 64));
            let unknown = if value.unknown == 0 { 0 } else { u64::MAX };
            wave.write_row(first, &[value.value as u32; LANES], unknown, written);
        }),
        ("v_swap_b32", &[Vector { first: a, .. }, Vector { first: b, .. }]) => swap(a, b, 0),
        ("v_permlane16_swap_b32", &[Vector { first: a, .. }, Vector { first: b, .. }]) => {
            swap(a, b, 16)
        }
        ("v_permlane32_swap_b32", &[Vector { first: a, .. }, Vector { first: b, .. }]) => {
            swap(a, b, 32)
        }
        ("ds_swizzle_b32", &[Vector { first: result, .. }, Vector { first: data, .. }]) => {
            syntax.take("offset");
            let route = swizzle(syntax.immediate.into())?;
            Box::new(move |wave, _| {
                let (row, _, unknown) =
                    gather(&route, &wave.vectors[data], wave.unknown[data], wave.exec());
                wave.write_row(result, &row, unknown, wave.exec());
            })
        }
        (name @ ("ds_bpermute_b32" | "ds_permute_b32"), &[result, lanes, data]) => {
            let offset = syntax.take_number("offset").unwrap_or(0) as u32;
            permute(
                [result.vector()?, lanes.vector()?, data.vector()?],
                offset,
                name == "ds_permute_b32",
            )
        }
        _ => return None,
    })
}

fn read_lane(wave: &mut Wave, result: Operand, register: usize, lane: Bits) {
    let (place, is_chosen) = (lane.value as usize % LANES, lane.unknown == 0);
    let is_known = is_chosen && wave.unknown[register] >> place & 1 == 0;
    wave.write(result, Bits::known_if(is_known, wave.vectors[register][place].into()));
}

/// Exchanges each lane of `a` that has the bit `distance` with the lane of `b` that is so far below it.
fn swap(a: usize, b: usize, distance: usize) -> Step {
    let upper = (0..LANES)
        .filter(|lane| lane & distance == distance)
        .fold(0u64, |mask, lane| mask | 1 << lane);
    let route = from_fn(|lane| Some((lane ^ distance) as u8));
    Box::new(move |wave, _| {
        let exec = wave.exec();
        let moved =
            [b, a].map(|from| gather(&route, &wave.vectors[from], wave.unknown[from], exec));
        for ((register, lanes), (row, found, unknown)) in
            [(a, upper), (b, upper >> distance)].into_iter().zip(moved)
        {
            let active = Bits { value: exec.value & lanes, unknown: exec.unknown & lanes };
            wave.write_row(register, &row, unknown | !found, active);
        }
    })
}

fn swizzle(control: usize) -> Option<Route> {
    let from = |lane: usize| match control >> 15 {
        1 => lane & !3 | control >> (lane % 4 * 2) & 3,
        _ => lane & 32 | ((lane & control | control >> 5) ^ control >> 10) & 31,
    };
    // The rest are rotations and FFT patterns.
    (control < 0xc000).then(|| from_fn(|lane| Some(from(lane) as u8)))
}

/// Each lane names another by its address: to read from, or to write to if it `pushes`.
fn permute([result, lanes, data]: [usize; 3], offset: u32, pushes: bool) -> Step {
    Box::new(move |wave, _| {
        let exec = wave.exec();
        let named =
            wave.vectors[lanes].map(|address| (address.wrapping_add(offset) / 4 % 64) as u8);
        let (mut route, mut lost) = (named.map(Some), wave.unknown[lanes]);
        if pushes {
            route = [None; LANES];
            each_lane(exec.possibly_set())
                .for_each(|lane| route[usize::from(named[lane])] = Some(lane as u8));
            lost = if lost & exec.possibly_set() == 0 { 0 } else { u64::MAX };
        }
        let (row, _, unknown) = gather(&route, &wave.vectors[data], wave.unknown[data], exec);
        wave.write_row(result, &row, unknown | lost, exec);
    })
}
