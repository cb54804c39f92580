use std::path::PathBuf;

use clap::Args;
use wavetap_base::units;
use wavetap_model::Model;
use wavetap_store::Recording;

use crate::Result;
use crate::print::{self, progress::progress};

/// The tables whose rows are reported, and what to call those.
const REPORTED: [(&str, &str); 7] = [
    ("processes", "processes"),
    ("kernels", "kernels"),
    ("copies", "copies"),
    ("api_calls", "API calls"),
    ("ranges", "ranges"),
    ("allocations", "allocations"),
    ("counters", "counter values"),
];

#[derive(Args)]
#[command(
    after_help = "Formats are detected from the contents, and may be gzipped: PyTorch (Kineto) traces; rocprofv3's CSV, JSON \
and rocpd; rocprof's results.csv, .json and .db; roctracer's text; rpd; rocprofiler-compute's workloads; JAX's and TensorFlow's traces \
and .xplane.pb; Nsight Systems' SQLite and `nsys stats` CSV; Nsight Compute's CSV; .nsys-rep and .ncu-rep, if their tools are installed; \
and wavetap's own exports.\n\nOther commands take such a file as REC directly, but read it again each time."
)]
pub struct Arguments {
    /// Files, or folders of them. Several, such as one for each rank, are merged
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// The recording to make: a new or empty folder
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(arguments: Arguments) -> Result<()> {
    wavetap_import::import(&arguments.paths, &arguments.output, progress("Importing"))?;
    let recording = Recording::open(&arguments.output)?;
    print::caveats(&Model::of(&recording)?.caveats());
    let counts = REPORTED.iter().filter_map(|(table, noun)| {
        let rows = recording.runs.values().find_map(|run| run.rows.get(*table))?;
        Some(format!("{noun} {}", units::count(*rows)))
    });
    print::message(&format!(
        "wrote {}: {}",
        arguments.output.display(),
        counts.collect::<Vec<_>>().join(", ")
    ));
    Ok(())
}
