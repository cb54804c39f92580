//! A process's Python stacks: what the agent's ids stand for, and the rows of `python_frames`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use wavetap_cpython::{Definition, LineTable, SampledFrame, Target};
use wavetap_store::schema::python_frames;

use crate::output::Rows;

/// Past this many frames, stacks are forgotten, and one that recurs in a sample gets a new id.
const MOST_KNOWN_FRAMES: usize = 1 << 20;
const GAP: &str = "(frames left out)";

/// Innermost frame first.
pub struct Stack {
    frames: Rc<[SampledFrame]>,
    /// The slice of the output that has its rows, and its id there.
    written: Cell<Option<(u64, i64)>>,
}

struct Code {
    function: Arc<str>,
    file: Arc<str>,
    lines: LineTable,
}

#[derive(Default)]
pub struct PythonStacks {
    process: i64,
    pub target: Option<Target>,
    codes: HashMap<u32, Code>,
    /// By the agent's id.
    defined: HashMap<u32, Rc<Stack>>,
    /// Stacks that differ only within their lines are one.
    known: HashMap<Rc<[SampledFrame]>, Rc<Stack>>,
    known_frames: usize,
    last_id: i64,
}

impl PythonStacks {
    pub fn new(process: i64) -> Self {
        Self { process, ..Self::default() }
    }

    /// `None` if it makes no sense.
    pub fn define(&mut self, definition: Definition) -> Option<()> {
        match definition {
            Definition::Code(id, code) => {
                let lines =
                    LineTable::decode(self.target?.version, &code.line_table, code.first_line);
                self.codes.insert(
                    id.0,
                    Code { function: code.name.into(), file: code.file.into(), lines },
                );
            }
            Definition::Stack(id, stack) => {
                let frames = stack.frames.iter().map(|frame| {
                    let Code { function, file, lines } = self.codes.get(&frame.code.0)?;
                    Some(SampledFrame {
                        function: function.clone(),
                        file: file.clone(),
                        line: lines.line(frame.offset),
                    })
                });
                let stack = self.intern(frames.collect::<Option<_>>()?, stack.gap_after);
                self.defined.insert(id.0, stack);
            }
            Definition::Doubt(_) => {}
        }
        Some(())
    }

    /// Where some of its functions are, which shows where its packages are.
    pub fn files(&self) -> Vec<PathBuf> {
        let files = BTreeSet::from_iter(self.codes.values().map(|code| &*code.file));
        files.into_iter().map(PathBuf::from).collect()
    }

    pub fn intern(&mut self, mut frames: Vec<SampledFrame>, gap_after: Option<u16>) -> Rc<Stack> {
        if let Some(kept) = gap_after {
            let gap = SampledFrame { function: GAP.into(), file: "".into(), line: None };
            frames.insert(frames.len().min(kept.into()), gap);
        }
        if let Some(known) = self.known.get(&frames[..]) {
            return known.clone();
        }
        self.known_frames += frames.len();
        if self.known_frames > MOST_KNOWN_FRAMES {
            (self.known, self.known_frames) = Default::default();
        }
        let stack = Rc::new(Stack { frames: frames.into(), written: Cell::new(None) });
        self.known.insert(stack.frames.clone(), stack.clone());
        stack
    }

    /// The recording's id for the agent's. Its rows are written, unless this `slice` of the output has them.
    #[inline(always)]
    pub fn id_of_defined(&mut self, id: u32, slice: u64, rows: &mut Rows) -> Option<i64> {
        let stack = (id != 0).then(|| self.defined.get(&id).cloned())??;
        Some(self.id(&stack, slice, rows))
    }

    pub fn id(&mut self, stack: &Stack, slice: u64, rows: &mut Rows) -> i64 {
        if let Some((_, id)) = stack.written.get().filter(|(written_in, _)| *written_in == slice) {
            return id;
        }
        self.last_id += 1;
        stack.written.set(Some((slice, self.last_id)));
        for (position, frame) in (0..).zip(stack.frames.iter().rev()) {
            rows.python_frames.push(python_frames::Row {
                process: self.process,
                python_stack_id: self.last_id,
                position,
                function: &frame.function,
                file: &frame.file,
                line: frame.line.map(i64::from),
            });
        }
        self.last_id
    }
}
