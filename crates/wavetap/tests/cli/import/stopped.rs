//! What a command that was given another tool's file leaves behind when it is stopped.

use std::os::unix::process::ExitStatusExt;

use super::{place_with, write};
use crate::support::{Place, Running, WAVETAP, eventually};

fn entries(place: &Place, folder: &str) -> usize {
    place.path(folder).read_dir().map_or(0, Iterator::count)
}

#[test]
fn a_temporary_import_goes_however_the_command_ends() {
    let place = place_with("kineto.json");
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n";
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let mut command = place.command(WAVETAP);
        let mut running = Running::start(command.args(["query", "--format=csv", "input", endless]));
        running.line();
        assert_eq!(entries(&place, ""), 2);
        running.signal_group(signal);
        assert_eq!(running.finish().status.signal(), Some(signal));
        eventually(|| entries(&place, "") == 1);
    }
}

#[test]
fn an_import_that_is_stopped_leaves_no_output_folder() {
    let place = Place::new();
    // Gigabytes of events, so that it is still reading when it is stopped.
    let script = r#"set -e; echo '{"traceEvents": [' | gzip > input
        yes '{"ph": "s"},' | head -n 200000 | gzip > part; cat $(yes part | head -n 2000) >> input"#;
    super::shell(&place, script);
    write(&place, "mine/.keep", "");
    for (output, left) in [("new", 0), ("mine", 1)] {
        let running =
            Running::start(place.command(WAVETAP).args(["import", "input", "-o", output]));
        let drafts = || place.path(output).read_dir().into_iter().flatten().flatten();
        eventually(|| drafts().any(|draft| draft.path().join("runs").exists()));
        running.signal_group(libc::SIGTERM);
        assert_eq!(running.finish().status.signal(), Some(libc::SIGTERM));
        eventually(|| (entries(&place, output), place.path(output).exists()) == (left, left > 0));
    }
}
