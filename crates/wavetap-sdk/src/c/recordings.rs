//! Recordings, for C.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;

use super::{given_text, is_null, status};
use crate::{Recording, Result, Row, Value};

#[repr(C)]
struct Cell {
    size: usize,
    column: *const u8,
    kind: c_int,
    integer: i64,
    real: f64,
    text: *const u8,
    length: usize,
}

type Visit = extern "C" fn(*const &Cell, usize, *mut c_void) -> c_int;

/// `texts` is scratch space, for copies that end in a NUL.
fn pass_on(row: &Row, texts: &mut Vec<u8>, visit: Visit, user: *mut c_void) -> ControlFlow<()> {
    let text_of = |value| if let Value::Text(text) = value { text } else { "" };
    texts.clear();
    for (column, value) in row.cells() {
        [column, "\0", text_of(value), "\0"].iter().for_each(|part| texts.extend(part.as_bytes()));
    }
    let mut next = 0;
    let mut place = |text: &str| {
        next += text.len() + 1;
        texts[next - text.len() - 1..].as_ptr()
    };
    let cell = |(column, value)| {
        let (kind, integer, real) = match value {
            Value::Null => (0, 0, f64::NAN),
            Value::Integer(number) => (1, number, number as f64),
            Value::Real(number) => (2, 0, number),
            Value::Text(_) => (3, 0, f64::NAN),
        };
        let (column, text, length) = (place(column), place(text_of(value)), text_of(value).len());
        Cell { size: size_of::<Cell>(), column, kind, integer, real, text, length }
    };
    let cells: Vec<_> = row.cells().map(cell).collect();
    if visit(Vec::from_iter(&cells).as_ptr(), cells.len(), user) == 0 {
        ControlFlow::Continue(())
    } else {
        ControlFlow::Break(())
    }
}

type Iterate = fn(&Recording, &str, &mut dyn FnMut(Row) -> ControlFlow<()>) -> Result<()>;

/// # Safety
/// `text`, which the caller knows as `name`, must be null or a C string.
unsafe fn iterate(
    recording: Option<&Recording>,
    (text, name): (*const c_char, &str),
    visit: Option<Visit>,
    user: *mut c_void,
    how: Iterate,
) -> c_int {
    status(|| {
        let (recording, visit) = (
            recording.ok_or_else(|| is_null("recording"))?,
            visit.ok_or_else(|| is_null("visit"))?,
        );
        // SAFETY: the caller's promise.
        let (text, mut texts) = (unsafe { given_text(text, name) }?.to_string_lossy(), Vec::new());
        how(recording, &text, &mut |row| pass_on(&row, &mut texts, visit, user))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavetap_recording_open(
    path: *const c_char,
    recording: Option<&mut MaybeUninit<Box<Recording>>>,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for a C string.
        let path = OsStr::from_bytes(unsafe { given_text(path, "path") }?.to_bytes());
        recording.ok_or_else(|| is_null("recording"))?.write(Box::new(Recording::open(path)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavetap_recording_read(
    recording: Option<&Recording>,
    table: *const c_char,
    visit: Option<Visit>,
    user: *mut c_void,
) -> c_int {
    // SAFETY: the header asks for a C string.
    unsafe {
        iterate(recording, (table, "table"), visit, user, |recording, table, visit| {
            recording.read(table, visit)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavetap_recording_query(
    recording: Option<&Recording>,
    sql: *const c_char,
    visit: Option<Visit>,
    user: *mut c_void,
) -> c_int {
    // SAFETY: the header asks for a C string.
    unsafe {
        iterate(recording, (sql, "sql"), visit, user, |recording, sql, visit| {
            recording.query(sql, visit)
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_recording_close(_: Option<Box<Recording>>) {}
