//! Which of a recording's events are written.

use std::ops::{Range, RangeInclusive};

use arrow_array::Array;
use foldhash::HashMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use wavetap_store::RecordBatch;
use wavetap_store::column::Texts;
use wavetap_store::schema::{api_calls, kernels};

use crate::{Kind, Result};

/// The default is everything, in one part.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    /// Times on the recording's clock. An event that overlaps any of them is written whole.
    pub windows: Option<Vec<Range<i64>>>,
    /// Of `Kind::EVENTS`.
    pub tables: Option<Vec<Kind>>,
    /// Of calls, as `api_calls.domain` has them.
    pub domains: Option<Vec<String>>,
    /// A kernel's counters go where it goes.
    pub kernels: KernelFilter,
    pub names: Names,
    /// Each event goes to one part, by its start. A kernel's counters do not count.
    pub part_events: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelFilter {
    /// Regular expressions, searched for in the full demangled name.
    pub include: Option<String>,
    pub exclude: Option<String>,
    /// Which of each kernel's launches in a process, counted from 1.
    pub iterations: Option<Vec<RangeInclusive<u64>>>,
}

/// What a kernel's `name` is.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Names {
    #[default]
    Full,
    /// The function's own name, without namespaces, template arguments or parameters.
    Short,
    Mangled,
}

impl Selection {
    pub(crate) fn has(&self, kind: Kind) -> bool {
        Kind::DESCRIPTIONS.contains(&kind)
            || self.tables.as_ref().is_none_or(|tables| tables.contains(&kind))
    }

    pub(crate) fn kinds(&self) -> Vec<Kind> {
        Kind::EVENTS.iter().copied().filter(|&kind| self.has(kind)).collect()
    }

    pub(crate) fn has_every_kernel(&self) -> bool {
        self.windows.is_none() && self.kernels == KernelFilter::default()
    }
}

/// A selection, ready to be applied to rows in the order in which they were recorded.
pub struct Sieve<'a> {
    selection: &'a Selection,
    /// In order, and apart.
    windows: Option<Vec<Range<i64>>>,
    include: Option<Regex>,
    exclude: Option<Regex>,
    launches: HashMap<(i64, String), u64>,
}

impl<'a> Sieve<'a> {
    pub fn new(selection: &'a Selection) -> Result<Self> {
        let windows = selection.windows.clone().map(|mut windows| {
            windows.retain(|window| !window.is_empty());
            windows.sort_by_key(|window| window.start);
            windows.dedup_by(|next, last| {
                let touches = next.start <= last.end;
                last.end = if touches { last.end.max(next.end) } else { last.end };
                touches
            });
            windows
        });
        let compile = |pattern: &Option<String>| pattern.as_deref().map(Regex::new).transpose();
        let KernelFilter { include, exclude, .. } = &selection.kernels;
        let (include, exclude) = (compile(include)?, compile(exclude)?);
        Ok(Self { selection, windows, include, exclude, launches: HashMap::default() })
    }

    #[inline]
    pub fn overlaps(&self, start: i64, end: i64) -> bool {
        self.windows.as_ref().is_none_or(|windows| {
            let next = windows.partition_point(|window| window.end <= start);
            windows.get(next).is_some_and(|window| start >= window.start || end > window.start)
        })
    }

    /// The rows of a batch that pass every test but that of time.
    pub fn rows(&mut self, kind: Kind, batch: &RecordBatch) -> Vec<usize> {
        let mut rows: Vec<_> = (0..batch.num_rows()).collect();
        if let (Kind::Call, Some(domains)) = (kind, &self.selection.domains) {
            let is_wanted = |domain: &str| domains.iter().any(|wanted| wanted == domain);
            retain_by_text(&mut rows, api_calls::Columns(batch).domain(), is_wanted);
        }
        if kind == Kind::Kernel && self.selection.kernels != KernelFilter::default() {
            let columns = kernels::Columns(batch);
            let (processes, names) = (columns.process(), columns.name());
            retain_by_text(&mut rows, names, |name| {
                self.include.as_ref().is_none_or(|pattern| pattern.is_match(name))
                    && !self.exclude.as_ref().is_some_and(|pattern| pattern.is_match(name))
            });
            if let Some(iterations) = &self.selection.kernels.iterations {
                rows.retain(|&row| {
                    let kernel = (processes.value(row), names.value(row).into());
                    let launches = self.launches.entry(kernel).or_default();
                    *launches += 1;
                    iterations.iter().any(|range| range.contains(launches))
                });
            }
        }
        rows
    }
}

fn retain_by_text(rows: &mut Vec<usize>, texts: Texts, is_wanted: impl Fn(&str) -> bool) {
    let mut verdicts = vec![None; texts.dictionary.len()];
    rows.retain(|&row| {
        *verdicts[texts.keys.value(row) as usize].get_or_insert_with(|| is_wanted(texts.value(row)))
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wavetap_store::schema::BatchBuilder;

    use super::*;

    proptest! {
        #[test]
        fn an_event_is_kept_if_it_overlaps_any_window(
            windows in prop::collection::vec((0..30i64, 0..30i64), 0..5), start in 0..30i64, length in 0..6i64,
        ) {
            let windows: Vec<_> = windows.into_iter().map(|(start, end)| start..end).collect();
            let expected = (start..start + length.max(1)).any(|time| windows.iter().any(|window| window.contains(&time)));
            let selection = Selection { windows: Some(windows), ..Selection::default() };
            prop_assert_eq!(Sieve::new(&selection).unwrap().overlaps(start, start + length), expected);
        }
    }

    #[test]
    fn iterations_count_each_chosen_kernel_of_each_process() {
        let mut rows = kernels::Builder::default();
        for (process, name) in [(1, "aa"), (1, "ab"), (2, "aa"), (1, "aa"), (1, "ab"), (2, "aa")] {
            rows.push(kernels::Row { process, name, ..Default::default() });
        }
        let (include, exclude) = (Some("^a".into()), Some("b".into()));
        let kernels = KernelFilter { include, exclude, iterations: Some(vec![2..=9]) };
        let selection = Selection { kernels, ..Selection::default() };
        assert_eq!(Sieve::new(&selection).unwrap().rows(Kind::Kernel, &rows.finish()), [3, 5]);
    }
}
