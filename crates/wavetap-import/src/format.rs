//! Tells a file's format from its content.

use std::io::Read;
use std::path::Path;

use memchr::memmem;

use crate::csv_file::{Header, MOST_PREAMBLE_BYTES};
use crate::database::{self, Database};
use crate::readers::rocprofv3::csv::Table;
use crate::readers::{ncu, nsys, own_export, rocprof, rocprofv3, roctracer};
use crate::{Error, Inputs, Result, json};

/// Nearly every file shows what it is in this much.
const FIRST_LOOK_BYTES: usize = 64 << 10;

/// Every JSON trace has one of these near its start.
const JSON_KEYS: [&str; 5] = [
    rocprofv3::json::ROOT,
    "\"traceevents\"",
    "\"schemaversion\"",
    "\"deviceproperties\"",
    "\"ph\"",
];

/// Every header has one of these. Looking for them first keeps a long file of another kind cheap.
const HEADER_WORDS: [&str; 5] = ["name", "function", "agent", "operation", "calls"];

/// Files that people try, by how they begin.
const UNREADABLE: [(&[u8], &str); 8] = [
    (
        b"NVIDIA Tegra Profiler Report",
        "Nsight Systems' own report. Convert it with `nsys export --type sqlite`",
    ),
    (
        b"NVR\0",
        "Nsight Compute's own report. Convert it with `ncu --import FILE --csv --page raw --print-units base`",
    ),
    (b"PK\x03\x04", "a zip archive or a spreadsheet. Unpack it, or save it as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it first"),
    (b"\xfd7zXZ", "compressed with xz. Unpack it first"),
    (b"BZh9", "compressed with bzip2. Unpack it first"),
    (b"PAR1", "a Parquet file. If it is part of a recording, give the recording's folder"),
    (b"\x1f\x8b", "gzipped twice. Unpack it first"),
];

/// Columns of each table. A header that lacks just one of them is told which.
const NEAR_MISSES: [(&str, &[&str]); 7] = [
    ("rocprofv3's counters", &["Dispatch_Id", "Counter_Name", "Counter_Value", "Kernel_Name"]),
    ("rocprofv3's kernels", &["Kind", "Agent_Id", "Queue_Id", "Kernel_Name"]),
    ("rocprofv3's calls", &["Domain", "Function", "Thread_Id", "Start_Timestamp"]),
    (
        "rocprofv3's copies",
        &["Direction", "Source_Agent_Id", "Destination_Agent_Id", "Start_Timestamp"],
    ),
    ("rocprof's results", &["KernelName", "gpu-id", "queue-id", "grd"]),
    (
        "Nsight Compute's details",
        &["ID", "Kernel Name", "Metric Name", "Metric Unit", "Metric Value"],
    ),
    ("Nsight Compute's metrics", &["ID", "Process ID", "Process Name", "Kernel Name"]),
];

/// JSON begins after `preamble` bytes of log lines.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Format {
    Rocprofv3Json { preamble: u64 },
    Rocprofv3Csv(Table),
    Rocpd,
    Rocprof,
    Roctracer,
    Chrome { preamble: u64 },
    NsightSystems,
    NsightCompute,
    OwnExport,
}

pub enum Finding {
    Readable(Format),
    /// What profilers write beside their records, such as statistics. It adds nothing to them.
    Companion(&'static str),
    Unknown(String),
}

impl Format {
    pub fn is_rocprofv3(self) -> bool {
        matches!(self, Self::Rocprofv3Json { .. } | Self::Rocprofv3Csv(_) | Self::Rocpd)
    }
}

/// A file that the user named is searched further than one that was only found in a folder.
pub fn detect(path: &Path, is_named: bool) -> Result<Finding> {
    let (mut input, mut head) = (Inputs::uncounted().open(path)?, Vec::new());
    for limit in [FIRST_LOOK_BYTES, if is_named { MOST_PREAMBLE_BYTES } else { 1 << 20 }] {
        let more = (limit - head.len()) as u64;
        input
            .by_ref()
            .take(more)
            .read_to_end(&mut head)
            .map_err(|cause| Error::read(path, cause))?;
        if head.starts_with(database::MAGIC) {
            return database_kind(path);
        }
        if let Some((_, what)) = UNREADABLE.iter().find(|(start, _)| head.starts_with(start)) {
            return Ok(Finding::Unknown((*what).into()));
        }
        if head.get(257..262) == Some(b"ustar") {
            return Ok(Finding::Unknown("a tar archive. Unpack it, and give the folder".into()));
        }
        if let Some(finding) = text_kind(&head, head.len() < limit) {
            return Ok(finding);
        }
    }
    Ok(match head.trim_ascii() {
        _ if input.is_cut_short() => Finding::Unknown(
            "cut short before its first record. Copy it again from where it was made".into(),
        ),
        [] => Finding::Companion("empty. Check that the profiler ran to its end"),
        time if time.iter().all(u8::is_ascii_digit) => {
            Finding::Companion("only a start time. Give the traces beside it")
        }
        // The reader says more exactly what is wrong with it.
        text if is_named && json::begins(text) => Finding::Readable(Format::Chrome { preamble: 0 }),
        text => Finding::Unknown(lacking_column(text).unwrap_or_else(|| {
            "not a recording, nor in a format that wavetap reads: no known header or record is in its first 16 MiB. `wavetap import --help` lists the formats".into()
        })),
    })
}

fn lacking_column(text: &[u8]) -> Option<String> {
    let lines =
        text[..text.len().min(FIRST_LOOK_BYTES)].split(|byte| matches!(byte, b'\n' | b'\r'));
    lines.filter_map(Header::parse).find_map(|header| {
        NEAR_MISSES.iter().find_map(|(what, columns)| {
            let lacking: Vec<_> = columns.iter().filter(|name| !header.has_all(&[name])).collect();
            let [column] = lacking[..] else { return None };
            Some(format!(
                "like {what}, but has no column {column}. Give the file as the profiler wrote it"
            ))
        })
    })
}

fn database_kind(path: &Path) -> Result<Finding> {
    let database = Database::open(path, &Inputs::uncounted())?;
    Ok(if own_export::is_export(&database) {
        Finding::Readable(Format::OwnExport)
    } else if rocprofv3::rocpd::suffixes(&database).next().is_some() {
        Finding::Readable(Format::Rocpd)
    } else if nsys::is_export(&database) {
        Finding::Readable(Format::NsightSystems)
    } else {
        Finding::Unknown(
            "an SQLite database, but not one from Nsight Systems, rocprofv3 or wavetap. Give the profiler's CSV or JSON instead".into(),
        )
    })
}

/// By the first line that belongs to any format. Those before it are a program's own output.
fn text_kind(head: &[u8], is_whole: bool) -> Option<Finding> {
    let lower = head.to_ascii_lowercase();
    let last_key = JSON_KEYS.iter().filter_map(|key| memmem::rfind(&lower, key.as_bytes())).max();
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', head).chain([head.len()]) {
        let (preamble, line) = (start, head[start..end].trim_ascii());
        let has_key = |key: &&str| memmem::find(&lower[preamble..end], key.as_bytes()).is_some();
        start = end + 1;
        if line.is_empty() {
            continue;
        }
        if last_key > Some(preamble) && json::begins(&head[preamble..]) {
            // Some programs log in JSON, a value to a line.
            if JSON_KEYS.iter().any(has_key) || !json::is_one_value(line) {
                let first_key = lower[preamble..].split(|&byte| byte == b'"').nth(1);
                let preamble = preamble as u64;
                return Some(Finding::Readable(
                    match first_key == Some(rocprofv3::json::ROOT.as_bytes()) {
                        true => Format::Rocprofv3Json { preamble },
                        false => Format::Chrome { preamble },
                    },
                ));
            }
        }
        if end == head.len() && !is_whole {
            break;
        }
        if roctracer::is_record(line) {
            return Some(Finding::Readable(Format::Roctracer));
        }
        if HEADER_WORDS.iter().any(has_key)
            && let Some(finding) = Header::parse(line).and_then(|header| table_kind(&header))
        {
            return Some(finding);
        }
    }
    None
}

fn table_kind(header: &Header) -> Option<Finding> {
    Some(if ncu::is_header(header) {
        Finding::Readable(Format::NsightCompute)
    } else if let Some(table) = Table::of(header) {
        Finding::Readable(Format::Rocprofv3Csv(table))
    } else if rocprof::is_header(header) {
        Finding::Readable(Format::Rocprof)
    } else if header.has_all(&["Calls", "TotalDurationNs"]) {
        Finding::Companion(
            "a table of statistics, with no single events. Give the trace or the results.csv beside it",
        )
    } else {
        return None;
    })
}
