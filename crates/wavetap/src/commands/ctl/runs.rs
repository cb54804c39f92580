//! Finds the live runs that `ctl` is meant for.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use wavetap_collect::control::{self, Identity, Request};
use wavetap_store::Recording;
use wavetap_wire::COLLECTOR_VARIABLE;

use crate::{Result, print};

pub struct Live {
    pub socket: PathBuf,
    pub run: u64,
}

/// Gives the recording, and those of its runs that answer on this host.
pub fn find(recording: Option<PathBuf>) -> Result<(PathBuf, Vec<Live>)> {
    let root = recording.or_else(enclosing).map_or_else(only_one_here, Ok)?;
    let (live, others) = survey(&root)?;
    let shown = root.display();
    match (live.is_empty(), others.is_empty()) {
        (true, true) => return Err(format!("{shown} is no longer being recorded").into()),
        (true, false) => {
            return Err(format!("no run of {shown} can be reached: {}", others.join("; ")).into());
        }
        (false, _) => others.iter().for_each(|other| print::message(&format!("warning: {other}"))),
    }
    Ok((root, live))
}

/// The recording that this process is itself a part of.
fn enclosing() -> Option<PathBuf> {
    let socket = control::socket_path(env::var_os(COLLECTOR_VARIABLE)?.as_ref());
    Some(control::ask(&socket, &Request::Status).ok()?.0.recording.into())
}

fn only_one_here() -> Result<PathBuf> {
    let folders =
        fs::read_dir(".")?.filter_map(|entry| Some(PathBuf::from(entry.ok()?.file_name())));
    let mut live: Vec<_> =
        folders.filter(|folder| survey(folder).is_ok_and(|(live, _)| !live.is_empty())).collect();
    live.sort();
    let names: Vec<_> = live.iter().map(|folder| folder.to_string_lossy()).collect();
    match &live[..] {
        [only] => Ok(only.clone()),
        [] => Err("nothing in this folder is being recorded. Give the folder that `wavetap record` is writing".into()),
        _ => Err(format!("several runs are being recorded here. Name one: {}", names.join(", ")).into()),
    }
}

/// Also says why each other unfinished run is out of reach.
fn survey(root: &Path) -> Result<(Vec<Live>, Vec<String>)> {
    let this_host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let (mut live, mut others, mut elsewhere) = (Vec::new(), Vec::new(), Vec::new());
    for (number, run) in Recording::open(root)?.runs {
        let Some(socket) = run.control.filter(|_| !run.finished).map(PathBuf::from) else {
            continue;
        };
        let is_this_run = |Identity { recording, run }: &Identity| {
            let same_folder = |path: &Path| fs::canonicalize(path).ok();
            *run == number && same_folder(recording.as_ref()) == same_folder(root)
        };
        match control::ask(&socket, &Request::Status) {
            Ok((identity, _)) if is_this_run(&identity) => live.push(Live { socket, run: number }),
            Ok(_) => others.push(format!(
                "run {number} is a copy of one that is being recorded in another folder"
            )),
            Err(_) if run.host != this_host => elsewhere.push(run.host),
            Err(error) => others.push(format!("run {number} {}", why_not(&error))),
        }
    }
    elsewhere.sort();
    elsewhere.dedup();
    if !elsewhere.is_empty() {
        others.push(format!(
            "runs on other hosts need `wavetap ctl` to be run there: {}",
            elsewhere.join(", ")
        ));
    }
    Ok((live, others))
}

pub fn why_not(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "belongs to another user, who alone can control it".into()
        }
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
            "was killed, or is in a container that has its own temporary folder".into()
        }
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            "does not answer, and may be stopped".into()
        }
        io::ErrorKind::UnexpectedEof
        | io::ErrorKind::ConnectionReset
        | io::ErrorKind::BrokenPipe => "has just ended".into(),
        _ => format!("cannot be reached: {error}"),
    }
}
