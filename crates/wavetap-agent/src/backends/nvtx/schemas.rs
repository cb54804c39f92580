//! Finds a range's name in NVTX payloads, by the layouts that the program registered for them.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Handle;
use crate::guard;
use crate::ranges::Name;

const HAS_NAME: u64 = 1 << 1;
const HAS_ID: u64 = 1 << 8;
const FIRST_TOOL_ID: u64 = 1 << 32;
const STRUCT_KINDS: [u64; 2] = [1, 2];

const POINTER: u64 = 1 << 1;
const FIXED_SIZE: u64 = 1 << 4;
const ZERO_TERMINATED: u64 = 2 << 4;
/// The flags that say where an entry's value is.
const PLACEMENT: u64 = 0xff;
const MESSAGE: u64 = 1 << 10;

const COMMUNICATOR: &CStr = c"NCCL communicator ID";

const STRING: u64 = 75;
const UTF8_STRING: u64 = 76;
const REGISTERED_STRING: u64 = 80;

/// `nvtxPayloadData_t`.
#[repr(C)]
pub struct Payload {
    schema: u64,
    /// `usize::MAX` if the program leaves it to the tool.
    size: usize,
    bytes: *const u8,
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    flags: u64,
    kind: u64,
    name: *const c_char,
    _description: *const c_char,
    length: u64,
    /// 0 also where it is to be worked out from the entries before.
    offset: u64,
    _semantics_and_reserved: [*const c_void; 2],
}

/// The start of `nvtxPayloadSchemaAttr_t`.
#[repr(C)]
pub struct Attributes {
    fields: u64,
    name: *const c_char,
    kind: u64,
    _flags: u64,
    entries: *const Entry,
    entry_count: usize,
    _size_and_alignment: [usize; 2],
    id: u64,
}

#[derive(Clone, Copy)]
enum Storage {
    Handle,
    Pointer,
    /// Of at most this many bytes.
    Embedded(usize),
}

struct Schema {
    domain: u32,
    id: u64,
    name: Box<[u8]>,
    /// With its offset.
    message: Option<(usize, Storage)>,
    /// Its first entry is the id of one of NCCL's communicators.
    names_communicator: bool,
    earlier: *const Schema,
}

/// A list that only grows, so that there is no lock for a `fork` to copy while it is held.
static LATEST: AtomicPtr<Schema> = AtomicPtr::new(std::ptr::null_mut());

/// # Safety
/// `first` must be null, or the first of `count` items.
pub unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

fn message_of((index, entry): (usize, &Entry)) -> Option<(usize, Storage)> {
    let storage = match (entry.kind, entry.flags & PLACEMENT, entry.length as usize) {
        (REGISTERED_STRING, 0, _) => Storage::Handle,
        (STRING | UTF8_STRING, 0 | FIXED_SIZE, length @ 1..) => Storage::Embedded(length),
        (STRING | UTF8_STRING, ZERO_TERMINATED, 0) => Storage::Embedded(usize::MAX),
        (STRING | UTF8_STRING, flags, 0) if flags & !ZERO_TERMINATED == POINTER => Storage::Pointer,
        _ => return None,
    };
    let is_placed = index == 0 || entry.offset > 0;
    (entry.flags & MESSAGE != 0 && is_placed).then_some((entry.offset as usize, storage))
}

/// `nvtxPayloadSchemaRegister`.
///
/// # Safety
/// The attributes must be as NVTX requires of its callers.
pub unsafe extern "C" fn register(domain: Handle, attributes: Option<&Attributes>) -> u64 {
    let Some(given) = attributes else { return 0 };
    // SAFETY: the caller's promise; the name is read only if the struct says that it has one.
    let (name, entries) = unsafe {
        let has_name = given.fields & HAS_NAME != 0 && !given.name.is_null();
        let name = if has_name { CStr::from_ptr(given.name) } else { c"" };
        (name.to_bytes(), items(given.entries, given.entry_count))
    };
    let add = || {
        let entries = if STRUCT_KINDS.contains(&given.kind) { entries } else { &[] };
        let schema = Box::leak(Box::new(Schema {
            domain: domain as u32,
            id: given.id,
            name: name.into(),
            message: entries.iter().enumerate().rev().find_map(message_of),
            names_communicator: entries.first().is_some_and(|first| {
                // SAFETY: the caller's promise.
                !first.name.is_null() && unsafe { CStr::from_ptr(first.name) } == COMMUNICATOR
            }),
            earlier: std::ptr::null(),
        }));
        if given.fields & HAS_ID == 0 || given.id == 0 {
            schema.id = FIRST_TOOL_ID + std::ptr::from_ref(schema).addr() as u64;
        }
        let id = schema.id;
        let _ = LATEST.fetch_update(Release, Acquire, |latest| {
            schema.earlier = latest;
            Some(&raw mut *schema)
        });
        id
    };
    guard::guarded(add).unwrap_or(0)
}

fn find(domain: u32, id: u64) -> Option<&'static Schema> {
    // SAFETY: a schema in the list is never changed or freed.
    let at = |schema: *const Schema| unsafe { schema.as_ref() };
    std::iter::successors(at(LATEST.load(Acquire)), |schema| at(schema.earlier))
        .find(|schema| (schema.domain, schema.id) == (domain, id))
}

/// # Safety
/// The payload must be laid out as its schema says.
unsafe fn message_in<'a>(payload: &Payload, schema: &Schema) -> Option<Name<'a>> {
    let (offset, storage) = schema.message.filter(|_| !payload.bytes.is_null())?;
    let room = payload.size.checked_sub(offset)?;
    // SAFETY: the caller's promise, and nothing past the payload's size is read.
    unsafe {
        let place = payload.bytes.add(offset);
        let word =
            || (room >= size_of::<usize>()).then(|| place.cast::<*const u8>().read_unaligned());
        let (first, most) = match storage {
            Storage::Handle => return Some(Name::interned(schema.domain, word()?.addr() as u32)),
            Storage::Pointer => (word().filter(|first| !first.is_null())?, usize::MAX),
            Storage::Embedded(most) => (place, most.min(room)),
        };
        let length = (0..most).take_while(|&at| first.add(at).read() != 0).count();
        Some(Name::text(schema.domain, items(first, length)))
    }
}

/// The last message, or else the name of a schema.
///
/// # Safety
/// Each payload must be laid out as its schema says.
pub unsafe fn name_in(domain: u32, payloads: &[Payload]) -> Name<'_> {
    let known = || payloads.iter().filter_map(|one| Some((one, find(domain, one.schema)?)));
    // SAFETY: the caller's promise.
    let message =
        known().rev().find_map(|(payload, schema)| unsafe { message_in(payload, schema) });
    message.unwrap_or_else(|| {
        let name = known().map(|(_, schema)| &*schema.name).find(|name| !name.is_empty());
        Name::text(domain, name.unwrap_or_default())
    })
}

/// # Safety
/// As for `name_in`.
pub unsafe fn communicator_in(domain: u32, payloads: &[Payload]) -> Option<u64> {
    let has_one = |payload: &&Payload| {
        payload.size >= size_of::<u64>()
            && find(domain, payload.schema).is_some_and(|schema| schema.names_communicator)
    };
    let payload = payloads.iter().find(has_one).filter(|payload| !payload.bytes.is_null())?;
    // SAFETY: the caller's promise.
    Some(unsafe { payload.bytes.cast::<u64>().read_unaligned() })
}
