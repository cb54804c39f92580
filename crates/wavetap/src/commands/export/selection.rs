//! The flags that choose what `export` writes.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use regex::Regex;
use wavetap_export::{KernelFilter, Kind, Names, Selection, Window};
use wavetap_store::Recording;

use crate::Result;
use crate::values;

#[derive(Args)]
#[group(id = "selection")]
pub struct Arguments {
    /// Leave out what ended before this time since the run began, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = values::offset, allow_hyphen_values = true)]
    start: Option<i64>,

    /// Leave out what started from this time since the run began
    #[arg(long, value_name = "TIME", value_parser = values::offset, allow_hyphen_values = true)]
    end: Option<i64>,

    /// Like --start, as a time in the recording's tables
    #[arg(long, value_name = "NS", conflicts_with = "start", allow_negative_numbers = true)]
    start_ns: Option<i64>,

    /// Like --end, as a time in the recording's tables
    #[arg(long, value_name = "NS", conflicts_with = "end", allow_negative_numbers = true)]
    end_ns: Option<i64>,

    /// Split the output into self-contained files of this many events, such as 500k or 2M; -o is then a folder
    #[arg(long, value_name = "EVENTS", value_parser = parse_count, allow_hyphen_values = true)]
    split: Option<u64>,

    /// Write only these tables of events
    #[arg(long, value_name = "TABLE,...", value_delimiter = ',', value_parser = table_parser())]
    tables: Option<Vec<Kind>>,

    /// Write only the kernels whose full or mangled names match, with their counters
    #[arg(long, value_name = "REGEX")]
    kernels: Option<Regex>,

    /// How kernels are named
    #[arg(long, value_name = "FORM", default_value = "full", value_parser = values::one_of(NAME_FORMS))]
    names: Names,
}

const NAME_FORMS: &[(&str, Names, &str)] = &[
    ("full", Names::Full, "Demangled"),
    ("short", Names::Short, "Without namespaces, template arguments or parameters"),
    ("mangled", Names::Mangled, "As the compiler wrote them"),
];

fn table_parser() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::events().map(|kind| kind.table().name)).try_map(|name| {
        Kind::events().find(|kind| kind.table().name == name).ok_or("no such table")
    })
}

fn parse_count(text: &str) -> std::result::Result<u64, &'static str> {
    let text = text.trim().to_lowercase();
    let scaled = |suffix, scale: f64| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * scale);
    let count = scaled('k', 1e3).or(scaled('m', 1e6)).filter(|count| count.is_finite());
    let count = count.map(|count| count as u64).or(text.parse().ok());
    count.filter(|&count| count > 0).ok_or("give a number of events above 0, such as 500k or 2M")
}

impl Arguments {
    pub fn resolve(&self, recording: &Recording) -> Result<Selection> {
        let began = recording.runs.values().map(|run| run.start_ns).min().unwrap_or(0);
        let since_began = |offset| began.saturating_add(offset);
        let start = self.start_ns.or(self.start.map(since_began));
        let end = self.end_ns.or(self.end.map(since_began));
        let window = start.unwrap_or(i64::MIN)..end.unwrap_or(i64::MAX);
        if window.is_empty() {
            return Err(
                "the window of time is empty. Give an --end that is after its --start".into()
            );
        }
        let include = self.kernels.as_ref().map(Regex::to_string);
        Ok(Selection {
            windows: start.or(end).map(|_| vec![Window::once(window)]),
            tables: self.tables.clone(),
            kernels: KernelFilter { include, ..KernelFilter::default() },
            names: self.names,
            part_events: self.split,
            ..Selection::default()
        })
    }
}
