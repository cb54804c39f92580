//! `wavetap steps`: a row for each step.

use std::path::PathBuf;

use clap::Args;
use wavetap_model::Model;
use wavetap_model::sql::{self, STEP_COLUMNS};
use wavetap_store::RowSink;

use super::part::Part;
use crate::print::rows::Printer;
use crate::print::{self, Format};
use crate::{Result, source};

#[derive(Args)]
pub struct Arguments {
    /// A recording, or another profiler's file or folder
    #[arg(value_name = "REC")]
    recording: PathBuf,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,

    #[command(flatten)]
    part: Part,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let source = source::open_part(&arguments.recording, &arguments.part)?;
    let mut printer = Printer::new(arguments.format);
    let (mut printed, mut count) = (printer.header(&STEP_COLUMNS), 0u64);
    sql::steps(&source.recording, &mut |row| {
        count += 1;
        if printed.is_ok() {
            printed = printer.row(row);
        }
    })?;
    printed.and_then(|()| printer.finish())?;
    if count == 0 && !arguments.part.is_narrowed() {
        print::message(print::summary::NO_STEPS);
    }
    print::caveats(&Model::of(&source.recording)?.caveats());
    Ok(())
}
