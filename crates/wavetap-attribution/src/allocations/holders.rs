//! Names the code that made an allocation.

use foldhash::HashMap;
use serde::Serialize;
use wavetap_store::{Recording, Result};

use crate::Folding;
use crate::backward::Backward;
use crate::operators::OperatorNames;
use crate::python::PythonStacks;
use crate::range_stacks::{Kind, RangeStacks};
use crate::trie::Path;

/// Later holders are all the nameless one.
const MOST_HOLDERS: usize = 100_000;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Debug)]
pub struct Holder {
    /// The user's innermost Python frame, and the library's function that it called.
    pub line: Option<String>,
    pub call: Option<String>,
    /// The outermost operator.
    pub operator: Option<String>,
    /// The innermost of the program's own ranges, where there is no line.
    pub range: Option<String>,
}

/// Gives each holder a number. The nameless one has 0.
pub struct Holders {
    python: PythonStacks,
    backward: Backward,
    ranges: RangeStacks,
    pub all: Vec<Holder>,
    number_of: HashMap<Holder, u32>,
    by_stacks: HashMap<[Path; 3], u32>,
}

impl Holders {
    pub fn read(recording: &Recording, folding: &Folding) -> Result<Self> {
        let python = PythonStacks::read(recording, folding)?;
        Ok(Self {
            backward: Backward::read(recording, &python)?,
            ranges: RangeStacks::read(recording, &OperatorNames::read(recording)?)?,
            python,
            all: vec![Holder::default()],
            number_of: HashMap::from_iter([(Holder::default(), 0)]),
            by_stacks: HashMap::default(),
        })
    }

    pub fn number(
        &mut self,
        process: i64,
        tid: Option<i64>,
        time: i64,
        [python, ranges]: [Option<i64>; 2],
    ) -> u32 {
        let (own, ranges) =
            (self.python.table.path(process, python), self.ranges.table.path(process, ranges));
        let is_backward = self.backward.is_backward(process, tid, own)
            || (own == Path::EMPTY && self.ranges.is_backward(ranges));
        let caller = if is_backward {
            self.backward.caller((process, tid), None, Some(time))
        } else {
            Path::EMPTY
        };
        if let Some(&number) = self.by_stacks.get(&[caller, own, ranges]) {
            return number;
        }
        let (line, call) = self.python.line(&[caller, own]).map(|it| (it.line, it.call)).unzip();
        let range = self
            .ranges
            .names(ranges, Kind::Range)
            .last()
            .filter(|_| line.is_none())
            .map(|&it| it.into());
        let operator = self.ranges.operators(ranges).first().map(|&it| it.into());
        let holder = Holder { line, call: call.flatten(), operator, range };
        if self.all.len() < MOST_HOLDERS && !self.number_of.contains_key(&holder) {
            self.number_of.insert(holder.clone(), self.all.len() as u32);
            self.all.push(holder.clone());
        }
        if self.by_stacks.len() == 10 * MOST_HOLDERS {
            self.by_stacks.clear();
        }
        let number = self.number_of.get(&holder).copied().unwrap_or(0);
        self.by_stacks.insert([caller, own, ranges], number);
        number
    }
}
