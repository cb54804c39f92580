//! The process that a plugin runs in. It reads the recording for itself.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::time::Duration;

use rustix::process::{self, Signal};
use wavetap_store::Recording;

use super::library::Plugin;
use super::messages::{Channel, Job, Report};
use crate::feed::{self, Follower, Wanted};
use crate::{Error, Result, Writer, signals};

/// Files appear in a recording about once a second.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// The body of the hidden subcommand. Its standard input is the socket to its watcher.
pub fn serve(library: &Path) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // What the plugin leaves running must not pass to the collector, which would wait for it.
    let _ = process::set_child_subreaper(Some(process::getpid()));
    signals::block_only_requests();
    let channel = Channel(io::stdin().as_fd().try_clone_to_owned()?.into());
    // SAFETY: nothing has borrowed standard input.
    unsafe { libc::dup2(File::open("/dev/null")?.as_raw_fd(), libc::STDIN_FILENO) };

    channel.send(&match load_and_work(library, &channel) {
        Ok(report) => report,
        Err(Error::Plugin { problem, .. }) => Report::Failed(problem),
        Err(error) => Report::Failed(format!("was stopped: {error}")),
    });
    Ok(())
}

fn load_and_work(library: &Path, channel: &Channel) -> Result<Report> {
    let Some(mut plugin) = Plugin::load(library, channel)? else { return Ok(Report::NotAPlugin) };
    channel.send(&Report::Loaded);
    let mut line = String::new();
    let _ = BufReader::new(&channel.0).read_line(&mut line);
    let Ok(job) = serde_json::from_str::<Job>(&line) else {
        return Ok(Report::Failed("was given no work".into()));
    };
    plugin.limit_to(&job.selection);
    match job.is_live {
        true => follow(&plugin, &job, channel)?,
        false => export(&plugin, &job, channel)?,
    }
    Ok(Report::Finished)
}

fn export(plugin: &Plugin, job: &Job, channel: &Channel) -> Result<()> {
    let (recording, folder) = (Recording::open(job.recording.as_ref())?, Path::new(&job.folder));
    let progress = |done, total| channel.send(&Report::Progress(done, total));
    let wanted = Wanted { kinds: &plugin.kinds(), columns: &|_, _| true };
    feed::in_order(&recording, wanted, &job.selection, folder, &progress, &mut |part| {
        let folder = part.map_or_else(|| folder.into(), |name| folder.join(name));
        fs::create_dir_all(&folder).map_err(Error::writing(&folder))?;
        Ok(Box::new(plugin.initialize(job, &folder, recording.manifest.unix_offset_ns)?))
    })?;
    Ok(())
}

fn follow(plugin: &Plugin, job: &Job, channel: &Channel) -> Result<()> {
    let root = Path::new(&job.recording);
    let open =
        || job.run.map_or_else(|| Recording::open(root), |run| Recording::open_run(root, run));
    let unix_offset_ns = open()?.manifest.unix_offset_ns;
    let mut session = Box::new(plugin.initialize(job, job.folder.as_ref(), unix_offset_ns)?);
    let mut follower = Follower::new(plugin.kinds());
    let _ = channel.0.set_read_timeout(Some(LOOK_EVERY));
    loop {
        let run_is_over = (&channel.0).read(&mut [0]).is_ok();
        follower.catch_up(&open()?, &mut *session, run_is_over)?;
        if run_is_over {
            return session.finish();
        }
    }
}
