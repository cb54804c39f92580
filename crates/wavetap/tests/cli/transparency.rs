//! The command cannot tell that wavetap stands between it and its caller.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use crate::support::{Place, Running, WAVETAP, build, eventually, markers, ran};

#[test]
fn exit_codes_and_signal_deaths_pass_through() {
    for (script, code, signal) in [
        ("exit 0", Some(0), None),
        ("exit 42", Some(42), None),
        ("kill -SEGV $$", None, Some(libc::SIGSEGV)),
        ("kill -PIPE $$", None, Some(libc::SIGPIPE)),
        ("kill -INT 0", None, Some(libc::SIGINT)),
    ] {
        let place = Place::new();
        let status = Running::start(&mut place.record(&[], &["sh", "-c", script])).finish().status;
        assert_eq!(
            (status.code(), status.signal(), status.core_dumped()),
            (code, signal, false),
            "{script}"
        );
        assert_eq!(place.json(&["summary", "rec"])["runs_cut_short"], 0);
    }
}

#[test]
fn arguments_and_streams_are_untouched() {
    let place = Place::new();
    let script = r#"printf '[%s]' "$@" | od -An -c | tr -d ' \n'; cat"#;
    let mut running = Running::start(
        place
            .record(&[], &["sh", "-c", script, "sh", "a b", "", "--", "-o", "$x*"])
            .arg(OsStr::from_bytes(b"\xff")),
    );
    running.go_on();
    assert_eq!(running.finish().succeeds().stdout, "[ab][][--][-o][$x*][377]\n");
}

#[test]
fn the_environment_gains_only_the_documented_variables() {
    let place = Place::new();
    let printed = ran(place.record(&[], &["env"]).env("SECRET", "hunter2")).succeeds().stdout;
    let mut names: Vec<_> = printed.lines().map(|line| line.split('=').next().unwrap()).collect();
    names.retain(|name| !["PATH", "SECRET", "TMPDIR", "XDG_CACHE_HOME"].contains(name));
    assert_eq!(
        names,
        [
            "CUDA_INJECTION64_PATH",
            "DEBUG_CLR_GRAPH_PACKET_CAPTURE",
            "DEBUG_HIP_GRAPH_SEGMENT_SCHEDULING",
            "LD_PRELOAD",
            "NVTX_INJECTION64_PATH",
            "OPENCL_LAYERS",
            "WAVETAP_COLLECTOR"
        ]
    );
    assert_eq!(ran(place.command("grep").args(["-r", "hunter2", "rec"])).status.code(), Some(1));
}

#[test]
fn signal_state_descriptors_and_limits_are_inherited_as_they_are() {
    let place = Place::new();
    for setup in ["", "trap '' PIPE HUP CHLD; ulimit -Sn 200; exec 7</dev/null;"] {
        for probe in [
            "grep -E '^Sig(Blk|Ign|Cgt)|^Max open' /proc/self/status /proc/self/limits",
            "ls /proc/self/fd",
        ] {
            let untraced = ran(&mut place.shell(&format!("{setup} exec {probe}"), &[])).succeeds();
            assert_eq!(
                ran(&mut place.shell(&format!("{setup} exec \"$0\" record -- {probe}"), &[]))
                    .succeeds()
                    .stdout,
                untraced.stdout
            );
        }
    }
}

#[test]
fn a_signal_arrives_once_whether_sent_to_wavetap_or_to_its_group() {
    for send in [Running::signal, Running::signal_group] {
        let place = Place::new();
        let mut running = Running::start(&mut place.record(&[], &[&markers(), "signals"]));
        assert_eq!(running.line(), "ready");
        eventually(|| running.children() == 2);
        send(&running, libc::SIGRTMIN());
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert_eq!(running.finish().succeeds().stdout, "1\n");
    }
}

#[test]
fn a_terminated_run_still_finishes_its_recording() {
    let place = Place::new();
    let mut running = Running::start(&mut place.record(&[], &[&markers(), "signals"]));
    assert_eq!(running.line(), "ready");
    running.signal(libc::SIGTERM);
    eventually(|| running.status_line("State:").starts_with('Z'));
    assert_eq!(
        running.finish().says(&["killed by signal 15", "Nothing was lost"]).status.signal(),
        Some(libc::SIGTERM)
    );
}

#[test]
fn a_closed_stderr_does_not_change_the_exit_code() {
    let place = Place::new();
    ran(&mut place.shell(
        r#""$0" record -- sh -c 'sleep 0.3; exit 5' 2>&1 | true; echo ${PIPESTATUS[0]}"#,
        &[],
    ))
    .prints(&["5"]);
}

#[test]
fn the_agent_brings_in_no_library_but_libc() {
    let place = Place::new();
    let libraries = |maps: String| {
        let mut names: Vec<_> = maps
            .lines()
            .filter(|line| line.contains(".so"))
            .map(|line| line.rsplit('/').next().unwrap().to_owned())
            .collect();
        names.sort();
        names.dedup();
        names.retain(|name| name != "libwavetap_agent.so");
        names
    };
    let untraced = ran(place.command("cat").arg("/proc/self/maps")).stdout;
    assert_eq!(
        libraries(ran(&mut place.record(&[], &["cat", "/proc/self/maps"])).stdout),
        libraries(untraced)
    );
}

#[test]
fn a_program_built_with_address_sanitizer_runs() {
    let place =
        Place::with(&[&build("markers", "markers-asan", &["-fsanitize=address"]), "leaf", "10"]);
    assert_eq!(place.count("ranges"), 10);
}

#[test]
fn the_innermost_of_two_recordings_gets_the_program() {
    let place = Place::new();
    place
        .wavetap(&[
            "record",
            "-o",
            "outer",
            "--",
            WAVETAP,
            "record",
            "-o",
            "rec",
            "--",
            &markers(),
            "leaf",
            "10",
        ])
        .succeeds();
    assert_eq!(place.count("ranges"), 10);
}

#[test]
fn whoever_is_at_a_pipes_other_end_sees_the_command_close_it() {
    let place = Place::new();
    // The command ends only after the reader has seen the end of its output, and the writer a broken pipe.
    let script = r#"mkfifo go; { yes; echo >go; } | "$0" record -- sh -c 'exec <&- >&-; exec 3<>go; read a <&3; read b <&3' |
        { cat; echo >go; }"#;
    ran(place.command("timeout").args(["60", "bash", "-c", script, WAVETAP])).succeeds();
}

#[needs(root)]
#[test]
fn a_limit_on_threads_costs_neither_the_exit_code_nor_the_recording() {
    let (place, public) = (Place::new(), tempfile::tempdir().unwrap());
    // The limit counts all of a user's threads, so this one has no others.
    let script = r#"cp "$0" "$1" "$2" && cd "$2" && chmod 777 . && unset XDG_CACHE_HOME && export TMPDIR=$2 &&
        for most in 2 3 4; do
            setpriv --reuid=$((70000 + $$)) prlimit --nproc=$most ./wavetap record -o rec$most -- ./markers leaf 7 || exit
            ./wavetap query --format csv rec$most 'SELECT count(*) FROM ranges'
        done"#;
    let ended =
        ran(&mut place.shell(script, &[&markers(), public.path().to_str().unwrap()])).succeeds();
    assert_eq!(ended.numbers(), [7; 3]);
}
