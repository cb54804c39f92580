//! All that a recording is to be, and the making of it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;

use wavetap_collect::{Capture, Choice, Options, WaitFor};
use wavetap_export::plugin::Plugins;
use wavetap_summary::Summary;

use crate::counters::{Planned, Vendor, rocprofv3};
use crate::folders::Claimed;
use crate::{Counters, Mode, Result, Tracing, agent, folders, mode, passes, plugins};

#[derive(Default)]
pub struct Plan {
    pub command: Vec<OsString>,
    /// `None` for a new folder that is named after the program.
    pub output: Option<PathBuf>,
    pub tracing: Tracing,
    pub modes: Vec<Mode>,
    /// The launches that are measured, by the modes that measure single launches.
    pub choice: Choice,
    pub wait_for: WaitFor,
    /// The caller will print on standard output afterwards. Otherwise that is left to the command alone.
    pub prints_results: bool,
    /// What a new folder is named after, in place of the program.
    pub name: Option<String>,
}

/// What the modes come to.
pub(crate) struct Setup {
    pub options: Options,
    pub counters: Option<Planned>,
    pub plugins: Option<Plugins>,
}

pub struct Recorded {
    pub output: PathBuf,
    /// The command's.
    pub status: ExitStatus,
    pub summary: Summary,
    plugins: Option<Plugins>,
}

impl Plan {
    /// Call this before any thread has been started, since one could take the command's signals.
    pub fn record(self) -> Result<Recorded> {
        let Self { command, output, tracing, mut modes, choice, wait_for, prints_results, name } =
            self;
        let settings = tracing.settings()?;
        let left_out = mode::yield_pc_sampling(&mut modes);
        mode::check(&modes)?;
        let planned = modes.into_iter().map(|mode| match mode {
            Mode::Counters(counters) => Ok(Mode::Counters(Counters::Planned(counters.planned()?))),
            mode => Ok(mode),
        });
        let modes = planned.collect::<Result<Vec<_>>>()?;
        // Only now is the counters' vendor known.
        mode::check(&modes)?;

        let name = name.unwrap_or_else(|| folders::program_name(&command));
        let claimed = output.is_none().then(|| Claimed::new(&name)).transpose()?;
        let output =
            output.or(claimed.as_ref().map(|claimed| claimed.path.clone())).unwrap_or_default();
        let options = Options {
            command,
            output: output.clone(),
            agent: agent::unpack()?,
            restore_agent: || _ = agent::unpack(),
            prints_results,
            warnings: settings
                .api
                .names()
                .filter_map(Tracing::unknown_name)
                .chain(left_out)
                .collect(),
            settings,
            choice,
            wait_for,
            variables: Vec::new(),
            capture: Capture::default(),
            sampling: None,
            observer: None,
        };
        let mut setup = Setup { options, counters: None, plugins: None };
        modes.into_iter().try_for_each(|mode| mode.add_to(&mut setup))?;
        let Setup { mut options, counters, plugins } = setup;
        if let Some(sampling) = &mut options.sampling {
            sampling.beside_kernel_counters = counters.is_some();
        }
        let (status, summary, output) = match counters {
            // Only AMD's own tool can read its counters, and it then traces the run too.
            Some(planned) if planned.vendor == Vendor::Amd => {
                let (status, summary) = rocprofv3::record(&planned, &options, &tracing)?;
                (status, summary, output)
            }
            Some(planned) => passes::record(&options, planned.plan.runs)?,
            None => passes::record(&options, Vec::new())?,
        };
        Ok(Recorded { output, status, summary, plugins })
    }
}

impl Recorded {
    /// Waits for any plugins, and then ends this process as the command ended.
    pub fn end(self) -> ! {
        self.plugins.into_iter().for_each(plugins::finish);
        wavetap_collect::end_as(self.status)
    }
}
