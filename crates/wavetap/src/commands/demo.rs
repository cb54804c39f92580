use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::record;
use crate::print::summary::Style;
use crate::workload::{self, Api};
use crate::{Result, print};

#[derive(Args)]
pub struct Arguments {
    /// The folder to write, which must be new or empty [default: wavetap-demo-N]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let gpu = [Api::Cuda, Api::Hip]
        .into_iter()
        .find_map(|api| Some((api, workload::find_devices(api).ok()?)));
    let (api, devices) = match gpu {
        Some(found) => found,
        None => (
            Api::Opencl,
            workload::find_devices(Api::Opencl)
                .map_err(|problem| format!("there is no CUDA or HIP GPU, and {problem}"))?,
        ),
    };
    print::message(&format!("recording a small {api} workload on {}", devices[0]));

    let output = arguments.output.unwrap_or_else(|| record::unused_folder("demo".into()));
    let (output, outcome) = record::record(record::Arguments {
        output: Some(output),
        command: workload::command(api)?,
        ..Default::default()
    })?;
    let style = Style { full_names: false, top: super::summary::DEFAULT_TOP };
    write!(
        io::stdout(),
        "\n{}{}",
        print::summary::text(&outcome.summary, style),
        record::next_steps(&output)
    )?;
    if outcome.status.success() && outcome.summary.kernels.is_empty() {
        return Err(
            "the workload ran, but none of its kernels was recorded. `wavetap doctor` says why"
                .into(),
        );
    }
    wavetap_collect::end_as(outcome.status)
}
