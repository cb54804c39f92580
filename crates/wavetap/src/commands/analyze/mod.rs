//! `wavetap analyze`: reads a profile, and prints one of its views.

mod arguments;
mod channels;
mod explain;
mod grid;
mod labels;
mod memory_chart;
mod remarks;
mod report;
mod roofline;
mod rows;

use std::io::{self, Write};
use std::path::PathBuf;

use wavetap_base::output::{Destination, Existing};
use wavetap_counters::catalogue::SPEED_OF_LIGHT;
use wavetap_diagnose::profile::{Group, Profile, Request};
use wavetap_diagnose::{Gauge, Panel};
use wavetap_hotspots::{Hotspots, Kernel};
use wavetap_import::workload;
use wavetap_store::Recording;
use wavetap_store::schema::counters;

pub use self::arguments::Arguments;
use self::labels::Labels;
use super::source::open_all;
use crate::print::progress::progress;
use crate::print::{self, Format};
use crate::source::Source;
use crate::{Result, source};

/// Of prose, in characters.
const WIDTH: usize = 100;

/// What every view is made from.
struct Analysis<'a> {
    arguments: &'a Arguments,
    profile: &'a Profile,
    /// One for each of the profile's models.
    panels: Vec<Panel<'a>>,
    labels: Labels<'a>,
    hotspots: &'a Hotspots,
}

pub fn run(mut arguments: Arguments) -> Result<()> {
    put_counters_first(&mut arguments);
    let others = open_all(&arguments.more_recordings)?;
    let (profile, own) = load(&arguments, &arguments.request()?)?;
    let hotspots = hotspots(&others, own.as_ref())?;
    remarks::check_choice(&arguments, &profile, &hotspots)?;
    let analysis = Analysis {
        arguments: &arguments,
        profile: &profile,
        panels: Panel::all(&profile),
        labels: Labels::new(&profile, arguments.full_names),
        hotspots: &hotspots,
    };
    remarks::check_names(&analysis)?;
    // A reader that has had enough must not turn a failed check into a success.
    let printed = analysis.print();
    remarks::check_strictly(&analysis)?;
    printed
}

/// Recordings may be given in any order.
fn put_counters_first(arguments: &mut Arguments) {
    let has_counters =
        |path: &PathBuf| Recording::open(path).ok().map(|it| it.has_rows(&counters::TABLE));
    if !arguments.more_recordings.is_empty()
        && has_counters(&arguments.recording) == Some(false)
        && let Some(other) =
            arguments.more_recordings.iter_mut().find(|it| has_counters(it) != Some(false))
    {
        std::mem::swap(&mut arguments.recording, other);
    }
}

/// With its recording, unless it is a workload.
fn load(arguments: &Arguments, request: &Request) -> Result<(Profile, Option<Source>)> {
    let path = &arguments.recording;
    Ok(if let Some(folder) = workload::folder_of(path) {
        if arguments.part.is_narrowed() {
            return Err(
                "a workload folder has no timeline. Choose with --dispatch or --kernels".into()
            );
        }
        (Profile::of_workload(folder, request, progress("Reading"))?, None)
    } else {
        let source = source::open_part(path, &arguments.part)?;
        (Profile::of_recording(&source.recording, request, progress("Reading"))?, Some(source))
    })
}

fn hotspots(others: &[Source], own: Option<&Source>) -> Result<Hotspots> {
    let recordings = Vec::from_iter(others.iter().chain(own).map(|source| &*source.recording));
    if recordings.iter().any(|recording| Hotspots::are_in(recording)) {
        return Ok(Hotspots::of(&recordings, &Default::default())?);
    }
    if !others.is_empty() {
        print::message(
            "Warning: No recording has PC samples or memory findings, so no lines are cited.",
        );
    }
    Ok(Hotspots::default())
}

impl<'a> Analysis<'a> {
    fn print(&self) -> Result<()> {
        let arguments = self.arguments;
        let is_table = arguments.format == Format::Table;
        let caveats = remarks::caveats(self);
        if arguments.unmatched {
            rows::unmatched(self)?;
        } else if let Some(name) = &arguments.explain {
            explain::print(self, name)?;
        } else if arguments.memory_chart {
            memory_chart::print(self)?;
        } else if arguments.channels {
            channels::print(self)?;
        } else if arguments.roofline || arguments.svg.is_some() {
            roofline::print(self)?;
        } else if is_table && !arguments.shows_values() {
            let caveats = caveats.iter().map(|line| format!("{}\n", print::visible(line)));
            return write(&(report::text(self) + &caveats.collect::<String>()));
        } else if is_table {
            write(&grid::text(self, &self.leading(), &arguments.show))?;
        } else if arguments.diagnosis {
            rows::diagnoses(self)?;
        } else {
            rows::values(self)?;
        }
        caveats.iter().for_each(|line| print::message(line));
        Ok(())
    }

    /// The source lines behind a group's time, where the recordings tell.
    fn citations(&self, group: &Group) -> Vec<String> {
        self.hotspots.kernel(&group.kernel).map(Kernel::citations).unwrap_or_default()
    }

    /// The groups that have counters, longest first, each with its position in the profile.
    fn counted(&self) -> impl Iterator<Item = (usize, &'a Group)> + use<'a> {
        self.profile.groups.iter().enumerate().filter(|(_, group)| group.counted_launches() > 0)
    }

    /// Those that a table has room for. If none has counters, the longest, to say why not.
    fn leading(&self) -> Vec<(usize, &'a Group)> {
        let top = self.arguments.top();
        match self.counted().next() {
            Some(_) => self.counted().take(top).collect(),
            None => self.profile.groups.iter().enumerate().take(top).collect(),
        }
    }

    /// A line that says how to see the groups beyond the `shown`, if there are any.
    fn others(&self, shown: usize) -> String {
        let all = self.counted().count();
        let which = labels::heading(shown, all);
        let line = format!("{which}: choose others with --kernels, --dispatch or --top.\n");
        if shown < all { line } else { String::new() }
    }

    /// Writes the picture to the file of `--svg`, if there is one.
    fn save(&self, picture: impl FnOnce() -> String) -> Result<()> {
        let Some(path) = &self.arguments.svg else { return Ok(()) };
        Destination::file(path, Existing::if_forced(self.arguments.force))?.write(picture())?;
        print::message(&format!("wrote {}", path.display()));
        Ok(())
    }

    /// For each model, what `names` stand for there. With no names, all that was collected.
    fn gauges(&self, names: &[String]) -> Vec<Vec<Gauge<'a>>> {
        let per = self.arguments.per();
        let gauges = |panel: &Panel<'a>| {
            let ids = if names.is_empty() { panel.collected() } else { panel.expand(names) };
            ids.iter().map(|id| panel.gauge(id, per)).collect()
        };
        self.panels.iter().map(gauges).collect()
    }
}

fn write(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn how_to_record() -> String {
    format!("`wavetap record --counters {SPEED_OF_LIGHT} -- COMMAND`")
}
