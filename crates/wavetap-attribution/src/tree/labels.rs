//! Where in a tree a launch belongs.

use wavetap_model::{Caveat, CaveatKind, Census};
use wavetap_store::{Recording, Result};

use super::{Level, Options};
use crate::backward::Backward;
use crate::borrowed::BorrowedRanges;
use crate::operators::{OperatorNames, Operators, Origin};
use crate::python::{Frame, PythonStacks};
use crate::range_stacks::{Kind, RangeStacks};
use crate::trie::Path;
use crate::work::Work;

/// What a node stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Label {
    pub level: Level,
    pub name: String,
    pub frame: Option<Frame>,
}

/// All that a launch's labels depend on, in a form that is quick to look up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    /// The stack that called `backward()`, and the launching thread's own.
    python: [Path; 2],
    ranges: Path,
    borrowed_ranges: Path,
    origin: Origin,
    is_on_autograd_thread: bool,
}

#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub ranges: &'a RangeStacks,
    pub operators: &'a Operators,
    pub names: &'a OperatorNames,
}

pub struct Labeller<'a> {
    sources: Sources<'a>,
    by: &'a [Level],
    shows_shapes: bool,
    python: PythonStacks,
    backward: Backward,
    borrowed: BorrowedRanges,
    /// For each path of `sources.ranges`.
    is_in_autograd: Vec<bool>,
}

impl<'a> Labeller<'a> {
    pub fn new(
        recording: &Recording,
        census: &Census,
        sources: Sources<'a>,
        by: &'a [Level],
        options: &Options,
    ) -> Result<Self> {
        let python = PythonStacks::read(recording, &options.folding)?;
        let backward = Backward::read(recording, &python)?;
        let borrowed = match by.contains(&Level::Range) {
            true => BorrowedRanges::read(recording, census, sources.names)?,
            false => BorrowedRanges::default(),
        };
        let paths = sources.ranges.table.trie.paths();
        let is_in_autograd = paths.map(|path| sources.ranges.is_backward(path)).collect();
        let shows_shapes = options.shows_shapes;
        Ok(Self { sources, by, shows_shapes, python, backward, borrowed, is_in_autograd })
    }

    pub fn place(&self, work: &Work, origin: Origin) -> Place {
        let own = self.python.table.path(work.process, work.python_stack_id);
        let ranges = self.sources.ranges.table.path(work.process, work.stack_id);
        let is_on_autograd_thread = self.backward.is_backward(work.process, work.tid, own)
            || (self.is_in_autograd[ranges.0 as usize] && !self.backward.is_in_call(own));
        let caller = match is_on_autograd_thread {
            true => self.backward.caller(
                (work.process, work.tid),
                work.correlation_id,
                work.launch_time(),
            ),
            false => Path::EMPTY,
        };
        let borrowed_ranges = self.borrowed.of(work).unwrap_or_default();
        Place { python: [caller, own], ranges, borrowed_ranges, origin, is_on_autograd_thread }
    }

    pub fn is_backward(&self, place: &Place) -> bool {
        place.is_on_autograd_thread || self.is_in_autograd[place.ranges.0 as usize]
    }

    pub fn has_operators(&self, place: &Place) -> bool {
        let mut ranges = self.sources.ranges.table.trie.backwards(place.ranges);
        ranges.any(|((kind, _), _)| *kind != Kind::Range)
    }

    /// From the top of the tree down.
    pub fn labels(&self, place: &Place) -> Vec<Label> {
        let mut labels = Vec::new();
        for &level in self.by {
            let plain = |name: String| Label { level, name, frame: None };
            let own = match level {
                Level::Line => self.lines(place),
                Level::Module => self.modules(place).into_iter().map(plain).collect(),
                Level::Operator => self.operators(place).into_iter().map(plain).collect(),
                Level::Range => self.ranges(place).into_iter().map(plain).collect(),
            };
            // Further down, such work is simply its parent's own.
            if own.is_empty() && labels.is_empty() {
                labels.push(plain(self.absence(level, place).into()));
            }
            labels.extend(own);
        }
        labels
    }

    fn has_python(&self) -> bool {
        !self.python.table.trie.items().is_empty()
    }

    fn absence(&self, level: Level, place: &Place) -> &'static str {
        match level {
            Level::Line if place.is_on_autograd_thread && self.has_python() => {
                "(backward pass, caller not seen)"
            }
            Level::Line => "(no Python stack)",
            Level::Module => "(no module)",
            Level::Operator => "(no operator)",
            Level::Range => "(no range)",
        }
    }

    fn lines(&self, place: &Place) -> Vec<Label> {
        let label = |frame: &Frame| Label {
            level: Level::Line,
            name: self.python.label(frame),
            frame: Some(frame.clone()),
        };
        self.python.folded(&place.python).into_iter().map(label).collect()
    }

    /// A graph's kernel has the modules of its capture, and a backward kernel those of its forward operator.
    fn modules(&self, place: &Place) -> Vec<String> {
        let own = self.sources.ranges.names(place.ranges, Kind::Module);
        if own.is_empty() && place.origin.is_backward {
            return self
                .sources
                .operators
                .modules
                .list(place.origin.modules)
                .into_iter()
                .cloned()
                .collect();
        }
        own.into_iter().map(String::from).collect()
    }

    fn operators(&self, place: &Place) -> Vec<String> {
        let names = self.sources.ranges.operators(place.ranges);
        let mut labels = Vec::from_iter(names.iter().map(|&name| String::from(name)));
        let Origin { product, operator, .. } = place.origin;
        for signature in product.into_iter().chain(operator.filter(|_| self.shows_shapes)) {
            let signature = self.sources.operators.signature(signature);
            if let Some(at) = names.iter().rposition(|name| *name == signature.name) {
                labels[at] =
                    format!("{} {}", signature.name, signature.shapes_in_words()).trim_end().into();
            }
        }
        labels
    }

    fn ranges(&self, place: &Place) -> Vec<String> {
        let borrowed = self.borrowed.names.list(place.borrowed_ranges).into_iter().cloned();
        let own = self.sources.ranges.names(place.ranges, Kind::Range);
        borrowed.chain(own.into_iter().map(String::from)).collect()
    }

    pub fn caveats(&self, is_imported: bool, has_overflowed: bool) -> Vec<Caveat> {
        let mut caveats = Vec::new();
        if is_imported && self.by.contains(&Level::Line) && self.has_python() {
            caveats.push(crate::python::lines_of_imports());
        }
        let ranges_overflowed =
            self.sources.ranges.table.trie.has_overflowed && self.by != [Level::Line];
        if has_overflowed || ranges_overflowed || self.python.table.trie.has_overflowed {
            caveats.push(CaveatKind::Warning.says(
                "There are too many different stacks to keep apart, so some work is shown further up \
                 the tree than it belongs. Ranges with a number in their name are the usual cause.",
            ));
        }
        caveats
    }
}
