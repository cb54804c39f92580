//! Tells a file's format from its content.

use std::io::Read;
use std::path::Path;

use memchr::memmem;

use crate::convert::{self, Tool};
use crate::csv_file::{Header, MOST_PREAMBLE_BYTES};
use crate::database::{self, Database};
use crate::readers::rocprofv3::csv::Table;
use crate::readers::{
    ncu, nsys, nsys_stats, own_export, rocprof, rocprof_database, rocprofv3, roctracer, rpd, xplane,
};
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
const HEADER_WORDS: [&str; 6] = ["name", "function", "agent", "operation", "calls", "instruction"];

/// Files that people try, by how they begin.
const UNREADABLE: [(&[u8], &str); 6] = [
    (b"PK\x03\x04", "a zip archive or a spreadsheet. Unpack it, or save it as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd. Unpack it first"),
    (b"\xfd7zXZ", "compressed with xz. Unpack it first"),
    (b"BZh9", "compressed with bzip2. Unpack it first"),
    (b"PAR1", "a Parquet file. If it is part of a recording, give the recording's folder"),
    (b"\x1f\x8b", "gzipped twice. Unpack it first"),
];

const NVPROF_DATABASE: &str = "nvprof's database, which wavetap does not read. To import its kernels, convert it: \
    sqlite3 -header -csv FILE 'SELECT start AS \"Start (ns)\", end - start AS \"Duration (ns)\", correlationId AS CorrId, \
    gridX AS GrdX, gridY AS GrdY, gridZ AS GrdZ, blockX AS BlkX, blockY AS BlkY, blockZ AS BlkZ, deviceId AS Device, \
    streamId AS Strm, value AS Name FROM CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL k JOIN StringTable s ON s._id_ = k.name' > kernels.csv";

/// Text that people try, by words near its start.
const OTHER_TOOLS: [(&[&str], &str); 3] = [
    (
        &["\"frame\"", "\"children\"", "\"metrics\""],
        "Proton's or Hatchet's tree of totals, with no single events. Run the program under `wavetap record`, which works beside Proton",
    ),
    (
        &["Registers Per Thread", "Grid X", "Static SMem"],
        "nvprof's table. Give the database that `nvprof -o` writes, and wavetap says how to convert it",
    ),
    (
        &["NVPROF is profiling", "Profiling result"],
        "nvprof's report. Give the database that `nvprof -o` writes, and wavetap says how to convert it",
    ),
];

/// Columns of each table. A header that lacks just one of them is told which.
const NEAR_MISSES: [(&str, &[&str]); 9] = [
    ("nsys's cuda_gpu_trace", &["Start (ns)", "Duration (ns)", "GrdX", "Strm", "Name"]),
    ("nsys's cuda_api_trace", &["Start (ns)", "Duration (ns)", "CorrID", "Tid", "Name"]),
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

/// Where files repeat one run, the first of their formats is the fullest. JSON begins after `preamble` bytes of log lines.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Format {
    Rocprofv3Json { preamble: u64 },
    Rocprofv3Csv(Table),
    Rocpd,
    Roctracer,
    RocprofDatabase,
    Rpd,
    XPlane,
    NsightSystems,
    Chrome { preamble: u64 },
    Rocprof,
    NsightStats(nsys_stats::Report),
    NsightCompute,
    OwnExport,
}

pub enum Finding {
    Readable(Format),
    /// What profilers write beside their records, such as statistics. It adds nothing to them.
    Companion(&'static str),
    /// Only its own tool can open it.
    Report(&'static Tool),
    Unknown(String),
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rocprofv3Json { .. } => "rocprofv3 JSON",
            Self::Rocprofv3Csv(_) => "rocprofv3 CSV",
            Self::Rocpd => "rocpd",
            Self::Roctracer => "roctracer",
            Self::RocprofDatabase => "rocprof SQLite",
            Self::Rpd => "rpd",
            Self::XPlane => "XPlane",
            Self::NsightSystems => "nsys SQLite",
            Self::Chrome { .. } => "Chrome JSON",
            Self::Rocprof => "rocprof CSV",
            Self::NsightStats(_) => "nsys CSV",
            Self::NsightCompute => "ncu CSV",
            Self::OwnExport => "wavetap SQLite",
        }
    }

    /// It may be, since rocprof writes Chrome's format too.
    pub fn is_amds(self) -> bool {
        self.is_rocprofv3()
            || matches!(
                self,
                Self::Roctracer | Self::RocprofDatabase | Self::Rocprof | Self::Chrome { .. }
            )
    }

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
        if let Some(tool) = convert::TOOLS.iter().find(|tool| head.starts_with(tool.magic)) {
            return Ok(Finding::Report(tool));
        }
        if xplane::begins(&head) {
            return Ok(Finding::Readable(Format::XPlane));
        }
        if head.get(257..262) == Some(b"ustar") {
            return Ok(Finding::Unknown("a tar archive. Unpack it, and give the folder".into()));
        }
        if let Some(finding) = text_kind(&head, head.len() < limit) {
            return Ok(finding);
        }
    }
    let start = &head[..head.len().min(FIRST_LOOK_BYTES)];
    let has_all =
        |words: &[&str]| words.iter().all(|word| memmem::find(start, word.as_bytes()).is_some());
    if let Some((_, what)) = OTHER_TOOLS.iter().find(|(words, _)| has_all(words)) {
        return Ok(Finding::Unknown((*what).into()));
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
    } else if database.has("StringTable", "value") {
        Finding::Unknown(NVPROF_DATABASE.into())
    } else if nsys::is_export(&database) {
        Finding::Readable(Format::NsightSystems)
    } else if rpd::is_database(&database) {
        Finding::Readable(Format::Rpd)
    } else if rocprof_database::is_database(&database) {
        Finding::Readable(Format::RocprofDatabase)
    } else {
        Finding::Unknown(
            "an SQLite database, but not one from Nsight Systems, rocprof, rocprofv3, rpd or wavetap. `wavetap import --help` lists the formats".into(),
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
    } else if let Some(report) = nsys_stats::Report::of(header) {
        Finding::Readable(Format::NsightStats(report))
    } else if header.has_all(&["Time (%)", "Total Time (ns)"]) {
        Finding::Companion(
            "one of nsys's summaries, with no single events. Use `nsys stats --report cuda_gpu_trace --format csv`",
        )
    } else if header.has_all(&["Calls", "TotalDurationNs"]) {
        Finding::Companion(
            "a table of statistics, with no single events. Give the trace or the results.csv beside it",
        )
    } else {
        return None;
    })
}
