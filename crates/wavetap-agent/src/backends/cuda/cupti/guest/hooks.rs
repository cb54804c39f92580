//! Takes the program's calls to CUPTI, from the moment that a copy of it loads.
//!
//! The driver serves only one copy, and a process may have several: PyTorch and Triton each bring
//! their own. So the functions of every later copy are made to stand for those of the first.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use wavetap_vendor::cupti::{Api, CuptiError, LIBRARY, THREAD_ID_SYSTEM, attribute};
use wavetap_vendor::{LoadedObject, find_object, rebind};
use wavetap_wire::COLLECTOR_VARIABLE;

use super::delivery::{Callbacks, GuestClock};
use super::{GUEST, Guest, attachment, guest, has_taken_over, subscription};
use crate::backend::Watcher;
use crate::backends::cuda::light;
use crate::guard;
use crate::wrapping::invoke;

pub const WATCHER: Watcher = Watcher { hook: hook_library, check: keep_first_copy };

const SUCCESS: u32 = 0;
const INVALID_PARAMETER: u32 = 1;
const FORCED: usize = 1;

/// Its path, until `keep_first_copy` has seen to it.
static FIRST_COPY: Mutex<Option<CString>> = Mutex::new(None);
/// The guest's subscription: its handle, and the callback and data that it was made with.
static SUBSCRIPTION: Mutex<Option<[usize; 3]>> = Mutex::new(None);

/// The handle that the guest holds, and the one that replaced it when the agent gave way.
static RENEWAL: OnceLock<[usize; 2]> = OnceLock::new();

/// A call's arguments, with the handle that CUPTI now knows the guest by.
fn renewed(function: &str, mut arguments: [usize; 4]) -> [usize; 4] {
    let place = match function {
        "cuptiEnableCallback"
        | "cuptiEnableDomain"
        | "cuptiEnableAllCallbacks"
        | "cuptiGetCallbackState" => 1,
        _ if function.ends_with("_v2") || function == "cuptiUnsubscribe" => 0,
        _ => return arguments,
    };
    if let Some(&[_, new]) = RENEWAL.get().filter(|[old, _]| *old == arguments[place]) {
        arguments[place] = new;
    }
    arguments
}

fn hook_library(library: &LoadedObject) {
    if !library.is_named(LIBRARY) || std::env::var_os(COLLECTOR_VARIABLE).is_none() {
        return;
    }
    find_object(|first| {
        // SAFETY: libraries are being initialised, and each replacement has its function's name.
        first.is_named(LIBRARY).then(|| unsafe {
            rebind(&first, LIBRARY, replacement);
            if first.base != library.base {
                rebind(library, LIBRARY, |name, _| {
                    first.function(name).filter(|_| name.starts_with("cupti"))
                });
                *guard::lock(&FIRST_COPY) = CString::new(first.path.as_os_str().as_bytes()).ok();
            }
        })
    });
}

/// Once another copy stands for it, it must never be unloaded.
fn keep_first_copy() {
    let path = FIRST_COPY.try_lock().ok().and_then(|mut path| path.take());
    if let Some(path) = path {
        // SAFETY: the path is a C string, and this loads nothing.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    }
}

/// Each body gives the call's status, or `None` to leave the call to CUPTI's own function.
macro_rules! hooks {
    ($($($name:ident)|+ => |$arguments:pat_param $(, $original:ident)?| $body:expr,)*) => {
        fn replacement(name: &str, original: usize) -> Option<usize> {
            $({
                #[allow(unused_unsafe)]
                unsafe fn serve($arguments: [usize; 4], _original: usize) -> Option<u32> {
                    $(let $original = _original;)?
                    // SAFETY: the arguments are those that the program gave to this function of CUPTI's.
                    unsafe { $body }
                }
                $(if name == stringify!($name) {
                    static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
                    unsafe extern "C" fn hook(a: usize, b: usize, c: usize, d: usize) -> u32 {
                        let (arguments, original) = ([a, b, c, d], ORIGINAL.load(Relaxed));
                        // SAFETY: as above. No function here takes more than four arguments.
                        unsafe {
                            let served = guard::guarded(|| serve(arguments, original)).flatten();
                            served.unwrap_or_else(|| relay(original, renewed(stringify!($name), arguments)))
                        }
                    }
                    ORIGINAL.store(original, Relaxed);
                    return Some(hook as *const () as usize);
                })+
            })*
            None
        }
    };
}

// Functions that end in `_v2` take a subscriber first, and cannot be mixed with the agent's use of CUPTI.
hooks! {
    cuptiActivityRegisterCallbacks => |[request, complete, ..]| guest()?.register(request, complete, false),
    cuptiActivityRegisterCallbacks_v2 => |[_, request, complete, _]| guest()?.register(request, complete, true),
    cuptiActivityEnable => |[kind, ..]| status(switching(kind, true)?.enable(kind as u32)),
    cuptiActivityEnable_v2 | cuptiActivityEnableContext => |[_, kind, ..]| status(switching(kind, true)?.enable(kind as u32)),
    cuptiActivityEnableAndDump => |[kind, ..]| switching(kind, true)?.enable_with_existing(kind as u32),
    cuptiActivityEnableAndDump_v2 => |[_, kind, ..]| switching(kind, true)?.enable_with_existing(kind as u32),
    cuptiActivityDisable => |[kind, ..]| status(switching(kind, false)?.disable(kind as u32)),
    cuptiActivityDisable_v2 | cuptiActivityDisableContext => |[_, kind, ..]| status(switching(kind, false)?.disable(kind as u32)),
    cuptiActivityEnableDriverApi => |[id, on, ..]| switch_function(Api::Driver, id, on),
    cuptiActivityEnableDriverApi_v2 => |[_, id, on, _]| switch_function(Api::Driver, id, on),
    cuptiActivityEnableRuntimeApi => |[id, on, ..]| switch_function(Api::Runtime, id, on),
    cuptiActivityEnableRuntimeApi_v2 => |[_, id, on, _]| switch_function(Api::Runtime, id, on),
    cuptiActivityFlushAll => |[flags, ..]| status(started()?.flush(flags & FORCED != 0)),
    cuptiActivityFlush => |[_, _, flags, _]| status(started()?.flush(flags & FORCED != 0)),

    cuptiActivityRegisterTimestampCallback => |[clock, ..]| guest()?.set_attribute([attribute::CLOCK as usize, 0, &raw const clock as usize]),
    cuptiSetThreadIdType => |[choice, ..]| guest()?.set_attribute([attribute::THREAD_ID_TYPE as usize, 0, &raw const choice as usize]),
    cuptiActivitySetAttribute => |[name, size, value, _]| guest()?.set_attribute([name, size, value]),
    cuptiActivitySetAttribute_v2 => |[_, name, size, value]| guest()?.set_attribute([name, size, value]),
    cuptiGetTimestamp => |[answer, ..]| store(answer, guest_if_attached()?.delivery.now()),
    cuptiGetTimestamp_v2 => |[_, answer, ..]| store(answer, guest()?.delivery.now()),
    cuptiGetThreadIdType => |[answer, ..]| store(answer, u32::from(guest_if_attached()?.delivery.has_system_thread_ids())),
    cuptiActivityGetNumDroppedRecords => |[context, stream, answer, _]| started()?.take_dropped(context, stream, answer),
    cuptiActivityGetNumDroppedRecords_v2 => |[_, context, stream, answer]| started()?.take_dropped(context, stream, answer),
    cuptiActivityGetNextRecord_v2 => |[_, a, b, c]| Some((started()?.relayed.cuptiActivityGetNextRecord)(a, b, c)),
    cuptiActivityGetAttribute_v2 => |[_, a, b, c]| Some(guest()?.relayed.cuptiActivityGetAttribute?(a, b, c)),
    cuptiActivityPushExternalCorrelationId_v2 => |[_, a, b, c]| Some(guest()?.relayed.cuptiActivityPushExternalCorrelationId?(a, b, c)),
    cuptiActivityPopExternalCorrelationId_v2 => |[_, a, b, c]| Some(guest()?.relayed.cuptiActivityPopExternalCorrelationId?(a, b, c)),

    // Older PyTorch subscribes as it is imported, which must not start the agent.
    cuptiSubscribe => |arguments, original| Some(subscribe(original, arguments)),
    cuptiSubscribe_v2 => |arguments| Some(subscribe(guest()?.relayed.cuptiSubscribe? as usize, arguments)),
    cuptiUnsubscribe => |arguments, original| Some(unsubscribe(original, renewed("cuptiUnsubscribe", arguments)[0])),
    cuptiEnableCallback | cuptiEnableDomain | cuptiEnableAllCallbacks | cuptiGetCallbackState => |_| None,
    cuptiFinalize => |_| finalize(),
}

/// # Safety
/// The arguments must be valid for that function of CUPTI's.
unsafe fn relay(function: usize, arguments: [usize; 4]) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { invoke(function, arguments) }.map_or(INVALID_PARAMETER, |status| status as u32)
}

fn status(result: Result<(), CuptiError>) -> Option<u32> {
    Some(result.map_or_else(|error| error.status(), |()| SUCCESS))
}

/// For calls that switch a kind of activity, which the light engine must keep out of the way of.
fn switching(kind: usize, is_on: bool) -> Option<&'static Guest> {
    light::note_profiled(Some(kind as u32), is_on);
    guest()
}

/// For calls that mean nothing unless a guest has begun.
fn started() -> Option<&'static Guest> {
    GUEST.get().filter(|_| !has_taken_over())
}

/// For calls that CUPTI answers as a guest expects until the agent has set it up.
fn guest_if_attached() -> Option<&'static Guest> {
    super::super::CUDA.get().and_then(|_| guest())
}

/// # Safety
/// `place` must be null or valid.
unsafe fn store<T>(place: usize, value: T) -> Option<u32> {
    // SAFETY: the caller's promise.
    *unsafe { (place as *mut T).as_mut() }? = value;
    Some(SUCCESS)
}

fn switch_function(api: Api, id: usize, on: usize) -> Option<u32> {
    status(guest()?.trace_function(api, id as u32, on as u8 != 0))
}

/// # Safety
/// The arguments must be those of `cuptiSubscribe`.
unsafe fn subscribe(function: usize, arguments @ [handle, callback, data, _]: [usize; 4]) -> u32 {
    attachment::give_up_callbacks();
    // SAFETY: the caller's promise.
    unsafe {
        let status = relay(function, arguments);
        if status == SUCCESS {
            *guard::lock(&SUBSCRIPTION) = Some([*(handle as *const usize), callback, data]);
        }
        status
    }
}

/// # Safety
/// `function` must be `cuptiUnsubscribe`.
unsafe fn unsubscribe(function: usize, handle: usize) -> u32 {
    // SAFETY: the caller's promise, and CUPTI checks the handle.
    let status = unsafe { relay(function, [handle, 0, 0, 0]) };
    if status == SUCCESS && guard::lock(&SUBSCRIPTION).take().is_some() {
        started().inspect(|guest| subscription::watch_modules(&guest.cuda.cupti));
    }
    status
}

fn finalize() -> Option<u32> {
    light::note_profiled(None, false);
    let guest = guest_if_attached()?;
    let subscription = *guard::lock(&SUBSCRIPTION);
    if let Some(([handle, ..], function)) = subscription.zip(guest.relayed.cuptiUnsubscribe) {
        // SAFETY: this is that function.
        unsafe { unsubscribe(function as usize, handle) };
    }
    status(guest.finalize())
}

impl Guest {
    fn register(&self, request: usize, complete: usize, is_second_version: bool) -> Option<u32> {
        if request == 0 || complete == 0 {
            return Some(INVALID_PARAMETER);
        }
        self.delivery.set_callbacks(Callbacks { request, complete, is_second_version });
        if !guard::lock(&self.requests).open_kinds().is_empty() {
            self.delivery.hold_buffer();
        }
        Some(SUCCESS)
    }

    fn enable_with_existing(&self, kind: u32) -> Option<u32> {
        status(self.enable(kind).and_then(|()| self.cuda.cupti.enable_with_existing(kind)))
    }

    /// CUPTI gives each count only once, and what it dropped is missing from the recording too.
    ///
    /// # Safety
    /// The arguments must be those of `cuptiActivityGetNumDroppedRecords`.
    unsafe fn take_dropped(&self, context: usize, stream: usize, answer: usize) -> Option<u32> {
        // SAFETY: the caller's promise.
        unsafe {
            let status = (self.relayed.cuptiActivityGetNumDroppedRecords)(context, stream, answer);
            if status == SUCCESS {
                super::super::report_dropped(*(answer as *const usize));
            }
            Some(status)
        }
    }

    /// # Safety
    /// The arguments must be those of `cuptiActivitySetAttribute`.
    unsafe fn set_attribute(&self, [name, size, value]: [usize; 3]) -> Option<u32> {
        // SAFETY: the caller's promise. The attribute says what its value is.
        unsafe {
            match name as u32 {
                _ if value == 0 => return Some(INVALID_PARAMETER),
                attribute::CLOCK => self.delivery.set_clock(*(value as *const Option<GuestClock>)),
                attribute::THREAD_ID_TYPE => {
                    self.delivery.set_system_thread_ids(*(value as *const u32) == THREAD_ID_SYSTEM)
                }
                // These are about the buffers that CUPTI writes to, which are the agent's.
                attribute::ZEROED_BUFFERS | attribute::BUFFER_PER_THREAD => {}
                attribute::CHOSEN_FIELDS if *(value as *const u8) != 0 => {
                    self.give_way();
                    self.subscribe_again();
                    return None;
                }
                attribute::CHOSEN_FIELDS => {}
                _ => return Some((self.relayed.cuptiActivitySetAttribute)(name, size, value)),
            }
        }
        Some(SUCCESS)
    }

    /// Giving way ends every subscription.
    fn subscribe_again(&self) {
        let subscription = *guard::lock(&SUBSCRIPTION);
        if let Some(([mut handle, callback, data], subscribe)) =
            subscription.zip(self.relayed.cuptiSubscribe_v2)
        {
            let old = handle;
            // SAFETY: the callback and its data are those that the guest subscribed with.
            unsafe { subscribe(&raw mut handle as usize, callback, data, 0) };
            _ = RENEWAL.set([old, handle]);
        }
    }
}
