//! `wavetap view`: serves the page until it is interrupted.

mod subject;

use std::io::{self, Write};
use std::sync::Arc;

use clap::Args;
use wavetap_store::Recording;
use wavetap_view::Server;

pub use self::subject::Subject;
use crate::{Result, print};

#[derive(Args)]
pub struct Arguments {
    /// A port on loopback, or an address such as 0.0.0.0:8080 in a container [default: a free port]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,

    /// A name by which a browser may reach this host, beside localhost and any IP address
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,

    /// Be the process that one of the page's queries runs in
    #[arg(long, hide = true)]
    answer_query: bool,

    #[command(flatten)]
    subject: Subject,
}

pub fn run(arguments: Arguments) -> Result<()> {
    if arguments.answer_query {
        let recording = Recording::open(&arguments.subject.recording)?;
        return Ok(wavetap_view::answer_query(Arc::new(recording))?);
    }
    // Before the index, so that a port that is taken costs no wait.
    let server = Server::bind(arguments.listen.as_deref().unwrap_or("0"), &arguments.allow_host)?;
    let (viewer, _sources) = arguments.subject.open()?;
    let port = server.address().port();
    print::message(&match server.address().ip().is_loopback() {
        true => format!(
            "open this address. From another machine, first run `ssh -L {port}:{} THIS_HOST`. Ctrl-C stops",
            server.address()
        ),
        false => format!(
            "open this address, with this host's name if you are on another. Anyone who has it and can reach port {port} can read the recording, unencrypted. Ctrl-C stops"
        ),
    });
    writeln!(io::stdout(), "{}", server.url())?;
    Ok(server.serve(viewer)?)
}
