//! What each call of an operator ran on, and which forward operator each backward one undoes.

mod calls;
mod inputs;
mod names;

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use wavetap_model::{Caveat, CaveatKind};
use wavetap_store::{Recording, Result};

use self::calls::{Call, Callee, Calls};
pub use self::inputs::{Shape, Signature};
pub use self::names::OperatorNames;
use crate::products;
use crate::range_stacks::BACKWARD;
use crate::trie::{Path, Trie};

/// What surrounds a range, itself included. Calls are given by their positions.
#[derive(Clone, Copy, Default)]
struct Around {
    modules: Path,
    operator: Option<u32>,
    product: Option<u32>,
    backward: Option<u32>,
}

/// The operators and modules that a launch was made in.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Outside a backward pass its own, and within one those of the forward operator.
    pub modules: Path,
    /// The signatures of the innermost operator, and of the innermost product.
    pub operator: Option<u32>,
    pub product: Option<u32>,
    pub is_backward: bool,
}

#[derive(Default)]
pub struct Operators {
    calls: Calls,
    /// For each call.
    around: Vec<Around>,
    /// For each backward call, its forward one.
    forward_of: HashMap<u32, u32>,
    /// Products that only prepare another's inputs and call it, as under autocast.
    wrappers: HashSet<u32>,
    pub modules: Trie<String>,
}

/// `MmBackward0` and `aten::mm` are both `mm`.
fn stem(operator: &str) -> String {
    let name = operator.rsplit([':', ' ']).next().unwrap_or(operator);
    name.split("Backward").next().unwrap_or(name).replace('_', "").to_ascii_lowercase()
}

impl Operators {
    pub fn read(recording: &Recording, names: &OperatorNames) -> Result<Self> {
        let mut this = Self { calls: Calls::read(recording, names)?, ..Self::default() };
        let all = &this.calls.all;
        let mut order = Vec::from_iter(0..all.len() as u32);
        order.sort_by_key(|&at| {
            let Call { process, start, end, range_id, .. } = all[at as usize];
            (process, start, Reverse(end), range_id)
        });
        this.nest(&order);
        this.link(&order);
        Ok(this)
    }

    pub fn is_empty(&self) -> bool {
        self.calls.all.is_empty()
    }

    fn signature_of(&self, call: u32) -> Option<u32> {
        match self.calls.all[call as usize].callee {
            Callee::Operator(signature) => Some(signature),
            _ => None,
        }
    }

    pub fn signature(&self, signature: u32) -> &Signature {
        &self.calls.signatures[signature as usize]
    }

    /// `order` has outer calls before inner ones.
    fn nest(&mut self, order: &[u32]) {
        let Calls { all, signatures, module_names, .. } = &self.calls;
        let is_product = Vec::from_iter(signatures.iter().map(products::is_product));
        let mut open_by_thread = HashMap::<(i64, i64), Vec<u32>>::default();
        self.around = vec![Around::default(); all.len()];
        for &at in order {
            let call = &all[at as usize];
            let open = open_by_thread.entry((call.process, call.tid)).or_default();
            while open.pop_if(|outer| all[*outer as usize].end <= call.start).is_some() {}
            let mut around = open.last().map(|&it| self.around[it as usize]).unwrap_or_default();
            match call.callee {
                Callee::Operator(signature) => {
                    around.operator = Some(at);
                    if is_product[signature as usize] {
                        self.wrappers.extend(around.product.replace(at));
                    }
                    if signatures[signature as usize].name.starts_with(BACKWARD) {
                        around.backward = Some(at);
                    }
                }
                Callee::Module(name) => {
                    if let Some((name, _)) = module_names.split_last(name) {
                        around.modules = self.modules.push(around.modules, name.clone());
                    }
                }
                Callee::Other => {}
            }
            self.around[at as usize] = around;
            open.push(at);
        }
    }

    /// A number goes up once an operator has added to autograd's graph, so of a thread's operators
    /// with one number, the last to start is the one that did.
    fn link(&mut self, order: &[u32]) {
        let mut forward_by_number = HashMap::<(i64, i64), Vec<u32>>::default();
        for &at in order {
            let Call { process, tid, sequence: Some(number), .. } = self.calls.all[at as usize]
            else {
                continue;
            };
            let candidates = forward_by_number.entry((process, number)).or_default();
            let backward = self.around[at as usize].backward;
            // `emit_nvtx` gives the number only to the operator directly inside autograd's range.
            match backward.filter(|&backward| self.is_same_node(backward, at)) {
                Some(backward) => {
                    self.forward_of.extend(self.choose(candidates, at).map(|it| (backward, it)));
                }
                None => {
                    candidates.retain(|&other| self.calls.all[other as usize].tid != tid);
                    candidates.push(at);
                }
            }
        }
    }

    /// Whether `call` is autograd's range `backward`, or the operator that the range is named for.
    fn is_same_node(&self, backward: u32, call: u32) -> bool {
        let name = |call| {
            let name = &*self.signature(self.signature_of(call)?).name;
            Some(name.strip_prefix(BACKWARD).unwrap_or(name))
        };
        name(backward) == name(call)
    }

    fn stem_of(&self, call: u32) -> Option<String> {
        self.signature_of(call).map(|signature| stem(&self.signature(signature).name))
    }

    /// Each thread counts for itself, so where several have used a number, only the name can tell.
    fn choose(&self, candidates: &[u32], backward: u32) -> Option<u32> {
        let stem = self.stem_of(backward);
        let mut fitting =
            candidates.iter().filter(|&&it| candidates.len() == 1 || self.stem_of(it) == stem);
        fitting.next().copied().filter(|_| fitting.next().is_none())
    }

    /// Of a launch whose innermost range is this. With it, a number for the call of its product.
    pub fn origin(&self, process: i64, range_id: Option<i64>) -> (Origin, Option<u32>) {
        let find = |id| {
            self.calls.all.binary_search_by_key(&(process, id), |it| (it.process, it.range_id))
        };
        let Some(at) = range_id.and_then(|id| find(id).ok()) else { return Default::default() };
        let Around { modules, operator, product, backward } = self.around[at];
        let product = product.filter(|product| !self.wrappers.contains(product));
        let forward = backward.and_then(|backward| self.forward_of.get(&backward));
        let origin = Origin {
            modules: match forward {
                Some(&forward) if modules == Path::EMPTY => self.around[forward as usize].modules,
                _ => modules,
            },
            operator: operator.and_then(|call| self.signature_of(call)),
            product: product.and_then(|call| self.signature_of(call)),
            is_backward: backward.is_some(),
        };
        (origin, product)
    }

    pub fn convolution_output(&self, input: &Shape, weights: &Shape) -> Option<Shape> {
        self.calls.convolution_outputs.get(&[input.clone(), weights.clone()])?.clone()
    }

    pub fn caveat(&self) -> Option<Caveat> {
        self.calls.is_cut.then(|| {
            CaveatKind::Warning.says(
            "There are too many operators to follow, so the later ones have no shapes, and their \
             backward kernels no module. Choose fewer steps with --steps.",
        )
        })
    }
}
