use std::fs;

use crate::support::{Place, WAVETAP, markers, ran};

#[test]
fn a_command_that_cannot_run_leaves_no_recording() {
    let place = Place::new();
    fs::write(place.path("plain"), "").unwrap();
    assert_eq!(
        ran(&mut place.record(&[], &["no-such-program"]))
            .fails(&["no-such-program", "command not found"])
            .status
            .code(),
        Some(127)
    );
    assert_eq!(
        ran(&mut place.record(&[], &["./plain"])).fails(&["chmod +x"]).status.code(),
        Some(126)
    );
    ran(&mut place.record(&[], &[])).fails(&["COMMAND"]);
    assert_eq!(place.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn nothing_is_overwritten_and_the_command_does_not_run() {
    let place = Place::with(&[&markers(), "leaf", "3"]);
    fs::create_dir(place.path("papers")).unwrap();
    fs::write(place.path("papers/manifest.json"), "mine").unwrap();
    for (output, message) in [
        ("rec", "already holds another run"),
        ("papers", "not an empty folder"),
        ("papers/manifest.json", "not an empty folder"),
        ("/proc/rec", "cannot write"),
    ] {
        place.wavetap(&["record", "-o", output, "touch", "ran"]).fails(&[output, message, "-o"]);
    }
    assert!(!place.path("ran").exists() && place.count("ranges") == 3);
    assert_eq!(fs::read_to_string(place.path("papers/manifest.json")).unwrap(), "mine");
}

#[test]
fn with_no_output_each_run_gets_a_new_folder() {
    let place = Place::new();
    for folder in ["wavetap-markers-1", "wavetap-markers-2"] {
        place.wavetap(&["record", &markers(), "leaf", "1"]).succeeds().says(&[folder]);
        place.wavetap(&["summary", folder]).succeeds().prints(&["leaf"]);
    }
}

#[test]
fn an_invalid_flag_or_variable_is_named() {
    let place = Place::new();
    for size in ["0", "-1", "lots", "1.5", "99999999999999999999"] {
        ran(&mut place.record(&["--buffer-size", size], &["true"])).fails(&[
            "--buffer-size",
            size,
            "such as 512K",
        ]);
        ran(place.record(&[], &["true"]).env("WAVETAP_BUFFER_SIZE", size)).fails(&[
            "WAVETAP_BUFFER_SIZE",
            size,
            "such as 512K",
        ]);
    }
    ran(place.record(&[], &["true"]).env("WAVETAP_ON_FULL", "block"))
        .fails(&["WAVETAP_ON_FULL", "drop or wait"]);
    ran(place.record(&[], &["true"]).env("WAVETAP_CLOCK", "1"))
        .fails(&["WAVETAP_CLOCK", "auto or monotonic"]);
    ran(&mut place.record(&["--api", ","], &["true"])).fails(&["empty"]);
    place.wavetap(&["summary", "--top", "0", "rec"]).fails(&["--top"]);
    assert!(!place.path("rec").exists());
    ran(place.record(&[], &["true"]).env("WAVETAP_BUFFER_SIZE", "")).succeeds();
}

#[test]
fn the_demo_records_real_work() {
    let place = Place::new();
    place.wavetap(&["demo", "-o", "rec"]).succeeds().prints(&[
        "square_root",
        "Nothing was lost.",
        "the GPU waits for its input",
        "where wavetap predicted",
    ]);
    assert_eq!(place.rows("SELECT r.name, count(*) FROM kernels JOIN ranges r USING (process, range_id) GROUP BY 1"), ["compute,100"]);
    // Whether the summary has room for its table of copies depends on how much advice it gives.
    assert_eq!(place.rows("SELECT count(*) FROM copies WHERE kind = 'host_to_device'"), ["20"]);
}

#[test]
fn doctor_says_what_works_and_how_to_get_the_rest() {
    let place = Place::new();
    place
        .wavetap(&["doctor", "--format", "csv"])
        .succeeds()
        .prints(&["NVTX tracing,ok", "OpenCL tracing,ok,recorded 100 of 100"]);

    let no_devices = [("OCL_ICD_VENDORS", "/no/such/folder/"), ("CUDA_VISIBLE_DEVICES", "")];
    ran(place.command(WAVETAP).args(["doctor", "--format", "csv"]).envs(no_devices))
        .succeeds()
        .prints(&["OpenCL devices,absent", "pocl-opencl-icd"]);
    ran(place.command(WAVETAP).arg("demo").envs(no_devices))
        .fails(&["no CUDA or HIP GPU", "pocl-opencl-icd"]);
    ran(place.command(WAVETAP).arg("doctor").env("NVTX_INJECTION64_PATH", "/other.so"))
        .fails(&["found a problem"])
        .prints(&["Unset it"]);
}
