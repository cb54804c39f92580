//! Chooses kernels by their place in a process's run. Their ids would not do: those follow the order in
//! which kernels were reported, which can differ even on one queue.

use foldhash::{HashMap, HashSet};
use wavetap_store::RecordBatch;
use wavetap_store::schema::kernels;

use super::KernelFilter;
use crate::Result;

pub const COLUMNS: [&str; 4] = ["process", "start_ns", "dispatch_id", "name"];

/// The process and id of each kernel that has one of the filter's positions and iterations.
pub fn choose(
    batches: impl Iterator<Item = wavetap_store::Result<RecordBatch>>,
    filter: &KernelFilter,
) -> Result<HashSet<(i64, i64)>> {
    let (mut launches, mut names) = (Vec::new(), HashMap::<String, usize>::default());
    for batch in batches {
        let batch = batch?;
        let table = kernels::Columns(&batch);
        let (processes, starts, ids, texts) =
            (table.process(), table.start_ns(), table.dispatch_id(), table.name());
        for row in 0..batch.num_rows() {
            let (text, next) = (texts.value(row), names.len());
            let name = names
                .get(text)
                .copied()
                .unwrap_or_else(|| *names.entry(text.into()).or_insert(next));
            launches.push((processes.value(row), starts.value(row), ids.value(row), name));
        }
    }
    launches.sort_unstable();

    let mut chosen = HashSet::default();
    for own in launches.chunk_by(|one, other| one.0 == other.0) {
        let mut iterations = HashMap::<usize, u64>::default();
        for (position, &(process, _, id, name)) in (0..).zip(own) {
            let iteration = iterations.entry(name).and_modify(|count| *count += 1).or_insert(1);
            let is_placed =
                filter.positions.as_ref().is_none_or(|wanted| wanted.contains(&position));
            let is_listed = filter
                .iterations
                .as_ref()
                .is_none_or(|spans| spans.iter().any(|span| span.contains(iteration)));
            chosen.extend((is_placed && is_listed).then_some((process, id)));
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use wavetap_store::schema::BatchBuilder;

    use super::*;

    #[test]
    fn places_are_counted_in_each_process_by_start_and_not_by_id() {
        let chosen = |filter| {
            let mut rows = kernels::Builder::default();
            let launches =
                [(1, 30, "a"), (1, 20, "b"), (2, 5, "a"), (1, 10, "a"), (1, 40, "b"), (2, 6, "a")];
            for (dispatch_id, (process, start_ns, name)) in (1..).zip(launches) {
                rows.push(kernels::Row {
                    process,
                    dispatch_id,
                    start_ns,
                    name,
                    ..Default::default()
                });
            }
            choose([Ok(rows.finish())].into_iter(), &filter).unwrap()
        };
        let later = KernelFilter { iterations: Some(vec![2..=9]), ..Default::default() };
        assert_eq!(chosen(later), HashSet::from_iter([(1, 1), (1, 5), (2, 6)]));
        let first = KernelFilter { positions: Some(0..1), ..Default::default() };
        assert_eq!(chosen(first), HashSet::from_iter([(1, 4), (2, 3)]));
    }
}
