//! Finds the dispatches that lack a value which their process's others have, with no reason on record.
//!
//! Another tool's join leaves such cells where a pass lacked the dispatch.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use wavetap_import::workload::Key;

use super::{Profile, Unmatched};

pub fn list(profile: &mut Profile, row_of: &HashMap<Key, usize>, model_of: &[Option<usize>]) {
    let mut keys = vec![(0, 0); row_of.len()];
    row_of.iter().for_each(|(key, row)| keys[*row] = *key);
    let Profile { groups, columns, unmatched, .. } = profile;
    let mut listed: HashSet<_> =
        unmatched.iter().filter_map(|one| Some((one.dispatch?, one.pass))).collect();
    let mut gaps = BTreeMap::new();
    for (input, pass, column) in columns.counters() {
        let (mut rows, is_gap) = (0..model_of.len(), |row: usize| column.get(row).is_nan());
        if !rows.clone().any(is_gap) {
            continue;
        }
        let owner = |row: usize| (keys[row].0, model_of[row]);
        let counting: HashSet<_> = rows.by_ref().filter(|row| !is_gap(*row)).map(owner).collect();
        for (at, group) in groups.iter().enumerate() {
            for &row in group.rows.iter().filter(|row| is_gap(**row)) {
                if counting.contains(&owner(row)) && listed.insert((keys[row], pass)) {
                    gaps.insert((pass, keys[row]), (at, input));
                }
            }
        }
    }
    for ((pass, key), (at, input)) in gaps {
        let (kernel, reason) =
            (groups[at].kernel.clone(), format!("it lacks {input}, which others have"));
        groups[at].unmatched.push(unmatched.len());
        unmatched.push(Unmatched { dispatch: Some(key), pass, kernel, reason });
    }
}
