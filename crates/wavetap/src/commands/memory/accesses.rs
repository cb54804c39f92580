//! The raw log of addresses, streamed.

use std::collections::HashMap;
use std::io::{self, Write};

use wavetap_memory::Report;
use wavetap_store::column::Nullable;
use wavetap_store::schema::memory_accesses;
use wavetap_store::{Recording, RowSink, Value};

use super::Format;
use super::context::Context;
use crate::commands::output::{integer, optional_text};
use crate::print::rows::{Printer, text};
use crate::{Result, print};

const COLUMNS: [&str; 13] = [
    "process",
    "dispatch_id",
    "kernel",
    "file",
    "line",
    "function_name",
    "instruction_offset",
    "block",
    "thread",
    "space",
    "kind",
    "access_bytes",
    "address",
];

pub fn print(
    recording: &Recording,
    format: Format,
    context: &Context,
    report: &Report,
) -> Result<()> {
    let format = match format {
        Format::Table => print::Format::Table,
        Format::Csv => print::Format::Csv,
        Format::Json | Format::Omniprobe => print::Format::Json,
    };
    if format == print::Format::Json {
        // The rows may be too many to hold, so the object is left open for them.
        let whole = serde_json::to_string(context)?;
        write!(io::stdout(), "{}, \"accesses\": ", whole.strip_suffix('}').unwrap_or(&whole))?;
    }
    let rows = print_rows(recording, format, report)?;
    if format == print::Format::Json {
        writeln!(io::stdout(), "}}")?;
    }
    if rows == 0 {
        print::message("warning: no addresses were kept. Record with --memory --address-log N");
    }
    Ok(())
}

/// Returns how many.
fn print_rows(recording: &Recording, format: print::Format, report: &Report) -> Result<u64> {
    let kernels: HashMap<_, _> =
        report.dispatches.iter().map(|one| (one.key(), &one.kernel)).collect();
    let mut findings = HashMap::new();
    for (dispatch, sites) in report.sites_by_dispatch() {
        findings.extend(sites.iter().map(|site| {
            let own = site.instruction;
            ((dispatch, own.function_name.as_deref(), own.instruction_offset), site.finding)
        }));
    }

    let (mut printer, mut rows) = (Printer::new(format), 0);
    printer.header(&COLUMNS)?;
    for batch in recording.scan(&memory_accesses::TABLE, |_| true)? {
        let batch = batch?;
        let columns = memory_accesses::Columns(&batch);
        let (spaces, kinds) = (columns.space(), columns.kind());
        for row in 0..batch.num_rows() {
            let dispatch = (columns.process().value(row), columns.dispatch_id().value(row));
            let Some(kernel) = kernels.get(&dispatch) else { continue };
            let function = columns.function_name().get(row);
            let offset = columns.instruction_offset().get(row);
            let finding = findings.get(&(dispatch, function, offset));
            let address = columns.address().value(row);
            let in_hex = (format == print::Format::Table).then(|| format!("{address:#x}"));
            printer.row(&[
                Value::Integer(dispatch.0),
                Value::Integer(dispatch.1),
                text(kernel),
                optional_text(finding.and_then(|finding| finding.file.as_deref())),
                integer(finding.and_then(|finding| finding.line)),
                optional_text(function),
                integer(offset),
                Value::Integer(columns.block().value(row)),
                Value::Integer(columns.thread().value(row)),
                text(spaces.value(row).word()),
                text(kinds.value(row).word()),
                Value::Integer(columns.access_bytes().value(row)),
                in_hex.as_deref().map_or(Value::Integer(address), text),
            ])?;
            rows += 1;
        }
    }
    printer.finish()?;
    Ok(rows)
}
