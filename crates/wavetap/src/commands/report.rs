//! `wavetap report`: the viewer's page as one file.

use std::path::PathBuf;

use clap::Args;
use wavetap_base::output::{Destination, Existing};
use wavetap_base::units;
use wavetap_base::words::counted;

use super::export::check_apart;
use super::view::Subject;
use crate::{Result, print};

#[derive(Args)]
pub struct Arguments {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,

    /// Replace the file if it exists
    #[arg(long)]
    force: bool,

    /// Leave out the lines of source code that the Source and Memory tabs show
    #[arg(long, conflicts_with = "source")]
    no_source: bool,

    #[command(flatten)]
    subject: Subject,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { subject, output, force, no_source } = arguments;
    for input in subject.baseline.iter().chain(&subject.with).chain([&subject.recording]) {
        check_apart(input, &output)?;
    }
    let destination = Destination::file(&output, Existing::if_forced(force))?;
    let (viewer, _sources) = subject.open()?;
    let (page, source_lines) = viewer.report(!no_source)?;
    if !destination.write(&page)?.is_empty() {
        print::message(&format!(
            "wrote {} to {}",
            units::bytes(page.len() as u64),
            output.display()
        ));
    }
    let source = match source_lines {
        0 => "It has no source code".into(),
        lines => format!(
            "It also has {} of source code, which --no-source leaves out",
            counted(lines, "line")
        ),
    };
    print::message(&format!(
        "the report shows command lines, host and file names, and the names of threads, kernels, ranges and Python functions. {source}."
    ));
    Ok(())
}
