//! Output plugins. Each runs in a host process of its own, which a thread of wavetap's watches.

mod host;
mod library;
mod messages;
mod watcher;

use std::collections::HashSet;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

pub use host::serve;
use messages::Job;
use watcher::{Failure, Orders, Status, TICK, Watcher};

use crate::signals::{self, Held};
use crate::{Error, Progress, Result, Selection};

/// The executable must answer `HOST_SUBCOMMAND LIBRARY` by calling `serve`.
pub const HOST_SUBCOMMAND: &str = "plugin-host";

#[derive(Clone)]
pub struct Settings {
    /// Each is `KEY=VALUE`.
    pub options: Vec<String>,
    /// The longest that any one call into a plugin may take.
    pub timeout: Duration,
    /// Otherwise what a plugin prints goes to stderr.
    pub keep_stdout: bool,
}

struct Running {
    library: PathBuf,
    status: Arc<Status>,
    watcher: JoinHandle<std::result::Result<(), Failure>>,
}

impl Running {
    fn join(self) -> std::result::Result<(), Failure> {
        self.watcher.join().unwrap_or_else(|_| Err(Failure::Problem("lost its watcher".into())))
    }
}

impl Failure {
    fn of(self, library: &Path) -> Error {
        let problem = match self {
            Self::NotAPlugin => {
                "does not define wavetap_output_plugin(). Build it with wavetap_plugin.h".into()
            }
            Self::Problem(problem) => problem,
        };
        Error::Plugin { path: library.into(), problem }
    }
}

/// Plugins that have been loaded. Dropping this stops them.
pub struct Plugins {
    settings: Settings,
    orders: Arc<Orders>,
    running: Vec<Running>,
}

impl Plugins {
    /// Loads each library, and each in each folder. Any that cannot be used is an error.
    pub fn load(paths: &[PathBuf], settings: Settings) -> Result<Self> {
        let mut plugins = Self { settings, orders: Arc::default(), running: Vec::new() };
        let mut loaded = HashSet::new();
        for path in paths {
            let unreadable = |cause| {
                let problem = format!("cannot be read: {cause}. Check --output-plugin");
                Failure::Problem(problem).of(path)
            };
            let mut found = false;
            for library in libraries(path).map_err(unreadable)? {
                let identity = library.canonicalize().map_err(unreadable)?;
                if !loaded.contains(&identity) {
                    match plugins.start(&library) {
                        // A plugin's folder may hold the libraries that it needs.
                        Err(Failure::NotAPlugin) if path.is_dir() => continue,
                        started => started.map_err(|failure| failure.of(&library))?,
                    }
                    loaded.insert(identity);
                }
                found = true;
            }
            if !found {
                return Err(Error::NoPlugins(path.clone()));
            }
        }
        Ok(plugins)
    }

    fn start(&mut self, library: &Path) -> std::result::Result<(), Failure> {
        let (settings, orders) = (self.settings.clone(), self.orders.clone());
        let status = Arc::<Status>::default();
        let watcher =
            Watcher { library: path::absolute(library)?, settings, orders, status: status.clone() };
        let thread = thread::Builder::new().name("plugin watcher".into());
        // The thread is born deaf, so the collector's still gets every signal.
        let held = Held::all();
        let watcher = thread.spawn(|| watcher.run())?;
        drop(held);
        let running = Running { library: library.into(), status, watcher };
        while !running.status.loaded.load(SeqCst) {
            if running.watcher.is_finished() {
                return running.join();
            }
            thread::sleep(Duration::from_millis(1));
        }
        self.running.push(running);
        Ok(())
    }

    /// Has them write a finished recording into `folder`.
    pub fn export(&self, recording: &Path, folder: &Path, selection: Selection) -> Result<()> {
        self.order(recording, folder, selection, false)
    }

    /// Has them follow the run that this process is about to record, until `finish`.
    pub fn follow(&self, recording: &Path, folder: &Path) -> Result<()> {
        self.order(recording, folder, Selection::default(), true)
    }

    fn order(&self, from: &Path, to: &Path, selection: Selection, is_live: bool) -> Result<()> {
        let absolute = |path| path::absolute(path).map_err(Error::writing(path));
        let (recording, folder) = (absolute(from)?.into(), absolute(to)?.into());
        let options = self.settings.options.clone();
        let job = Job { recording, folder, options, selection, is_live, run: None };
        let _ = self.orders.job.set(job);
        Ok(())
    }

    /// Waits for them, and gives an error for each that failed.
    pub fn finish(mut self, progress: Progress) -> Vec<Error> {
        let _held = Held::stops();
        self.orders.run_is_over.store(true, SeqCst);
        while self.running.iter().any(|plugin| !plugin.watcher.is_finished()) {
            self.orders.abandon.fetch_or(signals::check_for_stop().is_err(), SeqCst);
            let done =
                self.running.iter().map(|plugin| plugin.status.thousandths_done.load(SeqCst));
            progress(done.sum(), 1000 * self.running.len() as u64);
            thread::sleep(TICK);
        }
        let error = |plugin: Running| {
            let library = plugin.library.clone();
            plugin.join().err().map(|failure| failure.of(&library))
        };
        self.running.drain(..).filter_map(error).collect()
    }
}

impl Drop for Plugins {
    fn drop(&mut self) {
        self.orders.abandon.store(true, SeqCst);
        self.running.drain(..).for_each(|plugin| _ = plugin.join());
    }
}

/// `path` or, if it is a folder, the shared libraries in it.
fn libraries(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_library = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        unversioned.ends_with(".so") && !name.starts_with('.') && !file.is_dir()
    };
    let files = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut files = files.collect::<io::Result<Vec<_>>>()?;
    files.retain(is_library);
    files.sort();
    Ok(files)
}
