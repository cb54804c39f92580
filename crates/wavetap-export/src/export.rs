//! One export to a built-in format, from start to finish.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wavetap_base::output::{Destination, Existing};
use wavetap_store::Recording;
use wavetap_store::schema::{Role, TABLES, TableId};

use crate::feed::Wanted;
use crate::formats::Setup;
use crate::signals::Held;
use crate::{Error, Format, Kind, Progress, Result, Selection, feed, prefix};

#[derive(Clone)]
pub struct Options {
    pub format: Format,
    pub selection: Selection,
    pub existing: Existing,
    /// For AMD's formats: what each file's name begins with, which may include folders. `%pid%`,
    /// `%hostname%` and `%rank%` stand for a process's. Processes with one prefix share files.
    pub prefix: String,
    /// For rocprof's and rocprofv3's files: whether to write those of statistics.
    pub statistics: bool,
    /// For rocprof's without statistics: whether kernels have their times.
    pub timestamps: bool,
    /// For rocprof's: the id whose `Index` is 0. By default an imported dispatch keeps its source's.
    pub first_dispatch_id: Option<i64>,
}

impl Options {
    pub fn new(format: Format) -> Self {
        let (selection, existing) = Default::default();
        let prefix = if format == Format::Rocprof { "results" } else { "%pid%_" }.into();
        Self {
            format,
            selection,
            existing,
            prefix,
            statistics: true,
            timestamps: true,
            first_dispatch_id: None,
        }
    }
}

pub struct Exported {
    pub events: u64,
    pub parts: u64,
    pub files: Vec<PathBuf>,
    /// What the format could not hold. The caller must show these.
    pub warnings: Vec<String>,
}

/// What to say of the tables that have rows, and that only SQLite holds.
fn tables_left_out(recording: &Recording) -> Vec<String> {
    let (mut warnings, mut others) = (Vec::new(), Vec::new());
    for table in
        TABLES.iter().filter(|table| Kind::of(table).is_none() && table.role != Role::Lookup)
    {
        let rows @ 1.. = feed::stated_rows(recording, table) else { continue };
        let effect = match table.id {
            TableId::Unfinished => "launches that never finished are left out",
            TableId::Pauses => "pauses in the capture look like idle time",
            // Windows only come with pauses, and notes are about the run and no part of it.
            TableId::Windows | TableId::Notes => continue,
            _ => {
                others.push(table.name);
                continue;
            }
        };
        warnings.push(format!("{effect}, since only SQLite has that table ({rows})"));
    }
    if !others.is_empty() {
        warnings.push(format!(
            "only SQLite has these tables, so they are left out: {}",
            others.join(", ")
        ));
    }
    warnings
}

/// `output` is a folder for AMD's formats and CTF, and whenever the export is split. Otherwise it is a
/// file, or `-` for standard output.
pub fn export(
    recording: &Arc<Recording>,
    output: &Path,
    options: &Options,
    progress: Progress,
) -> Result<Exported> {
    write(recording, output, options, progress).map_err(|error| match error {
        Error::Output(cause) => Error::writing(output)(cause),
        error => error,
    })
}

fn write(
    recording: &Arc<Recording>,
    output: &Path,
    options: &Options,
    progress: Progress,
) -> Result<Exported> {
    let Options { format, selection, .. } = options;
    prefix::check(&options.prefix)?;
    let is_light = recording.runs.values().any(|run| run.light);
    if is_light && matches!(format, Format::Csv | Format::Rocprof | Format::Text) {
        return Err(Error::Light);
    }
    let is_folder = format.extension().is_none() || selection.part_events.is_some();
    // Declared first and so dropped last: Ctrl-C ends the process only once it has tidied up.
    let _held;
    let prepare = if is_folder { Destination::folder } else { Destination::file };
    let destination = prepare(output, options.existing)?;
    // A stream's reader may stall for ever.
    _held = (!destination.is_stream()).then(Held::stops);
    let staged = destination.staged();

    let gzip = !is_folder && output.extension().is_some_and(|extension| extension == "gz");
    let setup = Setup { recording, options, gzip, is_light, omissions: Default::default() };
    let (kinds, scratch) = (selection.kinds(), destination.scratch());
    let wanted = Wanted { kinds: &kinds, columns: &|kind, column| format.uses(kind, column) };
    let part_path = |folder: &Path, name: &str| {
        folder.join(name).with_extension(format.extension().unwrap_or_default())
    };
    let fed = feed::in_order(recording, wanted, selection, scratch, progress, &mut |part| {
        format.open(&part.map_or(staged.clone(), |name| part_path(&staged, &name)), &setup)
    })?;

    let omissions = setup.omissions.take().into_iter();
    let mut warnings: Vec<_> = omissions.map(|(what, count)| format!("{what} ({count})")).collect();
    if *format != Format::Sqlite && selection.tables.is_none() {
        warnings.extend(tables_left_out(recording));
    }
    let next_part = part_path(output, &feed::part_name(fed.parts + 1));
    if selection.part_events.is_some() && next_part.exists() {
        warnings.push(format!(
            "{} and the parts after it are left over from an earlier export",
            next_part.display()
        ));
    }
    Ok(Exported { events: fed.events, parts: fed.parts, files: destination.publish()?, warnings })
}
