//! The built-in writers.

mod amd;
mod ctf;
mod json;
mod roster;
mod sqlite;
mod stream;
mod timeline;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use wavetap_store::Recording;
use wavetap_store::schema::Timing;

use crate::entries::{Batch, Entry, Kernel};
use crate::{Kind, Options, Result, Writer};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Format {
    Perfetto,
    /// In Kineto's dialect.
    Chrome,
    Ctf,
    /// rocprofv3's files.
    Csv,
    /// rocprof's `results.csv` and statistics.
    Rocprof,
    Sqlite,
    /// roctracer's files.
    Text,
}

impl Format {
    /// `None` for a format that is a folder.
    pub fn extension(self) -> Option<&'static str> {
        match self {
            Self::Perfetto => Some("pftrace"),
            Self::Chrome => Some("json"),
            Self::Sqlite => Some("sqlite"),
            Self::Ctf | Self::Csv | Self::Rocprof | Self::Text => None,
        }
    }

    /// Whether it ever writes or looks at this column.
    pub(crate) fn uses(self, kind: Kind, column: &str) -> bool {
        !matches!(self, Self::Perfetto | Self::Chrome) || timeline::draws(kind, column)
    }

    pub(crate) fn open<'a>(self, path: &Path, setup: &'a Setup) -> Result<Box<dyn Writer + 'a>> {
        use timeline::{Chrome, Drawing, Perfetto};
        Ok(match self {
            Self::Perfetto => Box::new(Drawing::new(Perfetto::create(path, setup)?, setup)),
            Self::Chrome => Box::new(Drawing::new(Chrome::create(path, setup)?, setup)),
            Self::Ctf => Box::new(ctf::Ctf::create(path, setup)?),
            Self::Csv => Box::new(amd::Rocprofv3::new(path, setup)),
            Self::Rocprof => Box::new(amd::Rocprof::new(path, setup)?),
            Self::Sqlite => Box::new(sqlite::Sqlite::create(path, setup)?),
            Self::Text => Box::new(amd::Roctracer::new(path, setup)),
        })
    }
}

/// What the writers of one export's parts share.
pub struct Setup<'a> {
    pub recording: &'a Arc<Recording>,
    pub options: &'a Options,
    pub gzip: bool,
    /// Most of the recording's work has no times.
    pub is_light: bool,
    /// What the format could not hold, and how often.
    pub omissions: RefCell<BTreeMap<&'static str, u64>>,
}

impl Setup<'_> {
    /// Without the kernels that are only there to place their counters.
    fn selected<'b>(&self, batch: &'b Batch) -> impl Iterator<Item = Entry<'b>> {
        batch.entries().filter(|entry| self.options.selection.has(entry.kind()))
    }

    #[cold]
    fn omit(&self, what: &'static str) {
        self.omit_many(what, 1);
    }

    pub fn omit_many(&self, what: &'static str, count: u64) {
        *self.omissions.borrow_mut().entry(what).or_default() += count;
    }

    /// For formats in which a kernel's times would be taken for real ones.
    #[inline]
    fn check_timing(&self, kernel: &Kernel) {
        match kernel.timing.known() {
            Some(Timing::DurationOnly) => {
                self.omit("kernels whose source gave no start are laid end to end");
            }
            Some(Timing::Instrumented) => {
                self.omit("kernels that --memory inspected have slowed times")
            }
            Some(Timing::Untimed) if !self.is_light => {
                self.omit("kernels whose source gave no times have no length")
            }
            _ => {}
        }
    }
}

/// Appends text, with the bytes of each character that `is_special` picks spelt out as `\xNN`.
fn put_escaped(out: &mut Vec<u8>, text: &str, is_special: impl Fn(char) -> bool) {
    let mut done = 0;
    for (at, special) in text.match_indices(is_special) {
        out.extend_from_slice(&text.as_bytes()[done..at]);
        special.bytes().for_each(|byte| out.extend(format!("\\x{byte:02x}").bytes()));
        done = at + special.len();
    }
    out.extend_from_slice(&text.as_bytes()[done..]);
}

#[inline]
fn put_integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
