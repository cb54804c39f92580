use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use crate::print::summary::Style;
use crate::{Result, print};

#[derive(Args)]
pub struct Arguments {
    /// The folder to write, which must be new or empty [default: wavetap-demo-N]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let demo = wavetap_selftest::Demo::new()?;
    let recorded = demo.record_faulty(arguments.output)?;
    let style = Style::default();
    let summary = print::summary::text(&recorded.summary, style);
    write!(io::stdout(), "\n{summary}{}", super::record::next_steps(&recorded.output))?;
    if recorded.status.success() && recorded.summary.kernels.is_empty() {
        let problem =
            "the workload ran, but none of its kernels was recorded. `wavetap doctor` says why";
        return Err(problem.into());
    }
    if let Some(outcome) = demo.try_the_advice(&recorded)? {
        write!(io::stdout(), "\n{outcome}")?;
    }
    recorded.end()
}
