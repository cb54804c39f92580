//! `record --memory` on the real Oclgrind, and `wavetap memory`.

mod amd;
mod outputs;
mod simulator;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{BUILDS, Place, Ran, build, ran, repository};

fn source() -> String {
    repository("tests/programs/accesses.cl").to_str().unwrap().into()
}

/// The line of `accesses.cl` that has this comment.
fn line_of(comment: &str) -> i64 {
    let text = fs::read_to_string(source()).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() as i64
}

fn program() -> String {
    build("accesses", "accesses", &["-lOpenCL"])
}

fn recorder(place: &Place, flags: &[&str], mode: &str, count: u32) -> Command {
    let command = ["timeout", "300", &program(), mode, &count.to_string(), &source()];
    place.record(&[&["--memory", "--simulate"], flags].concat(), &command)
}

/// Every known pattern, recorded once. That also builds the plugin, so other recordings wait for it.
static PATTERNS: LazyLock<(PathBuf, Ran)> = LazyLock::new(|| {
    let place = Place::new();
    let output = ran(&mut recorder(&place, &[], "patterns", 0)).succeeds();
    let kept = Path::new(BUILDS).join("memory-patterns");
    ran(&mut place.shell(r#"rm -rf "$1" && cp -r rec "$1""#, &[kept.to_str().unwrap()])).succeeds();
    (kept, output)
});

/// A place with a copy of that recording.
pub fn patterns() -> Place {
    let place = Place::new();
    ran(place.command("cp").arg("-r").arg(&PATTERNS.0).arg("rec")).succeeds();
    place
}

fn recorded(flags: &[&str], mode: &str, count: u32) -> (Place, Ran) {
    LazyLock::force(&PATTERNS);
    let place = Place::new();
    let output = ran(&mut recorder(&place, flags, mode, count)).succeeds();
    (place, output)
}
