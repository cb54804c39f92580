//! Chrome traces, as PyTorch's profiler Kineto has written them since 2021.

mod collectives;
mod devices;
mod dialects;
mod events;
mod memory;
mod operators;
mod splitting;

use self::events::Events;
use self::splitting::read_events;
use crate::json::JsonFile;
use crate::trace::{TIMELINE, Trace};
use crate::{Error, Result};

pub fn read(mut file: JsonFile) -> Result<Trace> {
    let mut events = Events::new(Trace::new(&[file.path()]));
    events.trace.begin_file(file.path(), &TIMELINE);
    let (mut rank, mut has_list) = (None, false);
    let reading = match file.peek() {
        Ok(b'[') => read_events(&mut file, &mut events),
        _ => file.members(|file, key| {
            let trace = &mut events.trace;
            match key {
                "traceevents" => {
                    has_list = true;
                    read_events(file, &mut events)
                }
                "deviceproperties" | "computeproperties" => file
                    .items(|file| file.value(|device| trace.devices.extend(devices::read(device)))),
                "basetimenanoseconds" => {
                    file.value(|time| trace.unix_offset_ns = time.integer().unwrap_or(None))
                }
                "distributedinfo" => file.members(|file, key| match key {
                    "rank" => file.value(|value| rank = value.lenient_integer()),
                    "world_size" => file.value(|value| trace.world_size = value.lenient_integer()),
                    _ => file.skip().map(drop),
                }),
                "host_name" => file.value(|host| trace.host = host.string()),
                _ => file.skip().map(drop),
            }
        }),
    };
    let is_whole = file.finish(reading, &mut events.trace.warnings)?;
    if !(events.has_any || has_list && is_whole) {
        let problem = match is_whole {
            true => {
                "it is JSON, but has no `traceEvents` and is not rocprofv3's. `wavetap import --help` lists the formats"
            }
            false => "it is cut short before its first event. Copy it again from where it was made",
        };
        return Err(Error::file(file.path(), problem));
    }
    let mut trace = events.finish()?;
    devices::unify_numbers(&mut trace);
    trace.processes.iter_mut().for_each(|process| process.rank = rank);
    // Before it had a base time, Kineto counted from 1970.
    trace.unix_offset_ns.get_or_insert(0);
    Ok(trace)
}
