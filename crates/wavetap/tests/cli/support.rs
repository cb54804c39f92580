use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Output, Stdio};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};
use std::{env, fs};

use tempfile::TempDir;

/// `scripts/test-portable` names a package's executable in place of this build's.
pub const WAVETAP: &str = match option_env!("WAVETAP_UNDER_TEST") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_wavetap"),
};
pub const BUILDS: &str = env!("CARGO_TARGET_TMPDIR");

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
        .canonicalize()
        .unwrap_or_else(|_| panic!("no {path}: run scripts/test"))
}

/// A real file from another tool, for tests that are marked `#[needs(samples)]`.
pub fn sample(path: &str) -> String {
    let folder = env::var_os("WAVETAP_SAMPLES").unwrap_or("../shared/samples".into());
    let folder =
        repository(".").join(folder).canonicalize().expect("no samples: set WAVETAP_SAMPLES");
    folder.join(path).to_str().unwrap().into()
}

/// Builds `source` as `output`, once. It is C unless it has an extension, and is in `tests/programs`
/// unless it names another folder of `tests`.
pub fn build(source: &str, output: &str, flags: &[&str]) -> String {
    static BUILT: Mutex<Option<HashMap<String, String>>> = Mutex::new(None);
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let compile = || {
        let path = Path::new(BUILDS).join(output);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let unfinished = path.with_extension(std::process::id().to_string());
        let (compiler, standard, source) = match source.contains('.') {
            true => ("c++", "-std=gnu++17", source.to_owned()),
            false => ("cc", "-std=gnu2x", format!("{source}.c")),
        };
        let folder = if source.contains('/') { "tests" } else { "tests/programs" };
        let mut compiler = Command::new(compiler);
        compiler
            .args([standard, "-O1", "-Wall", "-Werror", "-Wno-unused-value", "-isystem"])
            .arg(repository("target/test-tools/cuda-include"));
        compiler
            .arg(repository(&format!("{folder}/{source}")))
            .arg("-o")
            .arg(&unfinished)
            .args(flags);
        ran(&mut compiler).succeeds();
        fs::rename(unfinished, &path).unwrap();
        path.to_str().unwrap().to_owned()
    };
    built.get_or_insert_default().entry(output.into()).or_insert_with(compile).clone()
}

/// Builds a library that includes CUPTI's headers for counters.
pub fn build_on_cupti(source: &str, output: &str, flags: &[&str]) -> String {
    // One of those C headers includes C++'s <string>, and uses none of it.
    let headers = format!("{BUILDS}/empty-headers");
    fs::create_dir_all(&headers).unwrap();
    fs::write(format!("{headers}/string"), "").unwrap();
    build(source, output, &[&["-shared", "-fPIC", "-I", &headers], flags].concat())
}

pub fn real_cupti() -> PathBuf {
    repository("target/test-tools/cuda-include").with_file_name("lib/libcupti.so.13")
}

pub fn markers() -> String {
    build("markers", "markers", &[])
}

pub fn kernels() -> String {
    build("kernels", "kernels", &["-lOpenCL"])
}

pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

pub fn ran(command: &mut Command) -> Ran {
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}: run scripts/test")).into()
}

impl Ran {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// It failed in an orderly way, with a message that has each of `phrases`.
    #[track_caller]
    pub fn fails(self, phrases: &[&str]) -> Self {
        assert!(
            self.status.code().is_some_and(|code| code != 0) && !self.stderr.contains("panicked"),
            "{}\n{}",
            self.status,
            self.stderr
        );
        self.says(phrases)
    }

    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        phrases.iter().for_each(|phrase| {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr)
        });
        self
    }

    #[track_caller]
    pub fn prints(self, phrases: &[&str]) -> Self {
        phrases.iter().for_each(|phrase| {
            assert!(self.stdout.contains(phrase), "no {phrase:?} in:\n{}", self.stdout)
        });
        self
    }

    pub fn numbers(&self) -> Vec<i64> {
        self.stdout.split_whitespace().filter_map(|word| word.parse().ok()).collect()
    }
}

/// A background job starts with SIGINT and SIGQUIT ignored, and one under `nohup` with SIGHUP. The
/// commands under test would inherit that, and outlive the signals that tests send them.
fn stop_ignoring_signals() {
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
        // SAFETY: no handler is installed or replaced.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// A folder to work in, whose recording is called `rec`.
pub struct Place(TempDir);

impl Place {
    pub fn new() -> Self {
        static RESET: Once = Once::new();
        RESET.call_once(stop_ignoring_signals);
        Self(tempfile::tempdir().unwrap())
    }

    /// A place with a recording of `command`, which succeeded.
    #[track_caller]
    pub fn with(command: &[&str]) -> Self {
        let place = Self::new();
        ran(&mut place.record(&[], command)).succeeds();
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command that runs here, free of the tester's own settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .env("XDG_CACHE_HOME", Path::new(BUILDS).join("cache"))
            .env("TMPDIR", self.0.path())
            .stdin(Stdio::null());
        command
    }

    pub fn wavetap(&self, arguments: &[&str]) -> Ran {
        ran(self.command(WAVETAP).args(arguments))
    }

    pub fn record(&self, flags: &[&str], command: &[&str]) -> Command {
        let mut record = self.command(WAVETAP);
        record.args(["record", "-o", "rec"]).args(flags).arg("--").args(command);
        record
    }

    /// Runs a script in which `$0` is wavetap and `$1`... are `arguments`.
    pub fn shell(&self, script: &str, arguments: &[&str]) -> Command {
        let mut shell = self.command("bash");
        shell.args(["-c", script, WAVETAP]).args(arguments);
        shell
    }

    /// The result's rows, as lines of CSV.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.wavetap(&["query", "--format", "csv", "rec", sql])
            .succeeds()
            .stdout
            .lines()
            .skip(1)
            .map(String::from)
            .collect()
    }

    #[track_caller]
    pub fn numbers(&self, sql: &str) -> Vec<i64> {
        self.rows(sql)
            .iter()
            .flat_map(|row| row.split(','))
            .map(|cell| cell.parse().unwrap())
            .collect()
    }

    #[track_caller]
    pub fn count(&self, rows: &str) -> i64 {
        self.numbers(&format!("SELECT count(*) FROM {rows}"))[0]
    }

    pub fn lost(&self, table: &str) -> i64 {
        self.numbers(&format!("SELECT coalesce(sum(count), 0) FROM losses WHERE kind = '{table}'"))
            [0]
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(
            &self.wavetap(&[arguments, &["--format", "json"]].concat()).succeeds().stdout,
        )
        .unwrap()
    }

    #[track_caller]
    pub fn lost_nothing(&self) {
        assert_eq!(self.rows("SELECT * FROM losses"), [""; 0]);
    }
}

/// A command that a test talks to, in a process group of its own.
pub struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().into()
    }

    /// Skips to the next line that has `phrase`.
    #[track_caller]
    pub fn line_with(&mut self, phrase: &str) -> String {
        let mut lines = (&mut self.stdout).lines().map(Result::unwrap).take(100_000);
        lines.find(|line| line.contains(phrase)).unwrap_or_else(|| panic!("no line has {phrase:?}"))
    }

    pub fn go_on(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` has no preconditions.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    pub fn signal_group(&self, signal: i32) {
        // SAFETY: as above.
        assert_eq!(unsafe { libc::killpg(self.child.id() as i32, signal) }, 0);
    }

    pub fn status_line(&self, field: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().into()
    }

    pub fn children(&self) -> usize {
        fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.child.id()))
            .unwrap()
            .split_whitespace()
            .count()
    }

    /// Stops the process, so that a collector drains nothing.
    pub fn stop(&self) {
        self.signal(libc::SIGSTOP);
        eventually(|| self.status_line("State:").starts_with('T'));
    }

    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let stdout = std::io::read_to_string(self.stdout).unwrap();
        Ran { stdout, ..self.child.wait_with_output().unwrap().into() }
    }
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came true");
        std::thread::sleep(Duration::from_millis(20));
    }
}
