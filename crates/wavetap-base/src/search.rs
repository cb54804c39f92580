//! Searches a sorted list whose items are mostly asked for in order.

/// So few from the last found are searched first, since a whole search misses the processor's cache.
const NEARBY: [usize; 2] = [2, 16];

/// The place of the first item whose key is not below `wanted`, given where the last search ended.
#[inline]
pub fn from_last<T, K: Ord>(items: &[T], last: usize, wanted: K, key: impl Fn(&T) -> K) -> usize {
    let may_hold = |near: &[T]| (key(&near[0])..=key(&near[near.len() - 1])).contains(&wanted);
    let mut nearby = NEARBY.into_iter().map(|count| last..last + count);
    let among =
        nearby.find(|near| items.get(near.clone()).is_some_and(may_hold)).unwrap_or(0..items.len());
    among.start + items[among].partition_point(|item| key(item) < wanted)
}
