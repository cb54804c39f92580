use std::path::PathBuf;

use clap::Args;
use wavetap_model::Model;
use wavetap_model::sql::{KERNEL_RANGE_COLUMNS, STEP_COLUMNS};
use wavetap_store::schema::TABLES;

use crate::Result;
use crate::print::rows::Printer;
use crate::print::{self, Format};

#[derive(Args)]
#[command(after_help = tables())]
pub struct Arguments {
    /// A recording, or another profiler's file or folder
    #[arg(value_name = "REC")]
    recording: PathBuf,

    /// One SELECT statement, in SQLite's dialect
    sql: String,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,
}

fn tables() -> String {
    let describe = |table: &&wavetap_store::schema::Table| {
        format!(
            "{}: {}\n\n",
            table.name,
            table.columns.iter().map(|column| column.name).collect::<Vec<_>>().join(", ")
        )
    };
    format!(
        "Tables (times are nanoseconds):\n\n{}steps: {}\n\nkernel_ranges: {}\n\nA table with start_ns and end_ns also has \
         duration_ns. median(x) and percentile(x, p) are aggregates.\n\nExample:\n  wavetap query REC \"SELECT name, \
         median(duration_ns) FROM kernels GROUP BY 1\"",
        TABLES.iter().map(describe).collect::<String>(),
        STEP_COLUMNS.join(", "),
        KERNEL_RANGE_COLUMNS.join(", "),
    )
}

pub fn run(arguments: Arguments) -> Result<()> {
    let source = crate::source::open(&arguments.recording)?;
    let recording = &source.recording;
    let mut printer = Printer::new(arguments.format);
    wavetap_model::sql::query(recording.clone(), &arguments.sql, &mut printer)?;
    printer.finish()?;
    print::caveats(&Model::of(recording)?.caveats());
    Ok(())
}
