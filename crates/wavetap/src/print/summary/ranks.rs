//! The summary's part on a parallel job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wavetap_base::units;
use wavetap_base::words::spans;
use wavetap_model::ranks::State;
use wavetap_summary::collectives::Collectives;
use wavetap_summary::ranks::{Job, Rank};
use wavetap_summary::stragglers::{Cause, Straggler};

use super::{or_dash, section};

fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 / whole.max(1) as f64 * 100.0)
}

fn excess(straggler: &Straggler) -> String {
    let what = match straggler.cause {
        Cause::Compute => "in compute",
        Cause::Idle => "outside collectives, mostly idle",
    };
    let Straggler { excess_ns, median_ns, .. } = *straggler;
    format!("straggler: +{} (+{}) {what}", units::time(excess_ns), share(excess_ns, median_ns))
}

fn collectives(all: &Collectives) -> String {
    let exposed = all.exposed_ns.map(|ns| {
        format!(
            ", of which {} ({}) was not hidden behind compute",
            units::time(ns),
            share(ns, all.total_ns)
        )
    });
    let about = if all.is_approximate { "about " } else { "" };
    format!(
        "Collectives ran for {about}{}{}.\n",
        units::time(all.total_ns),
        exposed.unwrap_or_default()
    )
}

/// Stragglers come first, then ranks that ended badly, and then those that computed longest.
fn table(job: &Job, top: usize) -> String {
    let stragglers: BTreeMap<_, _> =
        job.stragglers.iter().map(|straggler| (straggler.rank, straggler)).collect();
    let mut ranks: Vec<_> = job.ranks.iter().collect();
    ranks.sort_by_key(|Rank { member: rank, times }| {
        let excess_ns = stragglers.get(&rank.rank).map(|straggler| straggler.excess_ns);
        Reverse((excess_ns, rank.state, times.compute_ns))
    });
    let shown_times = if job.collectives.is_some() { 4 } else { 2 };
    let row = |Rank { member: rank, times }: &Rank| {
        let kernels = units::count(times.kernels);
        let about = if times.is_approximate { "≈ " } else { "" };
        let times = [times.active_ns, times.compute_ns, times.collective_ns, times.exposed_ns]
            .map(|ns| or_dash(ns, |ns| format!("{about}{}", units::time(ns))));
        let host = rank.host.as_ref().filter(|_| job.hosts > 1);
        let mut name =
            vec![host.map_or(rank.rank.to_string(), |host| format!("{} on {host}", rank.rank))];
        name.extend((rank.state != State::Whole).then(|| rank.state.to_string()));
        name.extend(stragglers.get(&rank.rank).map(|straggler| excess(straggler)));
        [&[kernels], &times[..shown_times], &[name.join(", ")]].concat()
    };
    let header = ["Kernels", "First to last", "Compute", "Collectives", "Not hidden"];
    section(&header[..=shown_times], "Rank", top, ranks.into_iter().map(row))
}

pub fn text(job: &Job, top: usize) -> String {
    let mut lines = Vec::from_iter(job.collectives.as_ref().map(collectives));
    if job.ranks.len() < 2 {
        return lines.iter().map(|line| format!("\n{line}")).collect();
    }
    let mut stragglers: Vec<_> = job.stragglers.iter().map(|straggler| straggler.rank).collect();
    stragglers.sort_unstable();
    if !stragglers.is_empty() {
        lines.push(format!("Slower than the median: {}.\n", spans("rank", &stragglers)));
    }
    table(job, top) + &lines.concat()
}
