//! The findings, as CSV and JSON.

use serde::Serialize;
use wavetap_memory::{Counts, Dispatch, Finding, Report, Site};
use wavetap_store::RowSink;

use super::context::Context;
use crate::Result;
use crate::commands::output::{integer, optional_text};
use crate::print::Format;
use crate::print::rows::{Printer, text};

/// Those of `memory_sites` from `kernel` on, and then what is derived from them.
const CSV_COLUMNS: [&str; 19] = [
    "kernel",
    "file",
    "line",
    "space",
    "kind",
    "requests",
    "needed",
    "used",
    "model",
    "function_name",
    "instruction_offset",
    "source_column",
    "instruction",
    "access_bytes",
    "lanes",
    "example",
    "pattern",
    "remedy",
    "cost_ns",
];

/// A row for each finding. The columns that describe an instruction are its worst one's.
pub fn print_csv(report: &Report) -> Result<()> {
    let mut printer = Printer::new(Format::Csv);
    printer.header(&CSV_COLUMNS)?;
    for finding in &report.findings {
        let worst = &finding.instructions[0];
        let example = worst.example.as_ref().map(serde_json::to_string).transpose()?;
        printer.row(&[
            text(&finding.kernel),
            optional_text(finding.file.as_deref()),
            integer(finding.line),
            text(finding.space.word()),
            text(finding.kind.word()),
            integer(Some(finding.counts.requests)),
            integer(Some(finding.counts.needed)),
            integer(Some(finding.counts.used)),
            text(&report.model.name),
            optional_text(worst.function_name.as_deref()),
            integer(worst.instruction_offset),
            integer(worst.source_column),
            optional_text(worst.instruction.map(|instruction| instruction.word())),
            integer(worst.access_bytes),
            integer(finding.counts.lanes),
            optional_text(example.as_deref()),
            optional_text(finding.pattern.as_deref()),
            optional_text(finding.remedy.as_deref()),
            integer(finding.cost_ns),
        ])?;
    }
    Ok(printer.finish()?)
}

#[derive(Serialize)]
pub struct Document<'a> {
    #[serde(flatten)]
    context: &'a Context,
    findings: &'a [Finding],
    dispatches: Vec<DispatchResults<'a>>,
}

#[derive(Serialize)]
struct DispatchResults<'a> {
    #[serde(flatten)]
    dispatch: &'a Dispatch,
    sites: Vec<SiteResults<'a>>,
}

#[derive(Serialize)]
struct SiteResults<'a> {
    file: Option<&'a str>,
    line: Option<i64>,
    source_column: Option<i64>,
    function_name: Option<&'a str>,
    instruction_offset: Option<i64>,
    space: &'a str,
    kind: &'a str,
    access_bytes: Option<i64>,
    #[serde(flatten)]
    counts: Counts,
}

impl<'a> Document<'a> {
    pub fn new(context: &'a Context, report: &'a Report) -> Self {
        let mut sites = report.sites_by_dispatch();
        let dispatches = report.dispatches.iter().map(|dispatch| {
            let own = sites.remove(&dispatch.key()).unwrap_or_default();
            DispatchResults { dispatch, sites: own.into_iter().map(SiteResults::from).collect() }
        });
        Self { context, findings: &report.findings, dispatches: dispatches.collect() }
    }
}

impl<'a> From<Site<'a>> for SiteResults<'a> {
    fn from(Site { finding, instruction, counts }: Site<'a>) -> Self {
        Self {
            file: finding.file.as_deref(),
            line: finding.line,
            source_column: instruction.source_column,
            function_name: instruction.function_name.as_deref(),
            instruction_offset: instruction.instruction_offset,
            space: finding.space.word(),
            kind: finding.kind.word(),
            access_bytes: instruction.access_bytes,
            counts,
        }
    }
}

#[cfg(test)]
mod tests {
    use wavetap_store::schema::memory_sites;

    #[test]
    fn csv_begins_with_the_tables_columns_from_kernel_on() {
        let names = memory_sites::TABLE.columns.iter().map(|column| column.name);
        let from_kernel: Vec<_> = names.skip_while(|&name| name != "kernel").collect();
        assert!(super::CSV_COLUMNS.starts_with(&from_kernel));
    }
}
