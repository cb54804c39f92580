use clap::Args;
use wavetap_selftest::{Finding, Status};
use wavetap_store::RowSink;

use crate::Result;
use crate::print::Format;
use crate::print::rows::{Printer, text};

#[derive(Args)]
pub struct Arguments {
    /// Check every detail of a test recording on each device, and print a report to send in
    #[arg(long)]
    known_answers: bool,

    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let findings = wavetap_selftest::examine(arguments.known_answers);
    let mut printer = Printer::new(arguments.format);
    printer.header(&["check", "status", "detail"])?;
    for Finding { check, status, detail } in &findings {
        printer.row(&[check, status.word(), detail].map(text))?;
    }
    printer.finish()?;
    match findings.iter().filter(|finding| finding.status == Status::Problem).count() {
        0 => Ok(()),
        count => Err(format!("{count} of the checks found a problem; each says what to do").into()),
    }
}
