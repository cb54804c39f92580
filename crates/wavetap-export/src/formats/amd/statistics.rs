//! The files of statistics that rocprof and rocprofv3 write.

use foldhash::HashMap;

use super::cells::{put_header, put_row};

pub const TOO_MANY_NAMES: &str = "events of too many names share a row in the statistics";
const BRIEF_COLUMNS: &str = "Name Calls TotalDurationNs AverageNs Percentage";
const COLUMNS: &str = "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev";
/// Further names share a row, so that numbered ranges cannot fill memory.
const MOST_NAMES: usize = 100_000;
const OTHERS: &str = "(other names)";

#[derive(Clone, Copy, Default)]
pub struct Durations {
    count: i64,
    total: i64,
    min: i64,
    max: i64,
    /// Welford's running mean and sum of squared differences, which stay accurate.
    mean: f64,
    squares: f64,
}

impl Durations {
    fn add(&mut self, ns: i64) {
        (self.min, self.max) =
            if self.count == 0 { (ns, ns) } else { (self.min.min(ns), self.max.max(ns)) };
        self.count += 1;
        self.total = self.total.saturating_add(ns);
        let difference = ns as f64 - self.mean;
        self.mean += difference / self.count as f64;
        self.squares += difference * (ns as f64 - self.mean);
    }
}

#[derive(Default)]
pub struct Statistics {
    pub all: Durations,
    by_name: HashMap<Box<str>, Durations>,
}

impl Statistics {
    /// False if there was no room for the name.
    pub fn add(&mut self, name: &str, ns: i64) -> bool {
        self.all.add(ns);
        if let Some(durations) = self.by_name.get_mut(name) {
            durations.add(ns);
            return true;
        }
        let has_room = self.by_name.len() < MOST_NAMES;
        self.by_name.entry(if has_room { name } else { OTHERS }.into()).or_default().add(ns);
        has_room
    }

    pub fn rows(&self) -> Vec<(&str, Durations)> {
        self.by_name.iter().map(|(name, durations)| (&**name, *durations)).collect()
    }
}

/// Puts the largest total first, and gives the sum of all.
fn rank(rows: &mut [(&str, Durations)]) -> f64 {
    rows.sort_by_key(|&(name, durations)| (std::cmp::Reverse(durations.total), name));
    rows.iter().map(|(_, durations)| durations.total as f64).sum()
}

/// A whole file of rocprof's, whose mean is rounded down.
pub fn put_brief_statistics(out: &mut Vec<u8>, mut rows: Vec<(&str, Durations)>) {
    let whole = rank(&mut rows);
    put_header(out, BRIEF_COLUMNS);
    for (name, Durations { count, total, .. }) in rows {
        let share = (whole > 0.0).then(|| total as f64 * 100.0 / whole);
        put_row(out, &[&name, &count, &total, &(total / count), &share]);
    }
}

/// A whole file of rocprofv3's.
pub fn put_statistics(out: &mut Vec<u8>, mut rows: Vec<(&str, Durations)>) {
    let whole = rank(&mut rows);
    put_header(out, COLUMNS);
    for (name, Durations { count, total, min, max, squares, .. }) in rows {
        let rounded = |value: f64| (value * 1e6).round() / 1e6;
        let mean = rounded(total as f64 / count as f64);
        let share = (whole > 0.0).then(|| rounded(100.0 * total as f64 / whole));
        // The sample's, which rocprofv3 gives as 0 for one call.
        let deviation = rounded((squares / (count - 1).max(1) as f64).sqrt());
        put_row(out, &[&name, &count, &total, &mean, &share, &min, &max, &deviation]);
    }
}
