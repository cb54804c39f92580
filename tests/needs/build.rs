//! Finds which of the tests' prerequisites this machine lacks.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=CI");
    println!("cargo::rerun-if-env-changed=WAVETAP_SAMPLES");
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let samples = env::var_os("WAVETAP_SAMPLES").unwrap_or("../shared/samples".into());
    let sandbox = Command::new("unshare")
        .args(["--map-root-user", "--mount", "--pid", "--uts", "--fork", "true"])
        .output();

    for (name, is_here) in [
        ("samples", repository.join(samples).exists()),
        ("hip", repository.join("target/test-tools/hip/installed").exists()),
        ("rocm_7", repository.join("target/test-tools/rocm-7/installed").exists()),
        ("pythons", repository.join("target/test-tools/python-3.14t/installed").exists()),
        ("root", std::fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0)),
        ("namespaces", sandbox.is_ok_and(|sandbox| sandbox.status.success())),
    ] {
        // In CI a test fails for want of what it needs, unless that is from a suite which can drop it at any time.
        if !is_here && (env::var_os("CI").is_none() || name == "rocm_7") {
            println!("cargo::rustc-env=LACKS_{name}=1");
            // No such file exists, so Cargo looks again at every build.
            println!("cargo::rerun-if-changed=until-nothing-is-missing");
        }
    }
}
