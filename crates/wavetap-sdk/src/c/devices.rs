//! Lists devices and counters, and gives readings their C form.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use super::{LIBRARY, is_null, lasting, status};
use crate::{Kind, Reading};

#[repr(C)]
struct DeviceInfo {
    size: usize,
    device: u64,
    name: *const c_char,
    uuid: *const c_char,
    api: *const c_char,
}

#[repr(C)]
struct CounterInfo {
    size: usize,
    name: *const c_char,
    unit: *const c_char,
    description: *const c_char,
    source: *const c_char,
    kind: c_int,
}

#[repr(C)]
pub struct CReading {
    size: usize,
    tag: u64,
    device: u64,
    name: *const c_char,
    start_ns: i64,
    end_ns: i64,
    value: f64,
    reason: *const c_char,
    kind: c_int,
}

fn kind_number(kind: Kind) -> c_int {
    match kind {
        Kind::Delta => 0,
        Kind::Mean => 1,
        Kind::Level => 2,
    }
}

impl From<&Reading> for CReading {
    fn from(reading: &Reading) -> Self {
        Self {
            size: size_of::<Self>(),
            tag: reading.tag,
            device: reading.device as u64,
            name: lasting(&reading.name),
            start_ns: reading.start_ns,
            end_ns: reading.end_ns,
            value: *reading.value.as_ref().unwrap_or(&f64::NAN),
            reason: reading.value.as_ref().err().map_or(ptr::null(), |reason| lasting(reason)),
            kind: kind_number(reading.kind),
        }
    }
}

type Visit<T> = Option<extern "C" fn(&T, *mut c_void)>;

#[unsafe(no_mangle)]
extern "C" fn wavetap_list_devices(visit: Visit<DeviceInfo>, user: *mut c_void) -> c_int {
    status(|| {
        let visit = visit.ok_or_else(|| is_null("visit"))?;
        for info in LIBRARY.devices() {
            let [name, uuid, api] = [Some(info.name), info.uuid, info.api]
                .map(|text| text.as_deref().map_or(ptr::null(), lasting));
            visit(
                &DeviceInfo {
                    size: size_of::<DeviceInfo>(),
                    device: info.device as u64,
                    name,
                    uuid,
                    api,
                },
                user,
            );
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavetap_list_counters(
    device: u64,
    visit: Visit<CounterInfo>,
    user: *mut c_void,
) -> c_int {
    status(|| {
        let visit = visit.ok_or_else(|| is_null("visit"))?;
        for info in LIBRARY.counters(device as usize)? {
            let [name, unit, description, source] =
                [&info.name, &info.unit, &info.description, info.source].map(lasting);
            visit(
                &CounterInfo {
                    size: size_of::<CounterInfo>(),
                    name,
                    unit,
                    description,
                    source,
                    kind: kind_number(info.kind),
                },
                user,
            );
        }
        Ok(())
    })
}
