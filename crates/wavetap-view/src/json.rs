//! JSON that a browser reads without loss. Its numbers hold 53 bits, so larger integers go as text.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use wavetap_store::column::{Kind, Nullable, Real, Series, Storage, Text};
use wavetap_store::schema::Table;
use wavetap_store::{RecordBatch, Recording};

use crate::Result;

const LARGEST_EXACT: u128 = (1 << 53) - 1;

pub type Row = Map<String, Value>;

pub fn make_exact(value: &mut Value) {
    match value {
        Value::Number(number)
            if number.as_i128().is_some_and(|it| it.unsigned_abs() > LARGEST_EXACT) =>
        {
            *value = number.to_string().into();
        }
        Value::Array(items) => items.iter_mut().for_each(make_exact),
        Value::Object(fields) => fields.values_mut().for_each(make_exact),
        _ => {}
    }
}

/// Reads an id or a time that was sent as text. A view may reach past the clock's ends.
pub fn exact<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<i64, D::Error> {
    let number: i128 = String::deserialize(from)?.parse().map_err(D::Error::custom)?;
    Ok(number.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

/// The batch must have all of the table's columns.
pub fn row(table: &Table, batch: &RecordBatch, at: usize) -> Row {
    let cells = table.columns.iter().zip(batch.columns()).map(|(column, array)| {
        let value = match column.storage {
            Storage::Series | Storage::Choice => Series::view(array).get(at).into(),
            Storage::Real if array.is_null(at) => Value::Null,
            Storage::Real => Real::view(array).value(at).into(),
            Storage::Text => Text::view(array).get(at).into(),
        };
        (column.name.to_owned(), value)
    });
    cells.collect()
}

/// All of a table. Of several runs, one that is damaged is passed over: the summary names it.
pub fn batches(
    recording: &Recording,
    table: &'static Table,
) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
    Ok(recording.scan_past_damage(table, |_| true, |_, _| {})?.map(|batch| Ok(batch?)))
}

/// The first `most` rows of a table.
pub fn rows(recording: &Recording, table: &'static Table, most: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in batches(recording, table)? {
        let batch = batch?;
        rows.extend((0..batch.num_rows()).take(most - rows.len()).map(|at| row(table, &batch, at)));
        if rows.len() == most {
            break;
        }
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn integers_that_a_browser_would_round_become_text() {
        let mut value =
            json!({ "a": [9007199254740991_i64, 9007199254740993_i64, i64::MIN, 1e300] });
        make_exact(&mut value);
        let exact =
            json!([9007199254740991_i64, "9007199254740993", "-9223372036854775808", 1e300]);
        assert_eq!(value["a"], exact);
    }
}
