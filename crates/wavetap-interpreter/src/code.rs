//! Instructions, decoded as they are first reached.

use foldhash::HashMap;
use wavetap_vendor::rocm::comgr::Disassembler;

use crate::machine::{Gap, Machine, Step};
use crate::syntax::{Operand, Syntax};
use crate::{access, control, scalar, unmodelled, vector};

const LONGEST_INSTRUCTION: usize = 16;
/// In instructions' worth.
const WORK_TO_DECODE: u64 = 40;

pub trait Disassemble {
    /// The text and the size of the instruction with which `code` begins.
    fn instruction(&mut self, code: &[u8]) -> Option<(String, u64)>;
}

impl Disassemble for Disassembler {
    fn instruction(&mut self, code: &[u8]) -> Option<(String, u64)> {
        Disassembler::instruction(self, code)
    }
}

pub(crate) struct Decoded {
    pub address: u64,
    pub bytes: u64,
    pub mnemonic: Box<str>,
    /// Its results are unknown.
    pub is_inexact: bool,
    /// The instruction after it begins a basic block.
    pub ends_block: bool,
    /// Where it may jump, if the instruction itself says.
    pub target: Option<u64>,
    pub step: Step,
}

/// A launch's code. It is decoded afresh for each, since another module may come to the same address.
pub struct Code<'a> {
    disassembler: &'a mut dyn Disassemble,
    places: HashMap<u64, usize>,
    pub(crate) instructions: Vec<Decoded>,
}

impl<'a> Code<'a> {
    pub fn new(disassembler: &'a mut dyn Disassemble) -> Self {
        Self { disassembler, places: HashMap::default(), instructions: Vec::new() }
    }

    /// The instruction's place in `instructions`, where `likely` is tried first.
    #[inline]
    pub(crate) fn find(&mut self, address: u64, likely: usize, machine: &mut Machine) -> usize {
        if self.instructions.get(likely).is_some_and(|known| known.address == address) {
            return likely;
        }
        self.places.get(&address).copied().unwrap_or_else(|| self.add(address, machine))
    }

    #[cold]
    fn add(&mut self, address: u64, machine: &mut Machine) -> usize {
        let (mut code, mut marks) = ([0; LONGEST_INSTRUCTION], [0; LONGEST_INSTRUCTION]);
        machine.global.load(address, &mut code, &mut marks);
        machine.work += WORK_TO_DECODE;
        let known = marks.iter().take_while(|&&mark| mark == 0).count();
        let (text, bytes) = self.disassembler.instruction(&code[..known]).unwrap_or_default();
        let syntax = Syntax::parse(&text, u16::from_le_bytes([code[0], code[1]]));
        let modelled = DECODERS.iter().find_map(|decode| {
            let mut syntax = syntax.clone();
            decode(&mut syntax).filter(|_| syntax.is_understood())
        });
        let has_strange_operand = syntax.operands().contains(&Operand::Other)
            && !control::has_own_syntax(syntax.mnemonic);
        let is_inexact = has_strange_operand
            || modelled.is_none()
            || !machine.plays_gpu && vector::is_approximate(syntax.mnemonic);
        let step = match modelled {
            Some(step) => step,
            None if bytes == 0 => {
                Box::new(|wave: &mut _, machine: &mut Machine| machine.lose(wave, Gap::Undecodable))
            }
            None => unmodelled::decode(&mut syntax.clone()),
        };
        self.instructions.push(Decoded {
            address,
            bytes,
            mnemonic: syntax.mnemonic.into(),
            is_inexact,
            ends_block: control::ends_block(syntax.mnemonic),
            target: control::target(&syntax, address + bytes),
            step,
        });
        self.places.insert(address, self.instructions.len() - 1);
        self.instructions.len() - 1
    }
}

const DECODERS: [fn(&mut Syntax) -> Option<Step>; 4] =
    [vector::decode, scalar::decode, access::decode, control::decode];
