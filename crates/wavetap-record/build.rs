//! Builds the agent, for the executable to carry: `cargo install` installs nothing but executables.

#[path = "build/optional_imports.rs"]
mod optional_imports;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../..");
    let (target, output) = (variable("TARGET"), PathBuf::from(variable("OUT_DIR")));
    // Lints, tests and packages each have an OUT_DIR, and with this they build the agent only once.
    let shared_folder = env::var_os("WAVETAP_AGENT_BUILD_DIR").map(|folder| workspace.join(folder));
    let build_folder = shared_folder.unwrap_or_else(|| output.join("agent"));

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

    let agent = output.join("libwavetap_agent.so");
    let built = fs::read(build_folder.join(target).join("agent/libwavetap_agent.so"));
    let library = optional_imports::make_optional(&built.expect("the agent was built"));
    fs::write(&agent, library.expect("the agent is a 64-bit ELF library"))
        .expect("OUT_DIR can be written");
    println!("cargo::rustc-env=WAVETAP_AGENT={}", agent.display());
    for input in [
        "Cargo.toml",
        "crates/wavetap-agent",
        "crates/wavetap-cpython",
        "crates/wavetap-interpreter",
        "crates/wavetap-vendor",
        "crates/wavetap-vocabulary",
        "crates/wavetap-wire",
    ] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
}
