//! NVTX's injection interface. Each library that uses NVTX has its own copy of the function table,
//! and calls `InitializeInjectionNvtx2` to have it filled.
//!
//! Domain and string handles are text ids, so they mean the same in every library and after `fork`.

mod payloads;
mod schemas;

use std::ffi::{CStr, c_char, c_int, c_void};

use libc::wchar_t;

use super::nccl;
use crate::ranges::Name;
use crate::{guard, link, markers};

const CALLBACKS_TABLE: u32 = 1;
const MODULE_CORE: u32 = 1;
const MODULE_CORE2: u32 = 5;
/// What a push or pop returns when ranges are not being followed.
const NOT_TRACKED: c_int = -2;

type Handle = usize;
type Slot = *mut *const ();

#[repr(C)]
struct Callbacks {
    size: usize,
    module_table: Option<unsafe extern "C" fn(u32, *mut *const Slot, *mut u32) -> c_int>,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    _version: u16,
    size: u16,
    _category_and_color: [u32; 3],
    payload_type: u32,
    /// For the extension's type, `payload` is the address of this many.
    payload_count: u32,
    payload: *const schemas::Payload,
    message_type: i32,
    message: *const c_void,
}

const _: () = assert!(size_of::<Attributes>() == 48);
const EXTENDED_PAYLOAD: u32 = 0xdfbd_0009;

/// A way that NVTX passes text.
trait Message: Copy {
    /// # Safety
    /// `self` must be null or valid, as NVTX requires of its callers.
    unsafe fn with_name<R>(self, domain: u32, action: impl FnOnce(Name) -> R) -> R;
}

impl Message for *const c_char {
    #[inline(always)]
    unsafe fn with_name<R>(self, domain: u32, action: impl FnOnce(Name) -> R) -> R {
        // SAFETY: the caller's promise.
        let text = if self.is_null() { c"" } else { unsafe { CStr::from_ptr(self) } };
        action(Name::text(domain, text.to_bytes()))
    }
}

impl Message for *const wchar_t {
    unsafe fn with_name<R>(self, domain: u32, action: impl FnOnce(Name) -> R) -> R {
        let wide = match self.is_null() {
            true => &[],
            // SAFETY: the caller's promise.
            false => unsafe { std::slice::from_raw_parts(self, libc::wcslen(self)) },
        };
        let text: String = wide
            .iter()
            .map(|&c| char::from_u32(c as u32).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect();
        action(Name::text(domain, text.as_bytes()))
    }
}

impl Message for *const Attributes {
    #[inline(always)]
    unsafe fn with_name<R>(self, domain: u32, action: impl FnOnce(Name) -> R) -> R {
        // SAFETY: the caller's promise; the message is read only if the struct says that it has one.
        unsafe {
            let whole = !self.is_null() && usize::from((*self).size) >= size_of::<Attributes>();
            if whole && (*self).payload_type == EXTENDED_PAYLOAD {
                nccl::note_communicator(|| {
                    schemas::communicator_in(
                        domain,
                        schemas::items((*self).payload, (*self).payload_count as usize),
                    )
                });
            }
            match if whole { (*self).message_type } else { 0 } {
                1 => (*self).message.cast::<c_char>().with_name(domain, action),
                2 => (*self).message.cast::<wchar_t>().with_name(domain, action),
                3 => action(Name::interned(domain, (*self).message.addr() as u32)),
                _ => action(Name::text(domain, &[])),
            }
        }
    }
}

/// Runs `action` on a message's name.
macro_rules! named {
    ($message:expr, $domain:expr, $action:expr) => {
        // SAFETY: NVTX requires its callers to pass valid messages.
        guard::guarded(|| unsafe { $message.with_name($domain as u32, $action) })
    };
}

extern "C" fn domain_mark<M: Message>(domain: Handle, message: M) {
    named!(message, domain, markers::mark);
}

extern "C" fn domain_start<M: Message>(domain: Handle, message: M) -> u64 {
    named!(message, domain, markers::start).unwrap_or(markers::DROPPED_RANGE)
}

extern "C" fn domain_end(_: Handle, id: u64) {
    markers::end(id);
}

#[inline(always)]
extern "C" fn domain_push<M: Message>(domain: Handle, message: M) -> c_int {
    named!(
        message,
        domain,
        #[inline(always)]
        |name| markers::push(&name)
    )
    .flatten()
    .map_or(NOT_TRACKED, |depth| depth as c_int)
}

#[inline(always)]
extern "C" fn domain_pop(domain: Handle) -> c_int {
    markers::pop(domain as u32)
        .map_or(NOT_TRACKED, |depth| depth.map_or(-1, |depth| depth as c_int))
}

extern "C" fn mark<M: Message>(message: M) {
    domain_mark(0, message);
}

extern "C" fn start<M: Message>(message: M) -> u64 {
    domain_start(0, message)
}

extern "C" fn end(id: u64) {
    markers::end(id);
}

extern "C" fn push<M: Message>(message: M) -> c_int {
    domain_push(0, message)
}

extern "C" fn pop() -> c_int {
    domain_pop(0)
}

extern "C" fn create_domain<M: Message>(message: M) -> Handle {
    let intern =
        |name: Name| if name.label.name == 0 { link::intern(name.text) } else { name.label.name };
    named!(message, 0, intern).unwrap_or(0) as Handle
}

extern "C" fn register_string<M: Message>(_: Handle, message: M) -> Handle {
    create_domain(message)
}

extern "C" fn name_thread<M: Message>(tid: u32, message: M) {
    named!(message, 0, |name| markers::name_thread(tid, name));
}

/// # Safety
/// `export_table` must be NVTX's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(
    export_table: unsafe extern "C" fn(u32) -> *const c_void,
) -> c_int {
    type Ex = *const Attributes;
    type Narrow = *const c_char;
    type Wide = *const wchar_t;
    // By `NvtxCallbackIdCore` and `NvtxCallbackIdCore2`. NVTX makes the others do nothing.
    let core = [
        (1, mark::<Ex> as *const ()),
        (2, mark::<Narrow> as _),
        (3, mark::<Wide> as _),
        (4, start::<Ex> as _),
        (5, start::<Narrow> as _),
        (6, start::<Wide> as _),
        (7, end as _),
        (8, push::<Ex> as _),
        (9, push::<Narrow> as _),
        (10, push::<Wide> as _),
        (11, pop as _),
        (14, name_thread::<Narrow> as _),
        (15, name_thread::<Wide> as _),
    ];
    let domains = [
        (1, domain_mark::<Ex> as *const ()),
        (2, domain_start::<Ex> as _),
        (3, domain_end as _),
        (4, domain_push::<Ex> as _),
        (5, domain_pop as _),
        (10, register_string::<Narrow> as _),
        (11, register_string::<Wide> as _),
        (12, create_domain::<Narrow> as _),
        (13, create_domain::<Wide> as _),
    ];
    // Connecting now keeps its cost out of the first range.
    if guard::guarded(link::get).flatten().is_none() {
        return 0;
    }
    // SAFETY: this follows `nvtxTypes.h`, and checks each size that NVTX reports.
    unsafe {
        let callbacks = export_table(CALLBACKS_TABLE).cast::<Callbacks>().as_ref();
        let callbacks = callbacks.filter(|callbacks| callbacks.size >= size_of::<Callbacks>());
        let Some(module_table) = callbacks.and_then(|callbacks| callbacks.module_table) else {
            return 0;
        };
        for (module, functions) in [(MODULE_CORE, &core[..]), (MODULE_CORE2, &domains[..])] {
            let (mut table, mut length) = (std::ptr::null(), 0);
            if module_table(module, &mut table, &mut length) == 0 || table.is_null() {
                continue;
            }
            for &(index, function) in functions.iter().filter(|(index, _)| *index < length as usize)
            {
                if let Some(slot) = table.add(index).read().as_mut() {
                    *slot = function;
                }
            }
        }
    }
    1
}
