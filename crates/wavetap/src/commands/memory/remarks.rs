//! What is wrong with the request, or missing from this machine, in words.

use std::collections::BTreeSet;

use wavetap_base::names;
use wavetap_base::words::some_listed;
use wavetap_memory::Report;

use super::Arguments;
use super::context::Kernel;

/// Where the names are the answer, and where they only illustrate a warning.
const NAMES_LISTED: usize = 12;
const EXAMPLES_LISTED: usize = 3;

/// `is_any_inspected` is of the whole recording, whatever was chosen.
pub fn all(
    arguments: &Arguments,
    report: &Report,
    kernels: &[Kernel],
    is_any_inspected: bool,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if report.dispatches.is_empty() && report.findings.is_empty() {
        warnings.push(why_nothing(kernels, is_any_inspected));
    } else {
        let is_missing = |id: &&i64| report.dispatches.iter().all(|one| one.dispatch_id != **id);
        warnings.extend(arguments.dispatch.iter().filter(is_missing).map(|id| {
            format!("Dispatch {id} was not inspected. The table memory_dispatches lists those that were.")
        }));
    }
    let mut wasteful = report.findings.iter().filter(|finding| finding.counts.excess() > 0);
    if arguments.recordings.len() > 1 && wasteful.any(|finding| finding.cost_ns.is_none()) {
        warnings.push(
            "The other recordings have no times for some of these kernels, whose findings come last.".into(),
        );
    }
    warnings.extend(missing_source(report));
    warnings
}

fn listed_kernels<'a>(full: impl IntoIterator<Item = &'a str>, most: usize) -> String {
    some_listed(names::shorten(&Vec::from_iter(full)), most)
}

fn why_nothing(kernels: &[Kernel], is_any_inspected: bool) -> String {
    let cause = match is_any_inspected {
        true => "No inspected dispatch matches the filters.",
        false => {
            "No dispatch was inspected. Use `wavetap record --memory`, with filters that match."
        }
    };
    let names = listed_kernels(kernels.iter().map(|kernel| kernel.name.as_str()), NAMES_LISTED);
    match kernels {
        [] => format!("{cause} No kernel ran."),
        _ => format!("{cause} The kernels seen were: {names}."),
    }
}

fn missing_source(report: &Report) -> Vec<String> {
    let wasteful = || report.findings.iter().filter(|finding| finding.counts.excess() > 0);
    let mut warnings = Vec::new();
    let unplaced = wasteful().filter(|finding| finding.line.is_none());
    let kernels: BTreeSet<_> = unplaced.map(|finding| finding.kernel.as_str()).collect();
    if !kernels.is_empty() {
        let remedy = match report.dispatches.iter().any(|dispatch| dispatch.simulator.is_some()) {
            true => "build the program from source, with -cl-opt-disable",
            false if report.model.name.starts_with("gfx") => "compile with -g",
            false => "compile with nvcc's -lineinfo",
        };
        warnings.push(format!(
            "Some accesses of {} have no source line, so function and offset are shown. To get \
             lines, {remedy}.",
            listed_kernels(kernels, EXAMPLES_LISTED)
        ));
    }
    let unread = wasteful().filter(|finding| finding.line.is_some() && finding.source.is_empty());
    let files: BTreeSet<_> = unread.filter_map(|finding| finding.file.as_deref()).collect();
    if !files.is_empty() {
        warnings.push(format!(
            "The source of {} is not in the recording and was not found here. Name its folder with \
             --source-path.",
            some_listed(files, EXAMPLES_LISTED)
        ));
    }
    warnings
}
