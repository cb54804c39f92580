//! Every process is recorded, or else is counted as lost, by name.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Place, WAVETAP, kernels, markers, ran};

#[track_caller]
fn assert_lost_process(place: &Place, phrases: &[&str]) {
    let summary = place.wavetap(&["summary", "rec"]).succeeds().prints(phrases);
    assert!(!summary.stdout.contains("Nothing was lost"));
    let gate = place.wavetap(&["diff", "rec", "rec", "--fail-above", "5"]);
    assert_eq!(gate.says(&["undecided"]).status.code(), Some(4));
}

/// `command` is run after a program that is recorded.
fn after_a_recorded_program(command: &str) -> Place {
    Place::with(&[
        "sh",
        "-c",
        &format!("\"$0\" ticks 5; {command}"),
        &kernels(),
        &markers(),
        WAVETAP,
    ])
}

#[needs(root)]
#[test]
fn children_that_become_another_user_are_recorded() {
    let place = Place::with(&[&markers(), "other-user", "7"]);
    assert_eq!(place.count("ranges WHERE name = 'child'"), 7);
    place.lost_nothing();

    let (place, public) = (Place::new(), tempfile::tempdir().unwrap());
    let program = public.path().join("markers");
    fs::copy(markers(), &program).unwrap();
    fs::set_permissions(&public, PermissionsExt::from_mode(0o755)).unwrap();
    fs::set_permissions(place.path(""), PermissionsExt::from_mode(0o700)).unwrap();
    let mut record =
        place.record(&[], &["setpriv", "--reuid=65534", program.to_str().unwrap(), "leaf", "7"]);
    ran(record.env_remove("XDG_CACHE_HOME").env("HOME", place.path(""))).succeeds();
    assert_eq!(place.count("ranges"), 7);
    place.lost_nothing();
}

#[test]
fn no_other_user_can_learn_where_agents_connect() {
    let place = Place::new();
    let script = r#"echo "${WAVETAP_COLLECTOR##*/}"; stat -c %a "$WAVETAP_COLLECTOR/.."; cat /proc/net/unix rec/runs/*"#;
    let printed = ran(&mut place.record(&[], &["sh", "-c", script])).succeeds().stdout;
    let (secret, rest) = printed.split_once('\n').unwrap();
    assert!(secret.len() >= 20 && rest.starts_with("711\n") && !rest.contains(secret), "{printed}");
}

#[test]
fn many_processes_are_all_recorded_under_low_limits() {
    for (limit, count) in [("-v 4000000", 65), ("-n 256", 400)] {
        let place = Place::new();
        let script = format!(r#"ulimit {limit}; "$0" record -o rec -- "$1" brood {count}"#);
        ran(&mut place.shell(&script, &[&markers()])).succeeds().says(&["Nothing was lost"]);
        assert_eq!(
            place.numbers("SELECT count(*), count(DISTINCT process) FROM ranges"),
            [count * 2, count]
        );
    }
}

#[test]
fn a_child_with_a_cleared_environment_is_a_loss_only_if_it_loads_a_gpu_runtime() {
    after_a_recorded_program("env -i /bin/sleep 0.3").lost_nothing();
    let place = after_a_recorded_program(r#"env -i PATH="$PATH" "$0" ticks 5"#);
    assert_lost_process(&place, &["lost 1 process: `kernels` loaded a GPU runtime without"]);
}

#[test]
fn a_child_that_cannot_reach_the_collector_says_so() {
    let place = after_a_recorded_program(r#""$1" no-descriptors"#);
    assert_lost_process(
        &place,
        &["lost 1 process: `markers` ran on untraced", "Too many open files"],
    );
}

#[test]
fn an_abandoned_child_and_a_nested_recording_are_losses() {
    let place = after_a_recorded_program("sleep 8 >/dev/null 2>&1 &");
    assert_lost_process(&place, &["lost 1 process: `sleep` was left running"]);
    let place = after_a_recorded_program(r#""$2" record -o inner -- "$1" leaf 5"#);
    assert_lost_process(
        &place,
        &["lost 1 process: `markers` ran under another `wavetap record`", "inner"],
    );
}

#[test]
fn a_removed_agent_is_put_back_and_the_gap_is_a_loss() {
    let place = Place::new();
    let script =
        r#"rm -r cache/wavetap; until [ -e "$LD_PRELOAD" ]; do sleep 0.1; done; "$0" ticks 5"#;
    ran(place
        .record(&[], &["sh", "-c", script, &kernels()])
        .env("XDG_CACHE_HOME", place.path("cache")))
    .succeeds();
    assert_eq!(place.count("kernels"), 5);
    assert_lost_process(&place, &["an unknown number of processes", "was removed during the run"]);
}

#[test]
fn a_program_under_valgrind_runs_and_is_recorded() {
    let place = Place::new();
    let mut record = place.record(&[], &["valgrind", "-q", "--tool=none", &markers(), "leaf", "7"]);
    // With this clock the agent uses the vDSO, which Valgrind unmaps.
    ran(record.env("WAVETAP_CLOCK", "monotonic")).succeeds();
    assert_eq!(place.count("ranges"), 7);
}

#[test]
fn a_child_with_another_c_library_runs() {
    let place = Place::new();
    let source = "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n\
        void bye(void) { puts(\"bye\"); }\n\
        int main(int count, char** words) { atexit(bye); if (count > 1) execl(words[0], words[0], NULL); return 7; }";
    fs::write(place.path("musl.c"), source).unwrap();
    ran(place.command("musl-gcc").args(["musl.c", "-o", "musl"])).succeeds();
    let ended = ran(&mut place.record(&[], &["./musl", "again"])).prints(&["bye"]);
    assert_eq!(ended.status.code(), Some(7));
}
