//! Gathers the rows of `memory_sites` by source line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use foldhash::HashMap;
use serde::Serialize;
use wavetap_store::Recording;
use wavetap_store::column::Nullable;
use wavetap_store::schema::{self, AccessKind, Word, memory_alternates, memory_sites};

use crate::{
    DispatchKey, MAX_ACCESS_BYTES, Model, Pattern, Request, Result, SourceLine, Space, advice,
    count,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Executions by a wave.
    pub requests: u64,
    pub needed: u64,
    pub used: u64,
    /// Active lanes, over all requests.
    pub lanes: Option<u64>,
}

impl Counts {
    pub fn excess(&self) -> u64 {
        self.used.saturating_sub(self.needed)
    }

    pub fn sum(counts: impl Iterator<Item = Self>) -> Self {
        let add = |total: Self, more: Self| Self {
            requests: total.requests.saturating_add(more.requests),
            needed: total.needed.saturating_add(more.needed),
            used: total.used.saturating_add(more.used),
            lanes: total.lanes.zip(more.lanes).map(|(total, more)| total.saturating_add(more)),
        };
        counts.reduce(add).unwrap_or_default()
    }
}

/// A kernel's accesses of one space and kind on one source line. Where lines are not known, the
/// instructions that waste by one pattern are one finding, and each other one is a finding of its own.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kernel: String,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub space: Word<Space>,
    pub kind: Word<AccessKind>,
    #[serde(flatten)]
    pub counts: Counts,
    /// How many dispatches the counts are summed over.
    pub dispatches: usize,
    /// `used - needed` of the whole launches, where only a sample of their blocks was inspected.
    pub estimated_excess: Option<u64>,
    /// The most time that mending it can save, where another recording has the kernel's time.
    pub cost_ns: Option<u64>,
    /// The worst instruction's pattern, in words.
    pub pattern: Option<String>,
    /// The worst instruction's.
    pub remedy: Option<String>,
    /// The line and its neighbours. Empty if the source was not found.
    pub source: Vec<SourceLine>,
    /// Worst first, and never empty.
    pub instructions: Vec<Instruction>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Instruction {
    pub function_name: Option<String>,
    pub instruction_offset: Option<i64>,
    pub source_column: Option<i64>,
    /// `async_copy` or `matrix`, if it is not an ordinary access.
    pub instruction: Option<Word<schema::Instruction>>,
    pub access_bytes: Option<i64>,
    #[serde(flatten)]
    pub counts: Counts,
    /// That of `example`.
    pub pattern: Option<Pattern>,
    pub remedy: Option<String>,
    /// Each lane's address in the most wasteful request.
    pub example: Option<Vec<Option<u64>>>,
    #[serde(skip)]
    pub(crate) by_dispatch: Vec<(DispatchKey, Counts)>,
}

impl Finding {
    /// `file:line`, or else `function+offset`.
    pub fn place(&self) -> String {
        let worst = &self.instructions[0];
        let function = worst.function_name.as_ref().unwrap_or(&self.kernel);
        match (&self.file, self.line, worst.instruction_offset) {
            (Some(file), Some(line), _) => format!("{file}:{line}"),
            (_, _, Some(offset)) => format!("{function}+{offset:#x}"),
            _ => function.clone(),
        }
    }

    /// The text of the line itself.
    pub fn code(&self) -> Option<&str> {
        let own = self.source.iter().find(|source| Some(source.line) == self.line);
        own.map(|source| source.text.as_str())
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LineKey {
    kernel: String,
    file: Option<String>,
    line: Option<i64>,
    /// The function and offset, where there is no line.
    address: Option<(Option<String>, Option<i64>)>,
    space: Word<Space>,
    kind: Word<AccessKind>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct InstructionKey {
    source_column: Option<i64>,
    function_name: Option<String>,
    instruction_offset: Option<i64>,
    instruction: Option<Word<schema::Instruction>>,
    access_bytes: Option<i64>,
}

#[derive(Default)]
struct Gathered {
    by_dispatch: Vec<(DispatchKey, Counts)>,
    /// From the dispatch that wasted most, with that waste.
    example: Option<(u64, String)>,
}

/// Worst first, with no source text yet. Rows that name no model count if `model` is the recording's own.
pub(crate) fn read(
    recording: &Recording,
    model: &Model,
    is_own_model: bool,
    keep: &impl Fn(DispatchKey, &str) -> bool,
) -> Result<Vec<Finding>> {
    let mut lines = BTreeMap::<LineKey, BTreeMap<InstructionKey, Gathered>>::new();
    let sites = recording.scan(&memory_sites::TABLE, |_| true)?;
    for batch in sites.chain(recording.scan(&memory_alternates::TABLE, |_| true)?) {
        let batch = batch?;
        // The two tables have the same columns.
        let columns = memory_sites::Columns(&batch);
        for row in 0..batch.num_rows() {
            let dispatch = (columns.process().value(row), columns.dispatch_id().value(row));
            let fits = columns.model().get(row).map_or(is_own_model, |name| name == model.name);
            if !fits || !keep(dispatch, columns.kernel().value(row)) {
                continue;
            }
            let (line, instruction) = keys(&columns, row);
            let gathered = lines.entry(line).or_default().entry(instruction).or_default();
            let counts = Counts {
                requests: count(columns.requests().value(row)),
                needed: count(columns.needed().value(row)),
                used: count(columns.used().value(row)),
                lanes: columns.lanes().get(row).map(count),
            };
            gathered.by_dispatch.push((dispatch, counts));
            if let Some(example) = columns.example().get(row)
                && gathered.example.as_ref().is_none_or(|(worst, _)| counts.excess() > *worst)
            {
                gathered.example = Some((counts.excess(), example.into()));
            }
        }
    }
    let judged = lines.into_iter().map(|(line, gathered)| {
        let access = (line.space.known(), line.kind);
        let judge = |(key, rows)| instruction(model, access, key, rows);
        (line, gathered.into_iter().map(judge).collect())
    });
    let mut findings = Vec::from_iter(group_by_pattern(judged).into_iter().map(finding));
    findings.sort_by_key(|finding| Reverse(finding.counts.excess()));
    Ok(findings)
}

fn keys(columns: &memory_sites::Columns, row: usize) -> (LineKey, InstructionKey) {
    let instruction = InstructionKey {
        source_column: columns.source_column().get(row),
        function_name: columns.function_name().get(row).map(Into::into),
        instruction_offset: columns.instruction_offset().get(row),
        instruction: columns.instruction().get(row),
        access_bytes: columns.access_bytes().get(row),
    };
    let (file, line) = (columns.file().get(row), columns.line().get(row));
    let line = LineKey {
        kernel: columns.kernel().value(row).into(),
        file: file.map(Into::into),
        line,
        address: (file.is_none() || line.is_none())
            .then(|| (instruction.function_name.clone(), instruction.instruction_offset)),
        space: columns.space().value(row),
        kind: columns.kind().value(row),
    };
    (line, instruction)
}

type Judged = (LineKey, Vec<Instruction>);

/// A library's kernel has no lines, and its unrolled loops repeat one access many times.
fn group_by_pattern(all: impl Iterator<Item = Judged>) -> Vec<Judged> {
    let (mut groups, mut position_of) = (Vec::<Judged>::new(), HashMap::default());
    for (key, instructions) in all {
        let worst = instructions.iter().max_by_key(|instruction| instruction.counts.excess());
        let unplaced = worst.filter(|worst| key.address.is_some() && worst.counts.excess() > 0);
        let position = unplaced.map_or(groups.len(), |worst| {
            let pattern = worst.pattern.as_ref().map(discriminant);
            let alike = (key.kernel.clone(), key.space, key.kind, pattern);
            *position_of.entry(alike).or_insert(groups.len())
        });
        match groups.get_mut(position) {
            Some((_, earlier)) => earlier.extend(instructions),
            None => groups.push((key, instructions)),
        }
    }
    groups
}

fn finding((key, mut instructions): Judged) -> Finding {
    instructions.sort_by_key(|instruction| Reverse(instruction.counts.excess()));
    let dispatches: BTreeSet<_> =
        instructions.iter().flat_map(|one| &one.by_dispatch).map(|(key, _)| key).collect();
    Finding {
        kernel: key.kernel,
        file: key.file,
        line: key.line,
        space: key.space,
        kind: key.kind,
        counts: Counts::sum(instructions.iter().map(|instruction| instruction.counts)),
        dispatches: dispatches.len(),
        estimated_excess: None,
        cost_ns: None,
        pattern: instructions[0].pattern.map(|pattern| pattern.to_string()),
        remedy: instructions[0].remedy.clone(),
        source: Vec::new(),
        instructions,
    }
}

fn instruction(
    model: &Model,
    (space, kind): (Option<Space>, Word<AccessKind>),
    key: InstructionKey,
    gathered: Gathered,
) -> Instruction {
    let counts = Counts::sum(gathered.by_dispatch.iter().map(|&(_, counts)| counts));
    let example: Option<Vec<Option<u64>>> =
        gathered.example.and_then(|(_, text)| serde_json::from_str(&text).ok());
    let example = example.filter(|lanes| lanes.len() <= model.lanes);
    let bytes = key.access_bytes.map(count).filter(|bytes| (1..=MAX_ACCESS_BYTES).contains(bytes));
    let request = match (space, bytes, &example) {
        (Some(space), Some(bytes), Some(lanes)) => Some(Request {
            space,
            bytes,
            is_load: Request::is_served_as_load(kind, key.instruction),
            lanes,
        }),
        _ => None,
    };
    // An example that disagrees with the counts about whether there is waste explains nothing.
    let request =
        request.filter(|&request| (model.judge(request).excess() > 0) == (counts.excess() > 0));
    let pattern = request.map(|request| Pattern::of(model, request));
    let remedy =
        request.zip(pattern).and_then(|(request, pattern)| advice::remedy(model, request, pattern));
    Instruction {
        function_name: key.function_name,
        instruction_offset: key.instruction_offset,
        source_column: key.source_column,
        instruction: key.instruction,
        access_bytes: key.access_bytes,
        counts,
        pattern,
        remedy,
        example,
        by_dispatch: gathered.by_dispatch,
    }
}
