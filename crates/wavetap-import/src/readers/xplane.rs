//! XLA's `.xplane.pb`: a protobuf of planes, each with lines of events and then the tables that name them.
//! So it is streamed twice, and only its smallest messages are decoded whole.

use std::io::{self, Read};
use std::path::Path;

use foldhash::HashMap;
use prost::Message;

use super::xla;
use crate::input::{Input, MOST_RECORD_BYTES};
use crate::trace::{Device, Span, TIMELINE, Trace};
use crate::{Error, Inputs, Result};

// Fields' numbers, of XSpace, XPlane and XLine.
const PLANES: u64 = 1;
const HOST_NAMES: u64 = 4;
const NAME: u64 = 2;
const LINES: u64 = 3;
const EVENT_NAMES: u64 = 4;
const STAT_NAMES: u64 = 5;
const PLANE_STATS: u64 = 6;
const LINE_ID: u64 = 1;
const LINE_START_NS: u64 = 3;
const EVENTS: u64 = 4;

#[derive(Message)]
struct Stat {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(uint64, optional, tag = "3")]
    unsigned: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    signed: Option<i64>,
    #[prost(bytes = "vec", optional, tag = "5")]
    text: Option<Vec<u8>>,
    /// Its text is the name of this stat.
    #[prost(int64, optional, tag = "7")]
    reference: Option<i64>,
}

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    offset_ps: i64,
    #[prost(int64, tag = "3")]
    duration_ps: i64,
    #[prost(message, repeated, tag = "4")]
    stats: Vec<Stat>,
}

#[derive(Message)]
struct Metadata {
    #[prost(bytes = "vec", tag = "2")]
    name: Vec<u8>,
}

/// Of either table of names.
#[derive(Message)]
struct Entry {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(message, optional, tag = "2")]
    metadata: Option<Metadata>,
}

#[derive(Default)]
struct Plane {
    name: String,
    event_names: HashMap<i64, String>,
    stat_names: HashMap<i64, String>,
    stats: Vec<Stat>,
}

impl Plane {
    fn stat(&self, stats: &[Stat], wanted: &str) -> Option<String> {
        let is_wanted = |stat: &&Stat| {
            self.stat_names.get(&stat.name).is_some_and(|name| name.eq_ignore_ascii_case(wanted))
        };
        let stat = stats.iter().find(is_wanted)?;
        let number = stat
            .unsigned
            .map(|number| number.to_string())
            .or(stat.signed.map(|number| number.to_string()));
        number
            .or(stat.text.as_deref().map(text))
            .or_else(|| self.stat_names.get(&stat.reference?).cloned())
    }

    fn device(&self) -> Device {
        let number = |name| self.stat(&self.stats, name)?.parse::<i64>().ok();
        let is_nvidia = self
            .stat(&self.stats, "device_vendor")
            .is_some_and(|vendor| vendor.eq_ignore_ascii_case("nvidia"));
        let capability =
            number("compute_cap_major").zip(number("compute_cap_minor")).filter(|_| is_nvidia);
        Device {
            name: self.stat(&self.stats, "gpu_device_name"),
            api: is_nvidia.then_some("cuda"),
            architecture: capability.map(|(major, minor)| format!("sm_{major}{minor}")),
            compute_units: number("core_count"),
            clock_hz: number("clock_rate").and_then(|khz| khz.checked_mul(1000)),
            memory_bytes: number("memory_size"),
            ..Device::default()
        }
    }
}

fn text(bytes: &[u8]) -> String {
    wavetap_base::text::of_bytes(bytes).into_owned()
}

pub fn begins(head: &[u8]) -> bool {
    let start = &head[..head.len().min(96)];
    let names_plane = [&b"/device:"[..], b"/host:", b"Task Environment"].iter().any(|name| {
        memchr::memmem::find(start, name).is_some_and(|at| at >= 2 && start[..at].contains(&0x12))
    });
    head.first() == Some(&0x0a) && names_plane
}

enum Field {
    Number(u64),
    /// This many bytes follow.
    Bytes(u64),
}

struct Stream {
    input: Input,
    position: u64,
    buffer: Vec<u8>,
}

fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

impl Stream {
    fn varint(&mut self) -> io::Result<u64> {
        let (mut value, mut byte) = (0, [0]);
        for shift in (0..64).step_by(7) {
            self.input.read_exact(&mut byte)?;
            (value, self.position) =
                (value | u64::from(byte[0] & 0x7f) << shift, self.position + 1);
            if byte[0] < 0x80 {
                return Ok(value);
            }
        }
        Err(invalid("a number is too long"))
    }

    fn bytes(&mut self, length: u64) -> io::Result<&[u8]> {
        if length > MOST_RECORD_BYTES as u64 {
            return Err(invalid("a record is over the limit of 16 MiB"));
        }
        self.buffer.resize(length as usize, 0);
        self.input.read_exact(&mut self.buffer)?;
        self.position += length;
        Ok(&self.buffer)
    }

    fn message<M: Message + Default>(&mut self, length: u64) -> io::Result<M> {
        M::decode(self.bytes(length)?).map_err(invalid)
    }

    /// Gives `read` each field of the message of `length` bytes, or of the file, and skips what it leaves.
    fn fields(
        &mut self,
        length: Option<u64>,
        read: &mut dyn FnMut(&mut Self, u64, Field) -> io::Result<()>,
    ) -> io::Result<()> {
        let end = length.map(|length| self.position.saturating_add(length));
        while end.is_none_or(|end| self.position < end) {
            let before = self.position;
            let key = match self.varint() {
                Err(cause)
                    if cause.kind() == io::ErrorKind::UnexpectedEof
                        && end.is_none()
                        && self.position == before =>
                {
                    break;
                }
                key => key?,
            };
            let (field, length) = match key & 7 {
                0 => (Some(Field::Number(self.varint()?)), 0),
                2 => self.varint().map(|length| (Some(Field::Bytes(length)), length))?,
                1 => (None, 8),
                5 => (None, 4),
                _ => return Err(invalid("a field is of no known kind")),
            };
            let field_end = self.position.saturating_add(length);
            field.map(|field| read(self, key >> 3, field)).transpose()?;
            let left = field_end
                .checked_sub(self.position)
                .ok_or_else(|| invalid("a message overruns its length"))?;
            if left > 0 && io::copy(&mut self.input.by_ref().take(left), &mut io::sink())? < left {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.position = field_end;
        }
        Ok(())
    }
}

fn read_names(stream: &mut Stream, length: u64) -> io::Result<Plane> {
    let mut plane = Plane::default();
    // This one holds whole programs, and no events.
    let is_of_use = |plane: &Plane| plane.name != "/host:metadata";
    stream.fields(Some(length), &mut |stream, number, field| {
        match (number, field) {
            (NAME, Field::Bytes(length)) => plane.name = text(stream.bytes(length)?),
            (EVENT_NAMES | STAT_NAMES, Field::Bytes(length)) if is_of_use(&plane) => {
                let Entry { id, metadata } = stream.message(length)?;
                let names = if number == EVENT_NAMES {
                    &mut plane.event_names
                } else {
                    &mut plane.stat_names
                };
                names.insert(id, metadata.map_or(String::new(), |metadata| text(&metadata.name)));
            }
            (PLANE_STATS, Field::Bytes(length)) if is_of_use(&plane) => {
                plane.stats.push(stream.message(length)?)
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(plane)
}

fn read_line(stream: &mut Stream, length: u64, plane: &Plane, trace: &mut Trace) -> io::Result<()> {
    let (mut id, mut name, mut start_ns) = (0, String::new(), 0);
    let device = xla::device_of(&plane.name);
    stream.fields(Some(length), &mut |stream, number, field| {
        match (number, field) {
            (LINE_ID, Field::Number(value)) => id = value as i64,
            (LINE_START_NS, Field::Number(value)) => start_ns = value as i64,
            (NAME, Field::Bytes(length)) => {
                name = text(stream.bytes(length)?);
                if device.is_none() {
                    trace.threads.insert((0, id), trace.names.add(&name));
                }
            }
            (EVENTS, Field::Bytes(length)) => {
                let event: Event = stream.message(length)?;
                let start = start_ns.saturating_add(event.offset_ps / 1000);
                let span = Span::lasting(start, event.duration_ps / 1000).map_err(invalid)?;
                let own_name = plane.event_names.get(&event.name).map_or("", String::as_str);
                let event = xla::Event {
                    name: own_name,
                    span,
                    stat: &|stat| plane.stat(&event.stats, stat),
                };
                match device {
                    Some(device) => event.add_on_device(trace, device, [&plane.name, &name], id),
                    None if plane.name.starts_with("/host:") => event.add_on_host(trace, id),
                    None => trace.leave_out(&format!("events of {}", plane.name), 1),
                }
            }
            _ => {}
        }
        Ok(())
    })
}

pub fn read(path: &Path, inputs: &Inputs) -> Result<Trace> {
    let open = |inputs: &Inputs| {
        inputs.open(path).map(|input| Stream { input, position: 0, buffer: Vec::new() })
    };
    let refusal = |cause: io::Error| match cause.kind() {
        io::ErrorKind::UnexpectedEof => Error::file(
            path,
            "it is cut short, and its names come last. Copy it again from where it was made",
        ),
        io::ErrorKind::InvalidData => Error::file(
            path,
            format!("it is damaged: {cause}. Give the file as the profiler wrote it"),
        ),
        _ => Error::read(path, cause),
    };
    let (mut trace, mut planes) = (Trace::new(&[path]), Vec::new());
    trace.begin_file(path, &TIMELINE);
    trace.process(None);
    let names = open(&Inputs::uncounted())?.fields(None, &mut |stream, number, field| {
        match (number, field) {
            (PLANES, Field::Bytes(length)) => planes.push(read_names(stream, length)?),
            (HOST_NAMES, Field::Bytes(length)) => trace.host = Some(text(stream.bytes(length)?)),
            _ => {}
        }
        Ok(())
    });
    names.map_err(refusal)?;
    for plane in &planes {
        trace.devices.extend(xla::device_of(&plane.name).map(|device| (device, plane.device())));
        let start =
            plane.stat(&plane.stats, "profile_start_time").and_then(|time| time.parse().ok());
        trace.unix_offset_ns = trace.unix_offset_ns.or(start);
    }
    let mut planes = planes.iter();
    let events = open(inputs)?.fields(None, &mut |stream, number, field| {
        let (PLANES, Field::Bytes(length)) = (number, field) else { return Ok(()) };
        let Some(plane) = planes.next() else { return Ok(()) };
        stream.fields(Some(length), &mut |stream, number, field| match (number, field) {
            (LINES, Field::Bytes(length)) => read_line(stream, length, plane, &mut trace),
            _ => Ok(()),
        })
    });
    events.map_err(refusal)?;
    trace.warn_if_no_work();
    Ok(trace)
}
