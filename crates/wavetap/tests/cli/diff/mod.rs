//! `wavetap diff`, on real traces and recordings, and on small traces whose answers are plain.

mod gate;
mod metrics;
mod real;
mod times;
pub mod written;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Place, Ran, ran};

/// The ranges around some launches, outermost first and between slashes, then their kernel's name,
/// and then the microseconds that each took.
type Launches<'a> = (&'a str, &'a [u64]);

/// A PyTorch trace, in which each launch has ranges of its own.
fn trace(all: &[Launches]) -> String {
    let launches = all.iter().flat_map(|(path, times)| times.iter().map(move |us| (path, us)));
    let mut events = Vec::new();
    for (id, (path, us)) in (1..).zip(launches) {
        let event = |category: &str, name: &str, start: u64, length: u64| {
            let args = json!({"correlation": id, "device": 0, "stream": 1});
            json!({"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1,
                "ts": id * 1_000_000 + start, "dur": length, "args": args})
        };
        let mut names: Vec<_> = path.split('/').collect();
        events.push(event("kernel", names.pop().unwrap(), 50, *us));
        events.push(event("cuda_runtime", "cudaLaunchKernel", 20, 1));
        let ranges = (0..).zip(names);
        events
            .extend(ranges.map(|(at, name)| event("user_annotation", name, at, 100 + us - 2 * at)));
    }
    json!({"schemaVersion": 1, "traceEvents": events}).to_string()
}

/// A place with the traces `a` and `b`.
fn pair(a: &[Launches], b: &[Launches]) -> Place {
    let place = Place::new();
    fs::write(place.path("a"), trace(a)).unwrap();
    fs::write(place.path("b"), trace(b)).unwrap();
    place
}

/// A place with the recordings `a` and `b`, each made with its flags from its command.
fn recorded(sides: [(&[&str], &[&str]); 2]) -> Place {
    let place = Place::new();
    for (name, (flags, command)) in ["a", "b"].into_iter().zip(sides) {
        ran(&mut place.record(flags, command));
        fs::rename(place.path("rec"), place.path(name)).unwrap();
    }
    place
}

/// `flags` are split at spaces.
fn diff(place: &Place, flags: &str) -> Ran {
    place.wavetap(&Vec::from_iter(["diff", "a", "b"].into_iter().chain(flags.split_whitespace())))
}

#[track_caller]
fn document(place: &Place) -> Value {
    place.json(&["diff", "a", "b"])
}

/// The value at a JSON pointer in each row.
fn column(rows: &Value, pointer: &str) -> Value {
    let cells = rows.as_array().unwrap().iter().map(|row| row.pointer(pointer).cloned());
    cells.map(Option::unwrap_or_default).collect()
}

#[track_caller]
fn named<'a>(rows: &'a Value, key: &str, name: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row[key] == name).expect(name)
}

#[track_caller]
fn exits(ran: Ran, code: i32) -> Ran {
    assert_eq!(ran.status.code(), Some(code), "{}\n{}", ran.stdout, ran.stderr);
    ran
}
