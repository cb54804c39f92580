use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, CommandFactory, Subcommand};
use clap_complete::Shell;

use crate::Result;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// Print a shell's completions
    Completions { shell: Shell },
    /// Write wavetap.1, and a page for each command
    Man {
        /// The folder to write in, such as ~/.local/share/man/man1
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
}

/// The command line without its internal commands, which completions would offer.
fn public_command() -> clap::Command {
    let all = crate::Arguments::command();
    let command = clap::Command::new("wavetap").version(env!("CARGO_PKG_VERSION"));
    command
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
        .subcommand_required(true)
}

pub fn run(arguments: Arguments) -> Result<()> {
    match arguments.what {
        What::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut public_command(), "wavetap", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        What::Man { output } => std::fs::create_dir_all(&output)
            .and_then(|()| clap_mangen::generate_to(public_command(), &output))
            .map_err(|cause| wavetap_store::Error::write(&output, cause).into()),
    }
}
