//! How often each page of each allocation was touched.

use std::collections::BTreeMap;

use serde::Serialize;
use wavetap_store::Recording;
use wavetap_store::column::Nullable;
use wavetap_store::schema::memory_pages;

use crate::{DispatchKey, Result, count};

#[derive(Clone, Debug, Serialize)]
pub struct Allocation {
    pub process: i64,
    /// Its number in the process. Pages in no known allocation are gathered under `None`.
    pub allocation: Option<i64>,
    pub bytes: Option<u64>,
    pub loads: u64,
    pub stores: u64,
    /// Those that were touched, in order.
    pub pages: Vec<Page>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Page {
    /// An offset in the allocation, or an address if there is none.
    pub start: u64,
    pub bytes: u64,
    /// Requests that touched the page.
    pub loads: u64,
    /// Atomics too.
    pub stores: u64,
}

/// The sum over the dispatches that `keep` accepts, busiest allocation first.
pub fn heatmap(
    recording: &Recording,
    keep: impl Fn(DispatchKey) -> bool,
) -> Result<Vec<Allocation>> {
    let mut touched = BTreeMap::<_, BTreeMap<(u64, u64), Page>>::new();
    for batch in recording.scan(&memory_pages::TABLE, |_| true)? {
        let batch = batch?;
        let columns = memory_pages::Columns(&batch);
        for row in 0..batch.num_rows() {
            let process = columns.process().value(row);
            if !keep((process, columns.dispatch_id().value(row))) {
                continue;
            }
            let size = columns.allocation_bytes().get(row).map(count);
            let pages = touched.entry((process, columns.allocation().get(row), size)).or_default();
            let (start, bytes) =
                (columns.start().value(row) as u64, count(columns.bytes().value(row)));
            let page =
                pages.entry((start, bytes)).or_insert(Page { start, bytes, loads: 0, stores: 0 });
            page.loads = page.loads.saturating_add(count(columns.loads().value(row)));
            page.stores = page.stores.saturating_add(count(columns.stores().value(row)));
        }
    }
    let allocations = touched.into_iter().map(|((process, allocation, bytes), pages)| {
        let total = |of: fn(&Page) -> u64| pages.values().map(of).fold(0, u64::saturating_add);
        let (loads, stores) = (total(|page| page.loads), total(|page| page.stores));
        Allocation {
            process,
            allocation,
            bytes,
            loads,
            stores,
            pages: without_overlaps(pages.into_values()),
        }
    });
    let mut allocations: Vec<_> = allocations.collect();
    allocations.sort_by_key(|one| std::cmp::Reverse(one.loads.saturating_add(one.stores)));
    Ok(allocations)
}

/// Pages grow as a program allocates more. Each is folded into the largest that holds it.
fn without_overlaps(in_order: impl Iterator<Item = Page>) -> Vec<Page> {
    let mut pages: Vec<Page> = Vec::new();
    for page in in_order {
        match pages.last_mut().filter(|last| page.start - last.start < last.bytes) {
            Some(last) => {
                last.bytes = last.bytes.max((page.start - last.start).saturating_add(page.bytes));
                last.loads = last.loads.saturating_add(page.loads);
                last.stores = last.stores.saturating_add(page.stores);
            }
            None => pages.push(page),
        }
    }
    pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_different_sizes_do_not_overlap() {
        let pages = [(0, 64), (0, 128), (64, 64), (128, 64)].map(|(start, bytes)| Page {
            start,
            bytes,
            loads: 1,
            stores: 2,
        });
        let folded = without_overlaps(pages.into_iter());
        let folded: Vec<_> =
            folded.iter().map(|page| (page.start, page.bytes, page.loads, page.stores)).collect();
        assert_eq!(folded, [(0, 128, 3, 6), (128, 64, 1, 2)]);
    }
}
