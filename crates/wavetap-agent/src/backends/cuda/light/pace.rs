//! How long a graph's launches take, which sets how often its twin runs and corrects the twin's times.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// What a stamp adds to a launch, roughly.
const STAMP_NS: f64 = 1000.0;
/// Of a graph's own time, the part that its twin may add.
const TWINS_SHARE: f64 = 0.0005;
/// A twin that is slower still had more work to do than the launch that it is compared with.
const LEAST_SCALE: f64 = 0.9;

#[derive(Default)]
pub struct Pace {
    pub total_ns: AtomicU64,
    launches: AtomicU64,
    latest_ns: AtomicU64,
    /// How long the twin's latest launch held its stream back.
    gate_ns: AtomicU64,
    /// Sums over the twin's launches: of its longest chain of nodes, and of the graph's own launch before it.
    chains_ns: AtomicU64,
    compared_ns: AtomicU64,
}

impl Pace {
    /// For a launch of the graph itself.
    pub fn add(&self, ns: u64) {
        self.total_ns.fetch_add(ns, Relaxed);
        self.launches.fetch_add(1, Relaxed);
        self.latest_ns.store(ns, Relaxed);
    }

    pub fn note_gate(&self, held: Duration) {
        self.gate_ns.store(held.as_nanos() as u64, Relaxed);
    }

    /// How often a twin with that many stamps can be afforded.
    pub fn chance(&self, stamps: usize) -> f32 {
        let mean_ns =
            self.total_ns.load(Relaxed) as f64 / self.launches.load(Relaxed).max(1) as f64;
        let added_ns = stamps as f64 * STAMP_NS + self.gate_ns.load(Relaxed) as f64;
        (TWINS_SHARE * mean_ns / added_ns).clamp(1e-4, 1.0) as f32
    }

    /// What to multiply the times of a twin's nodes by, given their longest chain. Kernels run a little slower between
    /// stamps, and no chain of them can really take longer than the whole graph does.
    pub fn scale(&self, chain_ns: u64) -> f64 {
        let latest_ns = self.latest_ns.load(Relaxed);
        if latest_ns == 0 {
            return 1.0;
        }
        let compared_ns = self.compared_ns.fetch_add(latest_ns, Relaxed) + latest_ns;
        let chains_ns = self.chains_ns.fetch_add(chain_ns, Relaxed) + chain_ns;
        (compared_ns as f64 / chains_ns.max(1) as f64).clamp(LEAST_SCALE, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After each pair of a launch of the graph and one of its twin.
    fn last_scale(pairs: &[(u64, u64)]) -> f64 {
        let pace = Pace::default();
        pairs.iter().fold(0.0, |_, &(own_ns, chain_ns)| {
            pace.add(own_ns);
            pace.scale(chain_ns)
        })
    }

    #[test]
    fn a_twin_is_shrunk_to_its_graph_and_never_stretched() {
        assert_eq!(last_scale(&[(950, 1000)]), 0.95);
        assert_eq!(last_scale(&[(1100, 1000)]), 1.0);
        assert_eq!(Pace::default().scale(1000), 1.0);
    }

    #[test]
    fn a_twin_that_is_slow_to_queue_runs_less_often() {
        let pace = Pace::default();
        pace.add(4_000_000);
        assert_eq!(pace.chance(400), 0.005);
        pace.note_gate(Duration::from_micros(1600));
        assert_eq!(pace.chance(400), 0.001);
    }

    #[test]
    fn launches_whose_work_varies_even_out() {
        assert_eq!(last_scale(&[(1000, 3000)]), LEAST_SCALE);
        assert_eq!(last_scale(&[(1000, 3000), (3000, 1000)]), 1.0);
    }
}
