//! Exports that take a while. One of the recording's files is a pipe, so the test decides how long.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use super::{awkward, files};
use crate::support::{Place, Ran, Running, ran};

const EXPORT: &str = r#""$0" export rec --to perfetto -o out"#;
/// Longer than wavetap waits before it shows progress.
const LONG: Duration = Duration::from_secs(1);

/// Calls `meanwhile` when the export is part of the way through.
fn stalled(place: &Place, command: &mut Command, meanwhile: impl FnOnce(&Running)) -> Ran {
    let path = place.path("rec/ranges/0-000000000000.parquet");
    let bytes = fs::read(&path).unwrap();
    fs::remove_file(&path).unwrap();
    ran(place.command("mkfifo").arg(&path)).succeeds();
    let running = Running::start(command);
    let mut pipe = File::create(&path).unwrap();
    meanwhile(&running);
    pipe.write_all(&bytes).unwrap();
    drop(pipe);
    fs::remove_file(&path).unwrap();
    fs::write(&path, bytes).unwrap();
    running.finish()
}

#[test]
fn progress_is_shown_on_a_terminal_and_nowhere_else() {
    let place = awkward::place();
    let in_terminal =
        format!("TERM=xterm python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' {EXPORT}");
    let shown = stalled(&place, &mut place.shell(&in_terminal, &[]), |_| std::thread::sleep(LONG));
    let shown = shown.prints(&["Exporting", "%, ", " left"]).stdout;
    let last_line = shown.rsplit("\x1b[2K").next().unwrap();
    assert!(last_line.starts_with("wavetap: ") && last_line.contains("wrote"), "{shown:?}");

    let redirected = format!("TERM=xterm {EXPORT} --force");
    let logged = stalled(&place, &mut place.shell(&redirected, &[]), |_| std::thread::sleep(LONG));
    assert!(logged.succeeds().stderr.lines().all(|line| line.starts_with("wavetap: ")));
}

#[test]
fn a_signal_to_stop_leaves_nothing_behind_unless_it_is_ignored() {
    let place = awkward::place();
    let entries = || place.path("").read_dir().unwrap().count();
    for signal in [libc::SIGTERM, libc::SIGHUP] {
        let stopped =
            stalled(&place, &mut place.shell(&format!("exec {EXPORT}"), &[]), |running| {
                assert_eq!(entries(), 2);
                running.signal(signal);
            });
        assert_eq!((stopped.status.signal(), entries()), (Some(signal), 1));
    }
    let mut under_nohup = place.shell(&format!("exec nohup {EXPORT}"), &[]);
    stalled(&place, &mut under_nohup, |running| running.signal(libc::SIGHUP)).succeeds();
    assert!(files(&place, "").contains(&"out".into()));
}
