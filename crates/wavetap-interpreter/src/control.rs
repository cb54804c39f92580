//! Branches, calls, barriers, and the registers that change how other instructions behave.

use crate::machine::{Gap, Step};
use crate::syntax::{Operand, PRIVATE_APERTURE, SHARED_APERTURE, Syntax};
use crate::wave::{Bits, State, Wave};

/// They only order, delay or flush, which an interpreter that does one thing at a time need not.
const WITHOUT_EFFECT: [&str; 14] = [
    "s_nop",
    "v_nop",
    "ds_nop",
    "s_waitcnt",
    "s_sleep",
    "s_wakeup",
    "s_setprio",
    "s_sendmsg",
    "s_ttracedata",
    "s_icache_",
    "s_dcache_",
    "buffer_wb",
    "buffer_inv",
    "s_atc_probe",
];

type Condition = fn(&Wave) -> Option<bool>;

const BRANCHES: [(&str, Condition); 7] = [
    ("s_branch", |_| Some(true)),
    ("s_cbranch_scc1", |wave| wave.condition),
    ("s_cbranch_scc0", |wave| wave.condition.map(|is_set| !is_set)),
    ("s_cbranch_vccnz", |wave| wave.read(Operand::VCC).is_nonzero()),
    ("s_cbranch_vccz", |wave| wave.read(Operand::VCC).is_nonzero().map(|is_set| !is_set)),
    ("s_cbranch_execnz", |wave| wave.exec().is_nonzero()),
    ("s_cbranch_execz", |wave| wave.exec().is_nonzero().map(|is_set| !is_set)),
];

/// The hardware registers that are modelled.
const MODE: u16 = 1;
const MEMORY_BASES: u16 = 15;

pub fn ends_block(mnemonic: &str) -> bool {
    let jumps = ["s_branch", "s_cbranch", "s_setpc", "s_swappc", "s_call", "s_endpgm"];
    jumps.iter().any(|jump| mnemonic.starts_with(jump))
}

/// Whether it has operands that are neither registers nor numbers, and yet is modelled.
pub fn has_own_syntax(mnemonic: &str) -> bool {
    let others = ["s_setreg", "s_set_gpr_idx"];
    WITHOUT_EFFECT.iter().chain(&others).any(|name| mnemonic.starts_with(name))
}

fn distance(syntax: &Syntax) -> i64 {
    i64::from(syntax.immediate as i16) * 4
}

/// `next` is the address of the instruction after it.
pub fn target(syntax: &Syntax, next: u64) -> Option<u64> {
    let is_branch = BRANCHES.iter().any(|(name, _)| *name == syntax.mnemonic);
    is_branch.then(|| next.wrapping_add_signed(distance(syntax)))
}

pub fn decode(syntax: &mut Syntax) -> Option<Step> {
    let (mnemonic, distance) = (syntax.mnemonic, distance(syntax));
    if WITHOUT_EFFECT.iter().any(|name| mnemonic.starts_with(name)) {
        *syntax = Syntax::parse(mnemonic, 0);
        return Some(Box::new(|_, _| {}));
    }
    if let Some(&(_, is_taken)) = BRANCHES.iter().find(|(name, _)| *name == mnemonic) {
        return Some(Box::new(move |wave, machine| match is_taken(wave) {
            Some(true) => wave.address = wave.address.wrapping_add_signed(distance),
            Some(false) => {}
            None => machine.lose(wave, Gap::Branch),
        }));
    }
    let field = Field::of(syntax.immediate);
    let indexed = (syntax.immediate >> 8 & 0xf) as u8;
    Some(match (mnemonic, &syntax.operands()[..]) {
        ("s_endpgm", _) => Box::new(|wave, _| wave.state = State::Ended),
        ("s_barrier", _) => Box::new(|wave, _| wave.state = State::AtBarrier),
        ("s_trap", _) => Box::new(|wave, machine| machine.lose(wave, Gap::Trap)),
        ("s_getpc_b64", &[link]) => {
            Box::new(move |wave, _| wave.write(link, Bits::known(wave.address)))
        }
        ("s_setpc_b64", &[target]) => jump(Operand::Off, target),
        ("s_swappc_b64", &[link, target]) => jump(link, target),
        ("s_call_b64", &[link, _]) => Box::new(move |wave, _| {
            wave.write(link, Bits::known(wave.address));
            wave.address = wave.address.wrapping_add_signed(distance);
        }),
        ("s_set_gpr_idx_on", &[index, _]) => Box::new(move |wave, _| {
            wave.write(Operand::M0, wave.read(index));
            wave.indexed = indexed;
        }),
        ("s_set_gpr_idx_idx", &[index]) => {
            Box::new(move |wave, _| wave.write(Operand::M0, wave.read(index)))
        }
        ("s_set_gpr_idx_off", _) => Box::new(|wave, _| wave.indexed = 0),
        ("s_getreg_b32", &[result, _]) => {
            Box::new(move |wave, _| wave.write(result, field.read(wave)))
        }
        ("s_setreg_b32" | "s_setreg_imm32_b32", &[_, value]) => {
            Box::new(move |wave, _| field.write(wave, wave.read(value)))
        }
        _ => return None,
    })
}

fn jump(link: Operand, target: Operand) -> Step {
    Box::new(move |wave, machine| {
        let Some(target) = wave.read(target).get() else { return machine.lose(wave, Gap::Branch) };
        wave.write(link, Bits::known(wave.address));
        wave.address = target;
    })
}

/// Some bits of a hardware register.
#[derive(Clone, Copy)]
struct Field {
    register: u16,
    shift: u16,
    mask: u64,
}

impl Field {
    fn of(immediate: u16) -> Self {
        let width = (immediate >> 11) + 1;
        Self { register: immediate & 0x3f, shift: immediate >> 6 & 0x1f, mask: (1 << width) - 1 }
    }

    fn read(self, wave: &Wave) -> Bits {
        let whole = match (self.register, wave.float_mode) {
            (MODE, Some(mode)) => Bits { value: mode.into(), unknown: !0xff },
            (MEMORY_BASES, _) => Bits::known(SHARED_APERTURE >> 32 | PRIVATE_APERTURE >> 48),
            _ => Bits::UNKNOWN,
        };
        Bits {
            value: whole.value >> self.shift & self.mask,
            unknown: whole.unknown >> self.shift & self.mask,
        }
    }

    fn write(self, wave: &mut Wave, bits: Bits) {
        let changed = (self.mask << self.shift) as u8;
        if self.register == MODE && changed != 0 {
            let is_known = (bits.unknown << self.shift) as u8 & changed == 0;
            let new = (bits.value << self.shift) as u8 & changed;
            wave.float_mode = wave.float_mode.filter(|_| is_known).map(|old| old & !changed | new);
        }
    }
}
