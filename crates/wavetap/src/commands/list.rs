use std::collections::BTreeMap;

use clap::{Args, ValueEnum};
use regex::{Regex, RegexBuilder};
use wavetap_store::{RowSink, Value};

use crate::Result;
use crate::counters::device::{self, Counter, Device};
use crate::counters::{self, Request};
use crate::print::rows::{Printer, text};
use crate::print::{self, Format};

#[derive(Args)]
pub struct Arguments {
    /// Show only what has a match in its name or description, among all of the device's counters too
    #[arg(value_name = "REGEX")]
    pattern: Option<String>,

    /// Show only this kind, and all of it
    #[arg(long)]
    kind: Option<Kind>,

    /// Show instead the passes that `record --counters LIST` would make
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with_all = ["pattern", "kind"])]
    passes: Vec<String>,

    /// Plan for kernel replay
    #[arg(long, requires = "passes")]
    replay: bool,

    /// Show instead what `record --device-counters` and `monitor` can sample on this machine
    #[arg(long, conflicts_with_all = ["kind", "passes", "device"])]
    device_counters: bool,

    #[command(flatten)]
    device: device::Arguments,

    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Set,
    Metric,
    Counter,
}

pub fn counters_of(device: device::Arguments) -> Result<()> {
    let (pattern, passes, replay, format) = Default::default();
    run(Arguments {
        pattern,
        kind: Some(Kind::Counter),
        passes,
        replay,
        device_counters: false,
        device,
        format,
    })
}

pub fn run(arguments: Arguments) -> Result<()> {
    if !arguments.passes.is_empty() {
        return passes(arguments);
    }
    let pattern = RegexBuilder::new(arguments.pattern.as_deref().unwrap_or_default())
        .case_insensitive(true)
        .build()?;
    if arguments.device_counters {
        return device_counters(&pattern, arguments.pattern.is_some(), arguments.format);
    }
    let device = Device::find(&arguments.device)?;
    let wants = |kind| arguments.kind.is_none_or(|wanted| wanted == kind);
    let counters = match wants(Kind::Counter) {
        true => counters(&device, arguments.kind.is_some() || arguments.pattern.is_some()),
        false => Vec::new(),
    };
    let sets = device.catalogue.sets().filter(|_| wants(Kind::Set));
    let metrics = device.catalogue.metrics().filter(|_| wants(Kind::Metric));
    let rows = sets
        .map(|set| ["set", &set.name, "", &set.description])
        .chain(metrics.map(|metric| ["metric", &metric.id, &metric.unit, &metric.description]))
        .chain(
            counters
                .iter()
                .map(|counter| ["counter", &counter.name, &counter.unit, &counter.description]),
        );

    let mut printer = Printer::new(arguments.format);
    printer.header(&["kind", "name", "unit", "description"])?;
    for row in rows
        .filter(|[_, name, _, description]| pattern.is_match(name) || pattern.is_match(description))
    {
        printer.row(&row.map(text))?;
    }
    printer.finish()?;
    if arguments.format == Format::Table {
        print::message(&format!(
            "these are for {}. Collect any with `wavetap record --counters NAME,...`",
            device.architecture
        ));
    }
    Ok(())
}

/// Those that metrics are made of, and with `all`, the rest, which may be thousands.
fn counters(device: &Device, all: bool) -> Vec<Counter> {
    let offered = device.counters().and_then(|counters| counters.all()).unwrap_or_else(|error| {
        print::message(&format!("only the counters of wavetap's own metrics are shown: {error}"));
        Vec::new()
    });
    let stem = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    let mut offered: BTreeMap<_, _> =
        offered.into_iter().map(|counter| (stem(&counter.name), counter)).collect();
    let mut shown = BTreeMap::<&str, Vec<&str>>::new();
    for metric in device.catalogue.metrics() {
        metric.counters.iter().for_each(|name| shown.entry(name).or_default().push(&metric.id));
    }
    let mut counters = Vec::new();
    for (&name, users) in &shown {
        let vendors = offered.get(&stem(name));
        if vendors.is_some() || offered.is_empty() {
            let described = device
                .catalogue
                .described_counters()
                .get(name)
                .or(vendors.map(|counter| &counter.description));
            let description = described
                .cloned()
                .unwrap_or_else(|| format!("Part of {}", users[..users.len().min(3)].join(", ")));
            let unit =
                vendors.filter(|counter| counter.name == name).map(|counter| counter.unit.clone());
            counters.push(Counter {
                name: name.into(),
                unit: unit.unwrap_or_default(),
                description,
            });
        }
    }
    offered.retain(|_, counter| !shown.contains_key(&*counter.name));
    if all || offered.len() < shown.len() {
        counters.extend(offered.into_values());
        counters.sort_by(|a, b| a.name.cmp(&b.name));
    } else if !offered.is_empty() {
        print::message(&format!(
            "{} more counters are shown by a pattern, or by --kind counter",
            offered.len()
        ));
    }
    counters
}

/// With `all`, the vendors' own counters are searched too.
fn device_counters(pattern: &Regex, all: bool, format: Format) -> Result<()> {
    let mut printer = Printer::new(format);
    printer.header(&["device", "name", "kind", "unit", "source", "description"])?;
    for (index, device) in (0..).zip(wavetap_devices::devices()) {
        print::message(&format!("device {index} is {}", device.identity.name));
        for source in &device.sources {
            let mut counters = source.counters().unwrap_or_else(|problem| {
                print::message(&format!("{} cannot be used: {problem}", source.name()));
                Vec::new()
            });
            counters.retain(|counter| {
                pattern.is_match(&counter.name) || pattern.is_match(&counter.description)
            });
            let vendors = if all { source.vendors_names() } else { Vec::new() };
            counters.extend(
                vendors
                    .iter()
                    .filter(|name| pattern.is_match(name))
                    .filter_map(|name| source.vendors_counter(name)),
            );
            for counter in &counters {
                let [name, kind, unit, source, description] = [
                    &counter.name,
                    counter.kind.word(),
                    &counter.unit,
                    source.name(),
                    &counter.description,
                ]
                .map(text);
                printer.row(&[Value::Integer(index), name, kind, unit, source, description])?;
            }
        }
    }
    Ok(printer.finish()?)
}

fn passes(Arguments { passes: names, replay, device, format, .. }: Arguments) -> Result<()> {
    let planned = Request { device, names, replay, most_per_pass: None }.plan()?;
    let mut printer = Printer::new(format);
    printer.header(&["pass", "counter"])?;
    for (pass, counters) in (0..).zip(&planned.plan.runs) {
        for counter in counters {
            printer.row(&[Value::Integer(pass), text(counter)])?;
        }
    }
    printer.finish()?;
    counters::describe(&planned).iter().for_each(|line| print::message(line));
    Ok(())
}
