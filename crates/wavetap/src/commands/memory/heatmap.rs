//! Requests to global memory, by allocation and page.

use std::collections::BTreeSet;

use serde::Serialize;
use wavetap_base::units;
use wavetap_base::words::counted;
use wavetap_memory::{Allocation, Dispatch, Page, Report};
use wavetap_store::{Recording, RowSink};

use super::context::Context;
use super::{Arguments, Format, print_json, print_text};
use crate::commands::output::integer;
use crate::print::rows::Printer;
use crate::{Result, print};

const CELLS: u64 = 64;
const SHADES: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const UNTOUCHED: char = '·';

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    context: &'a Context,
    allocations: &'a [Allocation],
}

pub fn print(
    recording: &Recording,
    arguments: &Arguments,
    context: &Context,
    report: &Report,
) -> Result<()> {
    let chosen: BTreeSet<_> = report.dispatches.iter().map(Dispatch::key).collect();
    let allocations = wavetap_memory::heatmap(recording, |key| chosen.contains(&key))?;
    match arguments.format {
        Format::Csv => print_csv(&allocations),
        Format::Json | Format::Omniprobe => {
            print_json(&Document { context, allocations: &allocations })
        }
        Format::Table => {
            let heading = context.heading(report.model);
            print_text(&[heading, lines(&allocations, arguments.top as usize)].concat())
        }
    }
}

fn print_csv(allocations: &[Allocation]) -> Result<()> {
    let mut printer = Printer::new(print::Format::Csv);
    let names = ["process", "allocation", "allocation_bytes", "start", "bytes", "loads", "stores"];
    printer.header(&names)?;
    for whole in allocations {
        let key = [integer(Some(whole.process)), integer(whole.allocation), integer(whole.bytes)];
        for page in &whole.pages {
            let own = [page.start, page.bytes, page.loads, page.stores].map(Some).map(integer);
            printer.row(&[&key[..], &own].concat())?;
        }
    }
    Ok(printer.finish()?)
}

fn lines(allocations: &[Allocation], top: usize) -> Vec<String> {
    let several_processes = allocations.iter().any(|one| one.process != allocations[0].process);
    let mut lines = vec![String::new()];
    for allocation in allocations.iter().take(top) {
        lines.extend(describe(allocation, several_processes));
        lines.push(String::new());
    }
    if allocations.len() > top {
        lines.push(format!(
            "{} more have fewer requests. Raise --top to see them.",
            allocations.len() - top
        ));
    }
    lines.push(match allocations {
        [] => "No access to global memory was seen.".into(),
        _ => format!(
            "Each strip spans its allocation, from {UNTOUCHED} (untouched) to █ (its busiest part)."
        ),
    });
    lines
}

fn requests(page: &Page) -> u64 {
    page.loads.saturating_add(page.stores)
}

fn describe(allocation: &Allocation, name_process: bool) -> Vec<String> {
    let mut title = match allocation.allocation {
        Some(number) => format!("Allocation {number}"),
        None => "Outside any known allocation".into(),
    };
    title.extend(name_process.then(|| format!(" of process {}", allocation.process)));
    title.extend(allocation.bytes.map(|bytes| format!(" ({})", units::bytes(bytes))));
    let mut lines = vec![format!(
        "{title}: {} and {}, on {}",
        counted(allocation.loads, "load"),
        counted(allocation.stores, "store"),
        counted(allocation.pages.len() as u64, "page")
    )];
    if let Some(bytes) = allocation.bytes.filter(|&bytes| bytes > 0) {
        lines.push(format!("  {}", strip(&allocation.pages, bytes)));
    }
    lines.extend(allocation.pages.iter().rev().max_by_key(|page| requests(page)).map(|page| {
        let (size, requests) = (units::bytes(page.bytes), counted(requests(page), "request"));
        format!("  Busiest page: {size} at {:#x}, with {requests}", page.start)
    }));
    lines
}

/// A page's requests are spread over the cells that it covers, so that even use looks even.
fn strip(pages: &[Page], bytes: u64) -> String {
    let mut cells = [0.0; CELLS as usize];
    let position = |offset: u64| offset.min(bytes) as f64 / bytes as f64 * CELLS as f64;
    for page in pages {
        let (start, end) = (position(page.start), position(page.start.saturating_add(page.bytes)));
        let covered = cells.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize);
        for (cell, load) in covered.filter(|_| end > start) {
            let overlap = end.min(cell as f64 + 1.0) - start.max(cell as f64);
            *load += requests(page) as f64 * overlap / (end - start);
        }
    }
    let most = cells.into_iter().fold(0.0, f64::max);
    let shade = |load: f64| match load > 0.0 {
        true => SHADES[(load / most * (SHADES.len() - 1) as f64).round() as usize],
        false => UNTOUCHED,
    };
    cells.map(shade).iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strip_shows_where_in_the_allocation_requests_went() {
        let page = |start, loads| Page { start, bytes: 4096, loads, stores: 0 };
        let expected = ["█", "·", "▁", "·"].map(|cell| cell.repeat(16)).concat();
        assert_eq!(strip(&[page(0, 700), page(8192, 1)], 16384), expected);
        assert_eq!(strip(&[page(0, 3)], 100), "█".repeat(64));
    }
}
