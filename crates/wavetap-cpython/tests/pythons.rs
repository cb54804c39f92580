//! Runs the checks in `tests/cpython` on real interpreters.
//!
//! To try another build of a version, such as a distribution's own, put its prefix in a variable such as
//! `WAVETAP_PYTHON_3_11`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use test_needs::needs;
use wavetap_cpython::{Interpreter, Search, Version};

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Gives what the command printed.
fn succeeds(command: &mut Command) -> String {
    let probe = env::current_exe().unwrap().with_file_name("libcpython_probe.so");
    command.env("PROBE", probe).env("PYTHONDONTWRITEBYTECODE", "1");
    let output = command.current_dir(repository("tests/cpython")).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} ended with {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

struct Python {
    minor: u8,
    prefix: PathBuf,
}

impl Python {
    fn new(minor: u8) -> Self {
        let installed = repository(&format!("target/test-tools/python-3.{minor}"));
        let chosen = env::var_os(format!("WAVETAP_PYTHON_3_{minor}"));
        Self { minor, prefix: chosen.map_or(installed, PathBuf::from) }
    }

    fn path_in(&self, folder: &str) -> PathBuf {
        self.prefix.join(format!("{folder}/python3.{}", self.minor))
    }

    fn passes(&self, script: &str, check: &str) {
        let mut command = Command::new(self.path_in("bin"));
        assert_eq!(succeeds(command.args(["-S", &format!("{script}.py"), check])), "passed\n");
    }

    fn compile(&self, program: &str) -> Command {
        let built = format!("{}/cpython-{program}-3.{}", env!("CARGO_TARGET_TMPDIR"), self.minor);
        let mut compiler = Command::new("cc");
        compiler.arg("-I").arg(self.path_in("include"));
        succeeds(compiler.args([&format!("{program}.c"), "-o", &built, "-ldl"]));
        Command::new(built)
    }

    fn layout_matches_the_headers(&self) {
        let printed = succeeds(&mut self.compile("layout")).replace(", \"\": 0", "");
        let layout = serde_json::to_value(Version::from_minor(self.minor).unwrap().layout());
        assert_eq!(layout.unwrap(), serde_json::from_str::<Value>(&printed).unwrap());
    }

    fn embedded_interpreter_is_followed(&self) {
        let mut embedder = self.compile("embedder");
        embedder.arg(format!("libpython3.{}.so.1.0", self.minor));
        embedder.env("LD_LIBRARY_PATH", self.prefix.join("lib")).env("PYTHONHOME", &self.prefix);
        assert_eq!(succeeds(&mut embedder), "passed\n");
    }
}

macro_rules! on_each_python {
    ($($test:ident: $body:expr;)*) => {$(
        mod $test {
            use super::*;
            const BODY: fn(&Python) = $body;
            #[needs(pythons)] #[test] fn python_3_10() { BODY(&Python::new(10)) }
            #[needs(pythons)] #[test] fn python_3_11() { BODY(&Python::new(11)) }
            #[needs(pythons)] #[test] fn python_3_12() { BODY(&Python::new(12)) }
            #[needs(pythons)] #[test] fn python_3_13() { BODY(&Python::new(13)) }
            #[needs(pythons)] #[test] fn python_3_14() { BODY(&Python::new(14)) }
        }
    )*};
}

/// Each check is a function of that name in the script.
macro_rules! checks {
    ($script:ident: $($check:ident,)*) => {
        mod $script {
            use super::*;
            on_each_python! {
                $($check: |python| python.passes(stringify!($script), stringify!($check));)*
            }
        }
    };
}

on_each_python! {
    layout_matches_the_headers: Python::layout_matches_the_headers;
    embedded_interpreter_is_followed: Python::embedded_interpreter_is_followed;
}

checks! { own:
    stacks_match_with_and_without_the_gil,
    generators_and_coroutines_match,
    stacks_match_under_a_profiler,
    names_need_not_be_ascii,
    repeated_stack_keeps_its_id_and_allocates_nothing,
    thread_unknown_to_python_has_no_stack,
    deep_stack_keeps_both_ends,
    reused_address_gets_its_own_name_and_line,
    reuse_is_noticed_after_another_tool_takes_the_destructor,
    churn_on_several_threads_never_gives_a_wrong_line,
    memory_is_flat_under_endless_new_code,
    unexpected_code_objects_are_doubted_at_once,
    unexpected_thread_state_is_doubted_once,
    forked_child_defines_its_stacks_again,
    shutting_down_is_survived,
    every_line_of_a_large_module_matches,
}

checks! { outside:
    waiting_threads_match_by_tid,
    deep_stack_keeps_both_ends,
    churn_on_several_threads_never_gives_a_wrong_line,
    sampling_stops_when_another_tool_takes_the_destructor,
    long_lived_code_replaced_at_one_address_is_never_stale,
    busy_thread_keeps_its_lasting_frames,
    threads_may_come_and_go,
    ended_process_is_gone,
    protected_process_is_forbidden,
}

/// This is slow, and the tables are the same for every version.
#[needs(pythons)]
#[test]
fn memory_is_flat_under_endless_new_stacks() {
    Python::new(12).passes("own", "memory_is_flat_under_endless_new_stacks");
}

#[needs(pythons)]
#[test]
fn free_threaded_build_is_declined() {
    let mut python = Command::new(repository("target/test-tools/python-3.14t/bin/python"));
    let said = succeeds(python.args(["-c", "import probe; print(probe.ask('find')['doubt'])"]));
    assert!(said.starts_with("Python 3.14.") && said.ends_with(" is a free-threaded build\n"));
}

#[test]
fn program_without_python_has_no_interpreter() {
    assert!(matches!(Interpreter::find(), Search::Absent));
}
