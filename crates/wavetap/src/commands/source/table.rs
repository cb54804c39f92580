//! Kernels' insides, for people.

use wavetap_base::words::{counted, plural, some_listed};
use wavetap_base::{names, text, units};
use wavetap_hotspots::{Hotspots, Kernel, LEAST_SAMPLES, Line, Load, Stall};

use super::{Arguments, Entry, instructions, lines};
use crate::commands::output::{line, table};

const CODE_CHARS: usize = 100;
/// Shares with a wider margin are called rough.
const ROUGH_POINTS: f64 = 10.0;
/// Smaller shares of a line or kernel go unmentioned.
const NOTABLE_PERCENT: f64 = 15.0;
/// A line with a smaller share of its kernel's samples gets no explanation.
const EXPLAINED_PERCENT: f64 = 5.0;
/// Of blocks, branches and memory findings.
const FEW: usize = 3;

pub fn paragraphs(arguments: &Arguments, hotspots: &Hotspots) -> Vec<String> {
    let shown = &hotspots.kernels[..hotspots.kernels.len().min(arguments.top as usize)];
    let full = Vec::from_iter(shown.iter().map(|kernel| &*kernel.name));
    let names = if arguments.full_names {
        full.iter().map(|&it| it.into()).collect()
    } else {
        names::shorten(&full)
    };
    let mut paragraphs = Vec::new();
    for (kernel, name) in shown.iter().zip(names) {
        paragraphs.extend([heading(kernel, &name), listing(arguments, kernel), remarks(kernel)]);
    }
    let mut notes = String::new();
    if shown.len() < hotspots.kernels.len() {
        let all = counted(hotspots.kernels.len(), "kernel");
        notes += &line(format!(
            "These are {} of {all}: choose others with --kernels or --top.",
            shown.len()
        ));
    }
    if shown.iter().any(|kernel| kernel.samples > 0) {
        notes += &line(
            "Samples are of all of a kernel's launches together. A stall shows at the instruction that waits.",
        );
    }
    let unplaced =
        || shown.iter().filter(|kernel| kernel.lines.is_empty() && !kernel.instructions.is_empty());
    if unplaced().next().is_some() {
        notes += &line(
            "Libraries' kernels have no source lines. For your own, compile with nvcc's -lineinfo or hipcc's -g.",
        );
    }
    if unplaced().any(|kernel| kernel.instructions.iter().all(|it| it.text.is_none())) {
        notes += &line(
            "For the instructions' text, record with nvdisasm on the PATH (pip install nvidia-cuda-nvdisasm).",
        );
    }
    paragraphs.push(notes);
    paragraphs
}

fn stalls(stalls: &[Stall]) -> impl Iterator<Item = String> {
    let notable = stalls
        .iter()
        .enumerate()
        .take(FEW)
        .filter(|(at, it)| *at == 0 || it.percent >= NOTABLE_PERCENT);
    notable.map(|(_, stall)| format!("{} {}", units::percent(stall.percent), stall.meaning))
}

fn heading(kernel: &Kernel, name: &str) -> String {
    let time = kernel.total_ns.zip(kernel.launches);
    let facts = [
        time.map(|(ns, launches)| {
            format!("{} in {}", units::time(ns), counted(launches, "launch"))
        }),
        kernel.margin_percent.map(|margin| match kernel.has_too_few_samples {
            true => counted(kernel.samples, "sample"),
            false => format!("{} (shares ±{margin:.1} points)", counted(kernel.samples, "sample")),
        }),
        kernel.executions.map(|count| format!("{} executed", counted(count, "instruction"))),
        kernel.active_lanes.map(|lanes| format!("{lanes:.1} lanes active")),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    let mut text = line(if facts.is_empty() { name.into() } else { format!("{name}: {facts}") });
    if kernel.has_too_few_samples {
        return text
            + &line(format!(
                "  Too few samples to draw conclusions: at least {LEAST_SAMPLES} are needed. Run the kernel for longer, or more often."
            ));
    }
    if kernel.margin_percent.is_some_and(|margin| margin > ROUGH_POINTS) {
        text += &line(
            "  It ran for few sampling periods, so these shares are rough. Run it for longer, or record with a shorter period, such as --pc-sampling=8192.",
        );
    }
    text.extend(stalls(&kernel.stalls).map(|stall| line(format!("  {stall}"))));
    let remedy = kernel.stalls.first().and_then(|stall| stall.remedy);
    text + &remedy.map(|remedy| line(format!("  {remedy}"))).unwrap_or_default()
}

fn load(load: &Load) -> String {
    let place = load.place.as_ref().map_or(format!("{:#x}", load.offset), ToString::to_string);
    format!(
        "the load at {place}{}",
        load.text.as_ref().map_or(String::new(), |text| format!(": {text}"))
    )
}

fn inlining(line: &Line) -> Option<String> {
    let commonest = line.inlined.first()?;
    let callers =
        Vec::from_iter(commonest.called_from.iter().map(ToString::to_string)).join(", from ");
    let others = (line.inlined.len() > 1)
        .then(|| format!(" (and in {})", counted(line.inlined.len() - 1, "other place")));
    let function = commonest.function.as_ref().map_or(String::new(), |name| format!("in {name}, "));
    Some(format!("{function}inlined at {callers}{}", others.unwrap_or_default()))
}

fn listing(arguments: &Arguments, kernel: &Kernel) -> String {
    let by_line = !arguments.instructions && !kernel.lines.is_empty();
    let mut entries: Vec<Entry> =
        if by_line { lines(kernel).collect() } else { instructions(kernel).collect() };
    if !arguments.instructions {
        entries
            .sort_by(|a, b| b.percent.total_cmp(&a.percent).then(b.executions.cmp(&a.executions)));
        entries.truncate(arguments.lines as usize);
    }
    let mut rows = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        let is_trusted = entry.samples > 0 && !kernel.has_too_few_samples;
        rows.push(vec![
            if is_trusted { format!("{:.1}%", entry.percent) } else { String::new() },
            if entry.samples > 0 { units::count(entry.samples) } else { String::new() },
            entry.executions.map(units::count).unwrap_or_default(),
            entry.active_lanes.map(|lanes| format!("{lanes:.1}")).unwrap_or_default(),
            entry.offset.map(|offset| format!("{offset:#06x}")).unwrap_or_default(),
            entry.place.map(ToString::to_string).unwrap_or_default(),
            text::cut(&entry.text.unwrap_or_default().trim().replace('\t', " "), CODE_CHARS),
        ]);
        let mut notes = Vec::from_iter(kernel.lines.get(at).filter(|_| by_line).and_then(inlining));
        if is_trusted && entry.percent >= EXPLAINED_PERCENT {
            notes.extend(stalls(entry.stalls));
            let notable = entry
                .waits_for
                .iter()
                .filter(|it| it.samples as f64 * 100.0 >= NOTABLE_PERCENT * entry.samples as f64);
            notes.extend(notable.take(FEW).map(|it| format!("waits for {}", load(it))));
        }
        let note_row =
            |note: String| [vec![String::new(); 6], vec![format!("  ↳ {note}")]].concat();
        rows.extend(notes.into_iter().map(note_row));
    }
    let header = [
        "Share",
        "Samples",
        "Executed",
        "Lanes",
        "Offset",
        "Line",
        if by_line { "Source" } else { "Instruction" },
    ];
    table(&header, 5, rows)
}

fn remarks(kernel: &Kernel) -> String {
    let blocks = kernel
        .blocks
        .iter()
        .filter(|it| it.percent >= NOTABLE_PERCENT && kernel.blocks.len() > 1)
        .take(FEW)
        .map(|block| {
            let lines = if block.lines.is_empty() {
                String::new()
            } else {
                format!(" ({})", some_listed(&block.lines, FEW))
            };
            let lanes =
                block.active_lanes.map_or(String::new(), |lanes| format!(" with {lanes:.1} lanes"));
            format!(
                "Hot block at {:#x}{lines}: {} of the executed instructions. Its {} ran {}{lanes}.",
                block.offset,
                units::percent(block.percent),
                counted(block.instructions, "instruction"),
                counted(block.executions, "time"),
            )
        });
    let branches = kernel.divergent_branches.iter().take(FEW).map(|branch| {
        format!(
            "Divergent branch at {}: {:.1} lanes reach it, and a path from it has {:.1}. It ran {}.",
            branch.place.as_ref().map_or(format!("{:#x}", branch.offset), ToString::to_string),
            branch.lanes_before,
            branch.lanes_after,
            counted(branch.executions, "time"),
        )
    });
    let wastes = kernel.memory.iter().take(FEW).flat_map(|waste| {
        let place = waste.place.as_ref().map_or(String::new(), |place| format!(" at {place}"));
        let cost = match waste.cost_ns {
            None => String::new(),
            Some(0) => ", though no sample shows that it costs time".into(),
            Some(ns) => format!(", which costs about {}", units::time(ns)),
        };
        let times = waste.used as f64 / waste.needed.max(1) as f64;
        let finding = format!(
            "Wasteful {}{place}: {times:.1} times the {} that it needs{cost}.",
            waste.access,
            plural(2, &waste.unit)
        );
        let pattern = waste.pattern.iter().map(|pattern| format!("  Pattern: {pattern}"));
        [finding]
            .into_iter()
            .chain(pattern)
            .chain(waste.remedy.iter().map(|remedy| format!("  Remedy:  {remedy}.")))
    });
    blocks.chain(branches).chain(wastes).map(line).collect()
}
