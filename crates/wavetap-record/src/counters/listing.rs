//! The counters of a device that are worth showing.

use std::collections::BTreeMap;

use wavetap_base::terminal::message;

use super::{Counter, Device};
use crate::Error;

impl Device {
    /// Those that metrics are made of, and with `all`, the rest, which may be thousands.
    pub fn listed_counters(&self, all: bool) -> Vec<Counter> {
        let offered = self.counters().and_then(|counters| counters.all().map_err(Error::counters));
        let offered = offered.unwrap_or_else(|error| {
            message(&format!("only the counters of wavetap's own metrics are shown: {error}"));
            Vec::new()
        });
        let stem = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
        let mut offered: BTreeMap<_, _> =
            offered.into_iter().map(|counter| (stem(&counter.name), counter)).collect();
        let mut shown = BTreeMap::<&str, Vec<&str>>::new();
        for metric in self.catalogue.metrics().chain(self.catalogue.channel_metrics()) {
            metric.counters.iter().for_each(|name| shown.entry(name).or_default().push(&metric.id));
        }
        let mut counters = Vec::new();
        for (&name, users) in &shown {
            let vendors = offered.get(&stem(name));
            if vendors.is_none() && !offered.is_empty() {
                continue;
            }
            let described = self.catalogue.described_counters().get(name).cloned();
            let described = described.or(vendors.map(|counter| counter.description.clone()));
            let described = described.filter(|description| !description.is_empty());
            let by_use = || format!("Part of {}", users[..users.len().min(3)].join(", "));
            let description = described.unwrap_or_else(by_use);
            let exact = vendors.filter(|counter| counter.name == name);
            let unit = exact.map(|counter| counter.unit.clone()).unwrap_or_default();
            counters.push(Counter { name: name.into(), unit, description });
        }
        offered.retain(|_, counter| !shown.contains_key(&*counter.name));
        if all || offered.len() < shown.len() {
            counters.extend(offered.into_values());
            counters.sort_by(|a, b| a.name.cmp(&b.name));
        } else if !offered.is_empty() {
            message(&format!(
                "{} more counters are shown by a pattern, or by --kind counter",
                offered.len()
            ));
        }
        counters
    }
}
