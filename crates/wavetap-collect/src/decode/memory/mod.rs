//! Joins memory findings to their dispatch by the launch's correlation id. Either may come first.

mod inspection;
mod modules;
mod patched;
mod simulated;
mod sources;

use std::collections::BTreeMap;

use self::inspection::Inspection;
use self::modules::Modules;
use self::patched::Patched;
use self::simulated::Simulated;
pub use self::sources::Sources;
use super::Shared;

const NEVER_READ: &str = "the process ended before the launch's findings were read";

#[derive(Default)]
struct Launch {
    /// Its id and its kernel's name.
    dispatch: Option<(i64, Box<str>)>,
    inspection: Option<Inspection>,
}

pub struct Inspections {
    process: i64,
    launches: BTreeMap<u64, Launch>,
    pub modules: Modules,
    pub patched: Patched,
    pub simulated: Simulated,
    sources: Sources,
}

impl Inspections {
    pub fn new(process: i64) -> Self {
        let (launches, modules, patched, simulated, sources) = Default::default();
        Self { process, launches, modules, patched, simulated, sources }
    }

    pub fn begin(&mut self, correlation: u64) {
        self.launches.entry(correlation).or_default();
    }

    /// Says whether it was chosen.
    pub fn add_dispatch(&mut self, correlation: u64, (id, kernel): (i64, &str)) -> bool {
        let launch = self.launches.get_mut(&correlation);
        launch.map(|launch| launch.dispatch = Some((id, kernel.into()))).is_some()
    }

    /// Writes the launches of which everything has come, or else `all` that have a dispatch. One with
    /// none either failed, or is counted among the lost kernels.
    pub fn write_ready(&mut self, all: bool, shared: &mut Shared) {
        let Some(settings) = &shared.memory else { return };
        let patched = self.patched.take_finished(all, &self.modules);
        let finished = patched.into_iter().chain(self.simulated.take_finished(all, &self.modules));
        for (correlation, inspection) in finished {
            self.launches.entry(correlation).or_default().inspection = Some(inspection);
        }
        let is_ready = |(_, launch): &(&u64, &Launch)| {
            launch.dispatch.is_some() && (all || launch.inspection.is_some())
        };
        let ready: Vec<u64> = self.launches.iter().filter(is_ready).map(|(&id, _)| id).collect();
        for Launch { dispatch, inspection } in
            ready.iter().filter_map(|id| self.launches.remove(id))
        {
            let Some((id, kernel)) = dispatch else { continue };
            let inspection = inspection.unwrap_or_else(|| Inspection::of_nothing(NEVER_READ));
            self.sources.keep(self.process, &inspection, &mut shared.output.rows);
            inspection.write(self.process, (id, &kernel), settings, &mut shared.output);
        }
    }
}
