//! What several commands print with: whole documents, and the cells of rows.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use wavetap_model::Caveat;
use wavetap_store::{RowSink, Value};

use crate::Result;
use crate::print::rows::{Printer, text};
use crate::print::{self, Format};

pub fn print_json(document: &impl Serialize) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, document).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

/// Prints paragraphs, whose lines have their ends and are fit to show, and then the caveats.
pub fn print_report(
    paragraphs: impl IntoIterator<Item = String>,
    caveats: &[Caveat],
) -> Result<()> {
    let caveats = caveats.iter().map(|caveat| line(caveat.to_string())).collect();
    let paragraphs =
        Vec::from_iter(paragraphs.into_iter().chain([caveats]).filter(|it| !it.is_empty()));
    Ok(io::stdout().write_all(paragraphs.join("\n").as_bytes())?)
}

/// `text` as one line that is fit to show.
pub fn line(text: impl AsRef<str>) -> String {
    format!("{}\n", print::visible(text.as_ref()))
}

/// A table whose first `numbers` columns are aligned to the right. Empty if it has no rows.
pub fn table(
    header: &[&str],
    numbers: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let header = header.iter().map(|&name| name.into()).collect();
    let mut rows = Vec::from_iter([header].into_iter().chain(rows));
    // A column with nothing in it would only take room.
    let is_used =
        |rows: &[Vec<String>], column: usize| rows[1..].iter().any(|row| !row[column].is_empty());
    let used = Vec::from_iter((0..rows[0].len()).filter(|&column| is_used(&rows, column)));
    rows.iter_mut().for_each(|row| *row = used.iter().map(|&column| row[column].clone()).collect());
    if used.is_empty() {
        String::new()
    } else {
        print::aligned(&rows, |column| used[column] < numbers)
    }
}

pub fn start_csv(columns: &[&str]) -> io::Result<Printer> {
    let mut printer = Printer::new(Format::Csv);
    printer.header(columns).map(|()| printer)
}

pub fn integer(value: Option<impl TryInto<i64>>) -> Value<'static> {
    value.and_then(|value| value.try_into().ok()).map_or(Value::Null, Value::Integer)
}

pub fn real(value: Option<f64>) -> Value<'static> {
    value.map_or(Value::Null, Value::Real)
}

pub fn optional_text(value: Option<&str>) -> Value<'_> {
    value.map_or(Value::Null, text)
}

/// Three digits of a rate, as in `95.6 TFLOP/s`.
pub fn rate(per_second: f64, unit: &str) -> String {
    let (scale, prefix) = [(1e12, "T"), (1e9, "G"), (1e6, "M")]
        .into_iter()
        .find(|it| per_second >= it.0)
        .unwrap_or((1e3, "k"));
    format!("{} {prefix}{unit}/s", wavetap_base::units::number(per_second / scale))
}
