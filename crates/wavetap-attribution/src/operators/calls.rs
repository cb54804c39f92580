//! Reads the calls of operators, with the ranges among them.

use foldhash::HashMap;
use wavetap_base::names;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{RangeKind, operators, ranges};
use wavetap_store::{Recording, Result};

use super::OperatorNames;
use super::inputs::{self, Shape, Signature};
use crate::each_batch;
use crate::range_stacks::Kind;
use crate::trie::{Path, Trie};

/// About 200 MB, and several hundred steps of a large model.
const MOST_CALLS: usize = 2_000_000;

#[derive(Clone, Copy)]
pub enum Callee {
    /// A position in `Calls::signatures`.
    Operator(u32),
    /// Its name, as a path of one item in `Calls::module_names`.
    Module(Path),
    Other,
}

pub struct Call {
    pub process: i64,
    pub tid: i64,
    pub range_id: i64,
    pub start: i64,
    pub end: i64,
    pub callee: Callee,
    pub sequence: Option<i64>,
}

#[derive(Default)]
pub struct Calls {
    pub all: Vec<Call>,
    pub signatures: Vec<Signature>,
    pub module_names: Trie<String>,
    /// The shape of a convolution's output by those of its input and weights, which is seen where
    /// another operator takes that output. `None` if several were.
    pub convolution_outputs: HashMap<[Shape; 2], Option<Shape>>,
    /// There were too many to keep them all.
    pub is_cut: bool,
    signature_of: HashMap<String, u32>,
    /// By process and `op_id`, the signatures of the convolutions whose output has not been seen.
    convolutions: HashMap<(i64, i64), u32>,
}

impl Calls {
    pub fn read(recording: &Recording, names: &OperatorNames) -> Result<Self> {
        let mut this = Self::default();
        if !names.extents.is_empty() {
            this.read_ranges(recording, names)?;
            this.read_imported_details(recording)?;
        }
        Ok(this)
    }

    fn read_ranges(&mut self, recording: &Recording, operators: &OperatorNames) -> Result<()> {
        let (most, mut counts) =
            (MOST_CALLS / operators.extents.len(), HashMap::<i64, usize>::default());
        each_batch(&recording.whole(), &ranges::TABLE, &[], |batch| {
            let rows = ranges::Columns(batch);
            let (processes, threads, ids) = (rows.process(), rows.tid(), rows.range_id());
            let (starts, ends, kinds) = (rows.start_ns(), rows.end_ns(), rows.kind());
            let (names, domains) = (rows.name(), rows.domain());
            for row in (0..batch.num_rows()).filter(|&row| kinds.value(row) == RangeKind::Push) {
                let (process, start) = (processes.value(row), starts.value(row));
                let end = ends.get(row).unwrap_or(i64::MAX);
                let extent = operators.extents.get(&process);
                if extent.is_none_or(|&(first, last)| end < first || start > last) {
                    continue;
                }
                let count = counts.entry(process).or_default();
                *count += 1;
                if *count > most {
                    self.is_cut = true;
                    continue;
                }
                let range = names.value(row);
                let callee = match Kind::of(names::operator(range), domains.get(row), operators) {
                    (Kind::Operator, name) => {
                        Callee::Operator(self.add_operator(process, name, range))
                    }
                    (Kind::Module, name) => Callee::Module(self.module_names.add([name.into()])),
                    _ => Callee::Other,
                };
                let sequence = inputs::detail(range, "seq").and_then(|number| number.parse().ok());
                let (tid, range_id) = (threads.value(row), ids.value(row));
                self.all.push(Call { process, tid, range_id, start, end, callee, sequence });
            }
        })
    }

    fn signature(&mut self, name: &str, inputs: [&str; 3]) -> u32 {
        let key = [name, inputs[0], inputs[1], inputs[2]].join("\0");
        *self.signature_of.entry(key).or_insert_with(|| {
            self.signatures.push(Signature::parse(name, inputs));
            self.signatures.len() as u32 - 1
        })
    }

    /// `range` is its whole name, with any details that `emit_nvtx` added.
    fn add_operator(&mut self, process: i64, name: &str, range: &str) -> u32 {
        let signature =
            self.signature(name, [inputs::detail(range, "sizes").unwrap_or(""), "", ""]);
        if !self.convolutions.is_empty() {
            for (input, producer) in inputs::producers(range).enumerate() {
                let producer = producer.and_then(|id| self.convolutions.remove(&(process, id)));
                let output = self.signatures[signature as usize].shapes.get(input).cloned();
                if let Some((producer, output)) = producer.zip(output) {
                    self.note_convolution_output(producer, 0, output);
                }
            }
        }
        if name == "aten::convolution_backward" {
            let gradient = self.signatures[signature as usize].shapes.first().cloned();
            self.note_convolution_output(signature, 1, gradient.unwrap_or_default());
        } else if name.starts_with("aten::conv")
            && let Some(id) = inputs::detail(range, "op_id").and_then(|id| id.parse().ok())
        {
            self.convolutions.insert((process, id), signature);
        }
        signature
    }

    /// The convolution's input is at this position among its shapes, and its weights at the next.
    fn note_convolution_output(&mut self, signature: u32, input: usize, output: Shape) {
        let shapes = &self.signatures[signature as usize].shapes;
        let Some([input, weights]) = shapes.get(input..input + 2) else { return };
        // A view of the output may have any shape.
        if output.len() == input.len() && output.first() == input.first() {
            let known = self.convolution_outputs.entry([input.clone(), weights.clone()]);
            known.or_insert_with(|| Some(output.clone())).take_if(|known| *known != output);
        }
    }

    fn read_imported_details(&mut self, recording: &Recording) -> Result<()> {
        self.all.sort_by_key(|call| (call.process, call.range_id));
        each_batch(recording, &operators::TABLE, &[], |batch| {
            let rows = operators::Columns(batch);
            let (processes, ids, sequences) = (rows.process(), rows.range_id(), rows.sequence());
            let inputs = [rows.shapes(), rows.types(), rows.scalars()];
            for row in 0..batch.num_rows() {
                let key = (processes.value(row), ids.value(row));
                if let Ok(at) = self.all.binary_search_by_key(&key, |it| (it.process, it.range_id))
                    && let Callee::Operator(plain) = self.all[at].callee
                {
                    let name = self.signatures[plain as usize].name.clone();
                    let inputs = inputs.map(|column| column.get(row).unwrap_or_default());
                    self.all[at].callee = Callee::Operator(self.signature(&name, inputs));
                    self.all[at].sequence = sequences.get(row);
                }
            }
        })
    }
}
