//! GPU time as a tree of Python lines, modules, operators or ranges.

mod labels;
mod nodes;

use foldhash::HashMap;
use regex::Regex;
use serde::Serialize;
use wavetap_model::{ByName, Caveat, CaveatKind, Census, Model, OTHER_NAMES};
use wavetap_store::Recording;
use wavetap_store::schema::{TableId, python_frames};

use self::labels::{Labeller, Place};
pub use self::nodes::{KernelTime, Node};
use crate::coverage::Coverage;
use crate::operators::{OperatorNames, Operators};
use crate::products::{Product, Products, Tally};
use crate::range_stacks::{Kind, RangeStacks};
use crate::trie::{Path, Trie};
use crate::work::{Cost, MOST_NAMES, each_work};
use crate::{Error, Folding};

/// Past this, the places that have been seen are forgotten, and kernels that are new to a node share a name.
const MOST_ENTRIES: usize = 1_000_000;

wavetap_vocabulary::vocabulary! {
    /// What a tree's nodes stand for. The first that a recording has is its default.
    Level {
        Line = "line",
        Module = "module",
        Operator = "operator",
        Range = "range",
    }
}

#[derive(Clone, Default, Debug)]
pub struct Options {
    /// Each level's nodes are under those of the one before. Empty for the default.
    pub by: Vec<Level>,
    pub folding: Folding,
    /// The whole run, and not its steady steps.
    pub is_whole_run: bool,
    /// Only the kernels whose names match.
    pub kernels: Option<Regex>,
    pub rank: Option<i64>,
    /// Tells all operators apart by their inputs' shapes, and not only products.
    pub shows_shapes: bool,
}

#[derive(Serialize, Debug)]
pub struct Tree {
    pub by: Vec<Level>,
    /// The part of the run, in words.
    pub covers: String,
    /// How many steady steps that is, if wavetap chose them.
    pub steps: Option<u64>,
    pub root: Node,
    /// Empty unless it is by module or operator.
    pub products: Vec<Product>,
    pub caveats: Vec<Caveat>,
}

impl Level {
    fn is_of_operators(self) -> bool {
        matches!(self, Self::Module | Self::Operator)
    }

    fn how_to_get(self) -> &'static str {
        match self {
            Self::Line => {
                "The recording has no Python stacks. `wavetap record` takes them from CPython 3.10 to \
                 3.14 unless it is given --no-stacks, and torch.profiler with with_stack=True."
            }
            Self::Module => {
                "No kernel was launched in an nn.Module's range. Record a PyTorch program with \
                 `wavetap record --operators`, or use torch.profiler with with_stack=True."
            }
            Self::Operator => {
                "No kernel was launched in an operator's range. Record a PyTorch program with \
                 `wavetap record --operators`."
            }
            Self::Range => {
                "No kernel was launched in a range. Mark the program's parts with NVTX or ROCTx."
            }
        }
    }
}

impl Tree {
    pub fn of(recording: &Recording, options: &Options) -> crate::Result<Self> {
        let (model, census) = (Model::of(recording)?, Census::of(recording)?);
        if let Some(rank) = options.rank
            && census.processes().all(|process| model.rank_of(process) != Some(rank))
        {
            return Err(Error::NoSuchRank(rank));
        }
        let names = OperatorNames::read(recording)?;
        let ranges = RangeStacks::read(recording, &names)?;
        let has = |level: &Level| match level {
            Level::Line => recording.has_rows(&python_frames::TABLE),
            Level::Module => ranges.has_any(Kind::Module),
            Level::Operator => ranges.has_any(Kind::Operator),
            Level::Range => ranges.has_any(Kind::Range),
        };
        let by = match &options.by[..] {
            [] => vec![Level::ALL.into_iter().find(has).unwrap_or(Level::Range)],
            chosen => chosen.to_vec(),
        };
        let mut caveats = Vec::from_iter(
            by.iter()
                .filter(|level| !has(level))
                .map(|it| CaveatKind::Warning.says(it.how_to_get())),
        );

        let needs_operators = by.iter().any(|level| level.is_of_operators());
        let is_chosen_here = !options.is_whole_run && !recording.selection().is_narrowed();
        let only_traced = is_chosen_here && needs_operators && names.has_windows;
        let coverage = if only_traced {
            let words = "the steps whose operators were traced".into();
            Coverage { words, ..Coverage::as_selected(recording) }
        } else if is_chosen_here {
            Coverage::steady(recording, &model, &census)?
        } else {
            Coverage::as_selected(recording)
        };
        let operators = match needs_operators {
            true => Operators::read(recording, &names)?,
            false => Operators::default(),
        };
        let sources = labels::Sources { ranges: &ranges, operators: &operators, names: &names };
        let labeller = Labeller::new(&coverage.recording, &census, sources, &by, options)?;

        let (mut kernel_names, mut products) = (ByName::new(MOST_NAMES), Tally::default());
        let other_names = kernel_names.index(OTHER_NAMES);
        let (mut trie, mut nodes) =
            (Trie::default(), HashMap::<Place, Option<(Path, bool)>>::default());
        let mut costs = HashMap::<(Path, u32, bool), Cost>::default();
        let mut is_chosen = HashMap::<u32, bool>::default();
        each_work(&coverage.recording, &mut kernel_names, |work, name| {
            let is_match = || options.kernels.as_ref().is_none_or(|pattern| pattern.is_match(name));
            if !*is_chosen.entry(work.name).or_insert_with(is_match)
                || options.rank.is_some_and(|rank| model.rank_of(work.process) != Some(rank))
            {
                return;
            }
            if nodes.len() == MOST_ENTRIES {
                nodes.clear();
            }
            let (origin, product_call) = operators.origin(work.process, work.range_id);
            let place = labeller.place(work, origin);
            let node = *nodes.entry(place).or_insert_with(|| {
                (!only_traced || labeller.has_operators(&place))
                    .then(|| (trie.add(labeller.labels(&place)), labeller.is_backward(&place)))
            });
            let Some((node, is_backward)) = node else { return };
            let has_room =
                costs.len() < MOST_ENTRIES || costs.contains_key(&(node, work.name, is_backward));
            let name = if has_room { work.name } else { other_names };
            *costs.entry((node, name, is_backward)).or_default() += work.cost;
            products.add(work, origin, product_call);
        })?;

        let (root, all) = nodes::assemble(&trie, costs, &kernel_names);
        caveats.extend(labeller.caveats(model.is_imported(), trie.has_overflowed));
        caveats.extend(operators.caveat());
        caveats.extend(all.caveats());
        // Where only some of an operator's kernels count, its rate would be wrong.
        let products = match options.kernels {
            None => Products::rate(products, &operators, &kernel_names, &model),
            Some(_) => Products::default(),
        };
        caveats.extend(products.caveats);
        if model.losses().iter().any(|loss| loss.kind == TableId::Ranges) && by != [Level::Line] {
            let text =
                "Ranges were lost, so some work is shown further up the tree than it belongs.";
            caveats.push(CaveatKind::Warning.says(text));
        }
        caveats.extend(model.caveats());
        let Coverage { words: covers, steps, .. } = coverage;
        Ok(Self { by, covers, steps, root, products: products.all, caveats })
    }
}
