//! Text, units, names and files, as all of wavetap handles them. Nothing here knows a recording.

pub mod names;
pub mod output;
pub mod progress;
pub mod quantities;
pub mod scratch;
pub mod search;
pub mod secrets;
pub mod sort;
pub mod spreadsheet;
pub mod terminal;
pub mod text;
pub mod threads;
pub mod units;
pub mod words;
