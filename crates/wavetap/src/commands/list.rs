use clap::{Args, ValueEnum};
use regex::{Regex, RegexBuilder};
use wavetap_devices::Counter;
use wavetap_record::counters::{Device, Request};
use wavetap_store::{RowSink, Value};

use super::record::counters::DeviceArguments;
use crate::Result;
use crate::print::rows::{Printer, text};
use crate::print::{self, Format};

#[derive(Args, Default)]
pub struct Arguments {
    /// Search names and descriptions, including those of all the vendor's own counters
    #[arg(value_name = "REGEX")]
    pattern: Option<String>,

    /// List every set, every metric or every counter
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
    device: DeviceArguments,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,

    #[arg(skip)]
    is_for_rocprof: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Set,
    Metric,
    Counter,
}

pub fn counters_of(device: DeviceArguments) -> Result<()> {
    run(Arguments {
        is_for_rocprof: true,
        kind: Some(Kind::Counter),
        device,
        ..Arguments::default()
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
    let target = arguments.device.target();
    let device =
        Device::find(&if arguments.is_for_rocprof { target.or_largest_amd_gpu() } else { target })?;
    let wants = |kind| arguments.kind.is_none_or(|wanted| wanted == kind);
    let counters = match wants(Kind::Counter) {
        true => device.listed_counters(arguments.kind.is_some() || arguments.pattern.is_some()),
        false => Vec::new(),
    };
    let sets = device.catalogue.sets().filter(|_| wants(Kind::Set));
    let metrics = device.catalogue.metrics().chain(device.catalogue.channel_metrics());
    let metrics = metrics.filter(|_| wants(Kind::Metric));
    let sets = sets.map(|set| ["set", &set.name, "", &set.description]);
    let metrics = metrics.map(|metric| ["metric", &metric.id, &metric.unit, &metric.description]);
    let counters = counters.iter().map(|one| ["counter", &one.name, &one.unit, &one.description]);

    let mut printer = Printer::new(arguments.format);
    printer.header(&["kind", "name", "unit", "description"])?;
    for row @ [_, name, _, description] in sets.chain(metrics).chain(counters) {
        if pattern.is_match(name) || pattern.is_match(description) {
            printer.row(&row.map(text))?;
        }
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
            let vendors = vendors.iter().filter(|name| pattern.is_match(name));
            counters.extend(vendors.filter_map(|name| source.vendors_counter(name)));
            for Counter { name, kind, unit, description } in &counters {
                let cells = [name, kind.word(), unit, source.name(), description].map(text);
                printer.row(&[&[Value::Integer(index)], &cells[..]].concat())?;
            }
        }
    }
    Ok(printer.finish()?)
}

fn passes(Arguments { passes: names, replay, device, format, .. }: Arguments) -> Result<()> {
    let planned = Request { target: device.target(), names, replay, most_per_pass: None }.plan()?;
    let mut printer = Printer::new(format);
    printer.header(&["pass", "counter"])?;
    for (pass, counters) in (0..).zip(&planned.plan.runs) {
        for counter in counters {
            printer.row(&[Value::Integer(pass), text(counter)])?;
        }
    }
    printer.finish()?;
    planned.describe().iter().for_each(|line| print::message(line));
    Ok(())
}
