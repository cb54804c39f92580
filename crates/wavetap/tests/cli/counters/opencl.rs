use super::{counted, on_cpu, steps_by};
use crate::support::{Place, Ran, WAVETAP, kernels, ran};

fn count(flags: &[&str], mode: &[&str]) -> (Place, Ran) {
    let (place, program) = (Place::new(), counted());
    let command = [&[program.as_str()], mode].concat();
    let recorded = ran(&mut place.record(&on_cpu("page-faults", flags), &command)).succeeds();
    (place, recorded)
}

#[test]
fn each_kernel_gets_its_own_counters_and_its_time_is_marked() {
    let (place, recorded) = count(&["--counters", "task-clock"], &["steps", "4"]);
    assert!(recorded.stderr.starts_with("wavetap: 2 counters on cpu in 1 pass."));
    assert_eq!(steps_by(&place, "page-faults"), [1, 2, 3, 4]);
    assert_eq!(place.count("counters WHERE name = 'task-clock' AND value > 0 AND pass = 0"), 8);
    assert_eq!(place.rows("SELECT timing, count(*) FROM kernels GROUP BY 1"), ["counted,8"]);
    assert_eq!(place.count("unmatched"), 0);
    place.lost_nothing();
    place.wavetap(&["analyze", "--strict", "rec"]).succeeds().prints(&["touch"]);
}

#[test]
fn kernels_are_chosen_by_name_launch_and_range() {
    for (flags, steps, others) in [
        (&["--kernels", "^tou"][..], &[1, 2, 3, 4][..], 0),
        (&["--exclude-kernels", "ck$"], &[1, 2, 3, 4], 0),
        (&["--launches", "1,3-"], &[1, 3, 4], 3),
        (&["--range", "step [23]"], &[2, 3], 0),
        (&["--range", "step [2-4]", "--launches", "2"], &[3], 0),
    ] {
        let (place, _) = count(flags, &["steps", "4"]);
        assert_eq!(steps_by(&place, "page-faults"), steps, "{flags:?}");
        assert_eq!(place.count("kernels WHERE timing = 'counted'"), steps.len() as i64 + others);
        assert_eq!(place.count("kernels"), 8);
    }
}

#[test]
fn a_choice_that_nothing_meets_lists_what_there_was() {
    for (flag, seen) in [("--kernels", "tick, touch"), ("--range", "step 1, step 2")] {
        let (place, recorded) = count(&[flag, "absent"], &["steps", "2"]);
        recorded.says(&["No kernel was counted", seen]);
        assert_eq!((place.count("counters"), place.count("kernels")), (0, 4));
    }
    count(&["--launches", "3"], &["steps", "2"]).1.says(&["No kernel was counted", "--launches"]);
}

#[test]
fn collectives_are_skipped_with_the_reason() {
    let (place, recorded) = count(&[], &["collective", "1"]);
    recorded.says(&["Collectives were not counted", "wait for its peers", "ncclPretend"]);
    assert_eq!(place.rows("SELECT name FROM kernels WHERE timing IS NULL"), ["ncclPretend"]);
}

#[test]
fn kernels_that_cannot_be_waited_for_are_listed_and_nothing_hangs() {
    let (place, recorded) = count(&[], &["entangled"]);
    recorded.says(&["could have hung the program"]);
    assert_eq!(place.rows("SELECT kernel, count(*) FROM unmatched GROUP BY 1"), ["tick,2"]);
    assert_eq!(steps_by(&place, "page-faults"), [1]);
}

#[test]
fn launches_from_several_threads_take_turns() {
    let place = Place::new();
    ran(&mut place.record(&on_cpu("task-clock", &[]), &[&kernels(), "threads", "20"])).succeeds();
    assert_eq!(place.count("counters"), 80);
    let overlapping = "kernels a, kernels b \
        WHERE a.dispatch_id < b.dispatch_id AND a.start_ns < b.end_ns AND b.start_ns < a.end_ns";
    assert_eq!(place.count(overlapping), 0);
}

#[test]
fn a_counter_that_may_rightly_be_zero_raises_no_alarm() {
    let place = Place::new();
    let record =
        || place.record(&on_cpu("major-faults", &["--launches", "2"]), &[&kernels(), "ticks", "2"]);
    ran(&mut record()).succeeds();
    assert_eq!(place.numbers("SELECT count(value), CAST(sum(value) AS INT) FROM counters"), [1, 0]);
    assert_eq!(place.count("notes WHERE severity = 'warning'"), 0);
}

#[test]
fn denied_permission_names_the_remedy_and_tracing_goes_on() {
    let (place, program) = (Place::new(), counted());
    let flags = on_cpu("page-faults,task-clock", &["--max-per-pass", "1"]);
    let mut denied = place.command(&program);
    denied.args(["deny", WAVETAP, "record", "-o", "rec"]).args(flags);
    ran(denied.args(["--", &program, "steps", "2"]))
        .succeeds()
        .says(&["perf_event_paranoid", "Only 1 of 2 runs"]);
    assert_eq!((place.count("kernels"), place.count("counters WHERE value NOT NULL")), (4, 0));

    let doctor = ["deny", WAVETAP, "doctor", "--format", "csv"];
    ran(place.command(&program).args(doctor))
        .prints(&["OpenCL counters,absent", "perf_event_paranoid"]);
    place.wavetap(&doctor[2..]).prints(&["OpenCL counters,ok"]);
}
