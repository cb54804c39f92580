//! CSV as people really save it: any delimiter and decimal mark, log lines above the header, blank rows.

mod header;
mod row;
#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use csv::{ByteRecord, ReaderBuilder};

pub use self::header::{Header, key};
pub use self::row::Row;
use crate::input::{Input, MOST_RECORD_BYTES};
use crate::number::{Decimal, Mark};
use crate::{Error, Result, Skipped};

/// How much of a program's own output may come before the header.
pub const MOST_PREAMBLE_BYTES: usize = 16 << 20;
/// The decimal mark is learnt from this much of the table.
const SAMPLE_BYTES: u64 = 256 << 10;
/// Lines that begin so are a tool's messages or comments, wherever they are.
const REMARKS: [&[u8]; 2] = [b"==", b"#"];
const TOTALS: [&[u8]; 3] = [b"total", b"totals", b"grand total"];

pub struct CsvFile {
    pub path: PathBuf,
    pub header: Header,
    /// A row with fewer cells is damaged. At first, as many as the header names.
    pub least_cells: usize,
    mark: Option<Mark>,
    header_line: u64,
    reader: csv::Reader<Rationed>,
}

/// Stops a row that never ends, such as one with an open quote, from filling the memory.
struct Rationed {
    bytes: io::Chain<io::Cursor<Vec<u8>>, Input>,
    since_row: usize,
    has_ended: bool,
    is_in_quotes: bool,
    last_byte: u8,
}

impl Rationed {
    /// What is left of a number that was cut off would read as a smaller one.
    fn ended_within_quotes(&self) -> bool {
        self.has_ended && self.is_in_quotes && !matches!(self.last_byte, b'\n' | b'\r')
    }
}

impl Read for Rationed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.since_row > MOST_RECORD_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let length = self.bytes.read(buffer)?;
        self.since_row += length;
        self.has_ended = length == 0;
        self.is_in_quotes ^= memchr::memchr_iter(b'"', &buffer[..length]).count() % 2 == 1;
        self.last_byte = *buffer[..length].last().unwrap_or(&self.last_byte);
        Ok(length)
    }
}

fn reader<R: Read>(header: &Header, bytes: R) -> csv::Reader<R> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(header.delimiter).has_headers(false).flexible(true);
    builder.buffer_capacity(64 << 10).from_reader(bytes)
}

/// The mark that most numbers show. Where none shows one, a semicolon leaves it open.
fn decimal_mark(header: &Header, sample: &[u8]) -> Option<Mark> {
    // Nsight Compute writes values in the user's locale, but a compute capability always as `9.0`.
    let (version, mut lead_of_point) = (header.find(&["CC"]), 0i64);
    for record in reader(header, sample).byte_records().flatten() {
        let numbers = record.iter().enumerate().filter(|(column, _)| Some(*column) != version);
        let telling = numbers
            .map(|(_, cell)| cell)
            .filter(|cell| cell.len() < 40 && memchr::memchr2(b'.', b',', cell).is_some());
        for mark in telling.filter_map(|cell| Decimal::mark_of(cell.trim_ascii())) {
            lead_of_point += if mark == Mark::Point { 1 } else { -1 };
        }
    }
    match lead_of_point {
        ..0 => Some(Mark::Comma),
        0 if header.delimiter != b',' => None,
        _ => Some(Mark::Point),
    }
}

impl CsvFile {
    /// Reads up to the first line that `is_header` accepts. `None` if there is none.
    pub fn open(mut input: Input, is_header: impl Fn(&Header) -> bool) -> Result<Option<Self>> {
        let (mut line, mut header_line, mut preamble) = (Vec::new(), 0, 0);
        let header = loop {
            if preamble > MOST_PREAMBLE_BYTES || !input.next_line(&mut line)? {
                return Ok(None);
            }
            header_line += 1;
            preamble += line.len() + 1;
            if let Some(header) = Header::parse(&line).filter(&is_header) {
                break header;
            }
        };
        let (path, mut sample) = (input.path.clone(), Vec::new());
        input
            .by_ref()
            .take(SAMPLE_BYTES)
            .read_to_end(&mut sample)
            .map_err(|cause| Error::read(&path, cause))?;
        let mark = decimal_mark(&header, &sample);
        let bytes = Rationed {
            bytes: io::Cursor::new(sample).chain(input),
            since_row: 0,
            has_ended: false,
            is_in_quotes: false,
            last_byte: 0,
        };
        let least_cells =
            header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok(Some(Self {
            path,
            reader: reader(&header, bytes),
            header,
            least_cells,
            mark,
            header_line,
        }))
    }

    /// Like `Header::find`, for a column that the file is no use without.
    pub fn require(&self, names: &[&str]) -> Result<usize> {
        self.header.find(names).ok_or_else(|| {
            Error::file(
                &self.path,
                format!("it has no column {}. Give the file as the profiler wrote it", names[0]),
            )
        })
    }

    pub fn require_all<const N: usize>(&self, names: [&str; N]) -> Result<[usize; N]> {
        let mut columns = [0; N];
        for (column, name) in columns.iter_mut().zip(names) {
            *column = self.require(&[name])?;
        }
        Ok(columns)
    }

    /// Calls `read` with each row. A row is skipped if it has the wrong number of cells, or if `read`
    /// gives [`Error::Record`]. A file with only such rows is refused.
    pub fn read_rows(mut self, mut read: impl FnMut(&Row) -> Result<()>) -> Result<Skipped> {
        let (mut record, mut skipped, mut rows) = (ByteRecord::new(), Skipped::default(), 0);
        while self
            .reader
            .read_byte_record(&mut record)
            .map_err(|error| unreadable(&self.path, error))?
        {
            let source = self.reader.get_mut();
            source.since_row = 0;
            let is_cut = source.has_ended && source.bytes.get_ref().1.is_cut_short();
            let is_unclosed = source.ended_within_quotes();
            if is_cut || self.holds_no_data(&record) {
                continue;
            }
            let line = self.header_line + record.position().map_or(0, csv::Position::line);
            let row = Row {
                record: &record,
                header: &self.header,
                mark: self.mark,
                path: &self.path,
                line,
            };
            let result = match is_unclosed {
                true => Err(Error::record("the file ends within its quotes")),
                false => self.check_length(&record).and_then(|()| read(&row)),
            };
            skipped.absorb(result, || format!("line {line}"))?;
            rows += 1;
        }
        if rows > 0 && skipped.count == rows {
            let problem = format!(
                "no row can be read; {}. Give the file as the profiler wrote it",
                skipped.first
            );
            return Err(Error::file(&self.path, problem));
        }
        Ok(skipped)
    }

    /// A blank row, a remark, a row of totals, or the header again, as in files that were joined with `cat`.
    fn holds_no_data(&self, record: &ByteRecord) -> bool {
        let cells = || record.iter().map(<[u8]>::trim_ascii);
        let is_remark = || REMARKS.iter().any(|remark| record[0].starts_with(remark));
        let is_total = || {
            TOTALS.iter().any(|label| label.eq_ignore_ascii_case(record[0].trim_ascii()))
                && self.header.find(&["Kernel_Name", "Function"]) != Some(0)
        };
        cells().all(<[u8]>::is_empty)
            || is_total()
            || (is_remark() && cells().skip(self.least_cells / 2).all(<[u8]>::is_empty))
            || cells().eq(self.header.names.iter().map(String::as_bytes))
    }

    fn check_length(&self, record: &ByteRecord) -> Result<()> {
        let named = self.header.names.len();
        let has_extra =
            || (named..record.len()).any(|column| !record[column].trim_ascii().is_empty());
        if record.len() < self.least_cells || has_extra() {
            return Err(Error::record(format!(
                "the header has {named} cells and this row has {}",
                record.len()
            )));
        }
        Ok(())
    }
}

fn unreadable(path: &Path, error: csv::Error) -> Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::FileTooLarge => {
            Input::too_long(path, "a row")
        }
        _ => Error::read(path, error.into()),
    }
}
