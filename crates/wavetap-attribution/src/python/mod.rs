//! Python stacks, and the frames of them that are worth showing.

mod files;

use std::fmt;

use serde::Serialize;
use wavetap_model::{Caveat, CaveatKind};
use wavetap_store::Recording;
use wavetap_store::column::Nullable;
use wavetap_store::schema::python_frames;

use crate::each_batch;
use crate::stack_table::StackTable;
use crate::trie::Path;

/// Libraries' functions that only pass a call on, and so do not say what was called.
const FORWARDERS: [&str; 14] = [
    "__call__",
    "_call_impl",
    "_fn",
    "_use_grad",
    "_wrapped_call_impl",
    "_wrapper",
    "compile_wrapper",
    "decorate_autocast",
    "decorate_context",
    "inner",
    "new_forward",
    "wrapped",
    "wrapped_fn",
    "wrapper",
];

/// Which frames are hidden. By default, those of libraries.
#[derive(Clone, Default, Debug)]
pub struct Folding {
    pub keeps_all_frames: bool,
    /// A file whose path holds one of these is the user's own, wherever it is.
    pub own_paths: Vec<String>,
}

impl Folding {
    fn claims(&self, file: &str) -> bool {
        self.own_paths.iter().any(|own| file.contains(own))
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: Option<i64>,
    pub is_library: bool,
}

impl Frame {
    fn says_what_was_called(&self) -> bool {
        // Since Python 3.11 a name may have its class before it.
        let function = self.function.rsplit('.').next().unwrap_or_default();
        !FORWARDERS.contains(&function) && !self.file.starts_with('<')
    }
}

/// Libraries make functions from strings. So one that a library calls is taken for the library's, unless the
/// user's code above it is a string too, as under `python -c`.
fn drop_generated(frames: &mut Vec<&Frame>) {
    let (mut is_in_library, mut is_typed) = (false, false);
    frames.retain(|frame| {
        let is_string = frame.file == files::STRING;
        if is_string && is_in_library && !is_typed {
            return false;
        }
        is_in_library = frame.is_library;
        is_typed = if frame.is_library { is_typed } else { is_string };
        true
    });
}

/// What a stack comes down to for its user. Each frame reads `function (file:line)`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Debug)]
pub struct PythonLine {
    /// The innermost frame of the user's own code or, if it has none, of any.
    pub line: String,
    /// The library's function that the line called.
    pub call: Option<String>,
}

impl fmt::Display for PythonLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.line)?;
        self.call.iter().try_for_each(|call| write!(out, ", in {call}"))
    }
}

pub fn lines_of_imports() -> Caveat {
    CaveatKind::Note.says(
        "PyTorch's profiler gives one line for each function, which is usually its first. \
         `wavetap record` gives the line that made each call.",
    )
}

#[derive(Default)]
pub struct PythonStacks {
    pub table: StackTable<Frame>,
    folding: Folding,
    /// The folder that all the user's files are in.
    own_folder: String,
}

impl PythonStacks {
    pub fn read(recording: &Recording, folding: &Folding) -> wavetap_store::Result<Self> {
        let mut table = StackTable::default();
        each_batch(recording, &python_frames::TABLE, &[], |batch| {
            let rows = python_frames::Columns(batch);
            let (processes, ids, positions) =
                (rows.process(), rows.python_stack_id(), rows.position());
            let (functions, paths, lines) = (rows.function(), rows.file(), rows.line());
            for row in 0..batch.num_rows() {
                let (function, file) = (functions.value(row), paths.value(row));
                let frame = Frame {
                    function: function.into(),
                    file: file.into(),
                    line: lines.get(row),
                    is_library: !folding.claims(file) && files::is_library(file, function),
                };
                table.add_row(processes.value(row), ids.value(row), positions.value(row), frame);
            }
        })?;
        table.finish_stack();
        let own = table.trie.items().iter().filter(|frame| !frame.is_library);
        let own =
            own.map(|frame| &*frame.file).filter(|it| files::within_installation(it).is_none());
        let own_folder = files::common_folder(own).into();
        Ok(Self { table, folding: folding.clone(), own_folder })
    }

    /// `function (file:line)`, with a short path.
    pub fn label(&self, frame: &Frame) -> String {
        let Frame { function, file, line, .. } = frame;
        let short = files::within_installation(file).or(file.strip_prefix(&self.own_folder));
        let line = line.map_or(String::new(), |line| format!(":{line}"));
        format!("{function} ({}{line})", short.unwrap_or(file))
    }

    fn frames(&self, paths: &[Path]) -> Vec<&Frame> {
        let mut frames = Vec::from_iter(paths.iter().flat_map(|&path| self.table.trie.list(path)));
        if !self.folding.keeps_all_frames && !self.folding.claims(files::STRING) {
            drop_generated(&mut frames);
        }
        frames
    }

    /// The frames to show of stacks that follow one another, outermost first: the user's own, and the
    /// library's function that the last of those called.
    pub fn folded(&self, paths: &[Path]) -> Vec<&Frame> {
        let mut frames = self.frames(paths);
        if self.folding.keeps_all_frames {
            return frames;
        }
        let Some(last_own) = frames.iter().rposition(|frame| !frame.is_library) else {
            frames.retain(|frame| frame.says_what_was_called());
            return frames;
        };
        let called = frames.split_off(last_own + 1);
        frames.retain(|frame| !frame.is_library);
        frames.extend(called.iter().find(|frame| frame.says_what_was_called()).or(called.first()));
        frames
    }

    /// The frames that say more than the function which the user's line called, outermost first. They matter
    /// where that function runs the whole loop, as a trainer's `fit` does.
    pub fn beneath_call(&self, path: Path) -> Vec<&Frame> {
        let frames = self.frames(&[path]);
        let last_own = frames.iter().rposition(|frame| !frame.is_library);
        let called = frames.into_iter().skip(last_own.map_or(usize::MAX, |own| own + 1));
        let mut called = called.filter(|frame| frame.says_what_was_called());
        let Some(call) = called.next() else { return Vec::new() };
        // A library's nested functions are mostly its decorators' wrappers.
        let is_plumbing =
            |frame: &Frame| frame.function.contains("<locals>") || files::is_plumbing(&frame.file);
        called.filter(|frame| frame.file != call.file && !is_plumbing(frame)).collect()
    }

    /// `None` if the stacks are empty.
    pub fn line(&self, paths: &[Path]) -> Option<PythonLine> {
        let frames = self.folded(paths);
        let own =
            frames.iter().rposition(|frame| !frame.is_library && !self.folding.keeps_all_frames);
        let line = self.label(frames[own.or(frames.len().checked_sub(1))?]);
        let call = own.and_then(|own| frames.get(own + 1)).map(|frame| self.label(frame));
        Some(PythonLine { line, call })
    }
}
