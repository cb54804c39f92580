//! Builds the agent, for the executable to carry: `cargo install` installs nothing but executables.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../..");
    let (target, build_folder) =
        (variable("TARGET"), PathBuf::from(variable("OUT_DIR")).join("agent"));

    // Always optimised, so that tests run the agent that users get.
    let status = Command::new(variable("CARGO"))
        .args([
            "build",
            "--package",
            "wavetap-agent",
            "--profile",
            "agent",
            "--target",
            &target,
            "--target-dir",
        ])
        .arg(&build_folder)
        .current_dir(&workspace)
        .env("CARGO_BUILD_BUILD_DIR", &build_folder)
        // Under clippy this is clippy itself, which the outer build runs on the agent anyway.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status();
    assert!(status.is_ok_and(|status| status.success()), "the agent did not build");

    println!(
        "cargo::rustc-env=WAVETAP_AGENT={}",
        build_folder.join(target).join("agent/libwavetap_agent.so").display()
    );
    for input in
        ["Cargo.toml", "crates/wavetap-agent", "crates/wavetap-vendor", "crates/wavetap-wire"]
    {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
}
