//! What the program's handles stand for. Each thread remembers its own, so that a launch takes no lock.

use std::cell::RefCell;
use std::ffi::CStr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use wavetap_vendor::cuda_direct::{
    LEGACY_STREAM, NON_BLOCKING, PER_THREAD_STREAM, Shape, function_attribute,
};
use wavetap_wire::light::size_class;
use wavetap_wire::record::{Kernel, QueueKind, Work};

use super::contexts::{Context, Entered};
use super::{Engine, ask, call};
use crate::lottery::Group;
use crate::payload::Payload;
use crate::{link, waits};

const MOST_REMEMBERED: usize = 1 << 14;
/// A kernel that needs more stack than this may make the driver wait for the device, to make room.
const USUAL_STACK_BYTES: i32 = 1024;

/// Counts the times that a handle may have come to mean something else.
static GENERATION: AtomicU32 = AtomicU32::new(0);

pub fn forget_handles() {
    GENERATION.fetch_add(1, Relaxed);
}

#[inline(always)]
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

#[derive(Clone, Copy)]
pub struct Stream {
    pub handle: usize,
    /// As records give it.
    pub queue: u64,
    pub context: &'static Context,
}

#[derive(Clone, Copy)]
pub struct Function {
    name: u32,
    shared_bytes: u32,
    registers: u16,
    /// Its first launch may wait for the device.
    pub has_large_stack: bool,
}

#[derive(Default)]
pub struct Known {
    generation: u32,
    /// With the current context, if the handle is that of a default stream.
    last_stream: Option<(usize, Stream)>,
    streams: HashMap<(usize, usize), Stream>,
    /// By handle, device and class of size.
    kernels: HashMap<(usize, u16, u8), (Function, &'static Group)>,
    /// By device, kind and class of size.
    transfers: HashMap<(u16, u32, u8), &'static Group>,
}

/// A launch from one of the thread's destructors, or from a signal handler, remembers nothing.
#[inline(always)]
pub fn with<R>(mut action: impl FnMut(&mut Known) -> R) -> R {
    thread_local!(static KNOWN: RefCell<Known> = RefCell::default());
    let result = KNOWN.try_with(|known| {
        let mut known = known.try_borrow_mut().ok()?;
        let generation = generation();
        if known.generation != generation {
            *known = Known { generation, ..Known::default() };
        }
        Some(action(&mut known))
    });
    result.ok().flatten().unwrap_or_else(|| action(&mut Known::default()))
}

impl Stream {
    #[inline(always)]
    pub fn work(&self) -> Work {
        Work { queue: self.queue, device: self.context.device, ..Work::default() }
    }

    #[cold]
    unsafe fn look_up(engine: &Engine, handle: usize) -> Option<Self> {
        let (mut context, mut id, mut flags) = (0, 0, 0);
        // SAFETY: the caller's promise.
        unsafe {
            (call!(cuStreamGetCtx(handle, &mut context)) && call!(cuStreamGetId(handle, &mut id)))
                .then_some(())?;
            let (queue, context) = (engine.ids.queue(id), Context::of(engine, context)?);
            if handle == LEGACY_STREAM {
                waits::describe((queue, context.device), QueueKind::Default);
            } else if call!(cuStreamGetFlags(handle, &mut flags)) && flags & NON_BLOCKING == 0 {
                waits::describe((queue, context.device), QueueKind::Blocking);
            }
            Some(Self { handle, queue, context })
        }
    }
}

impl Function {
    /// This loads its code, as its launch would, so that no launch does that behind a gate.
    ///
    /// # Safety
    /// The context must be live, and `handle` what a launch was given: a function, or a library's kernel.
    #[cold]
    pub unsafe fn look_up(context: &Context, handle: usize) -> Self {
        // SAFETY: the caller's promise. Each of the two calls for a name refuses a handle of the other kind.
        unsafe {
            let _entered = Entered::new(context.handle);
            let mut name = std::ptr::null();
            let function = if call!(cuFuncGetName(&mut name, handle)) {
                Some(handle)
            } else if call!(cuKernelGetName(&mut name, handle)) {
                ask!(cuKernelGetFunction(_, handle))
            } else {
                None
            };
            function.inspect(|&function| _ = call!(cuFuncLoad(function)));
            let attribute = |attribute| {
                function
                    .and_then(|function| ask!(cuFuncGetAttribute(_, attribute, function)))
                    .unwrap_or(0)
            };
            let name = if name.is_null() { c"(unnamed kernel)" } else { CStr::from_ptr(name) };
            Self {
                name: link::intern(name.to_bytes()),
                shared_bytes: attribute(function_attribute::SHARED_BYTES) as u32,
                registers: attribute(function_attribute::REGISTERS) as u16,
                has_large_stack: attribute(function_attribute::LOCAL_BYTES) > USUAL_STACK_BYTES,
            }
        }
    }

    #[inline(always)]
    pub fn launch(&self, Shape { grid, block, shared_bytes }: Shape, work: Work) -> Kernel {
        Kernel {
            work,
            global: std::array::from_fn(|axis| u64::from(grid[axis]) * u64::from(block[axis])),
            block,
            name: self.name,
            registers: self.registers.into(),
            shared_bytes: u64::from(self.shared_bytes) + u64::from(shared_bytes),
            dynamic_shared_bytes: shared_bytes.into(),
            ..Kernel::default()
        }
    }
}

impl Known {
    /// `None` if the driver does not know it, so that the program's call will fail.
    ///
    /// # Safety
    /// `handle` must be a stream that the program gave, and one that is not being captured.
    #[inline(always)]
    pub unsafe fn stream(&mut self, engine: &Engine, handle: usize) -> Option<Stream> {
        // SAFETY: the caller's promise.
        unsafe {
            let current = if handle <= PER_THREAD_STREAM { ask!(cuCtxGetCurrent(_))? } else { 0 };
            let is_last = |(context, stream): &(usize, Stream)| {
                *context == current && stream.handle == handle
            };
            if let Some((_, stream)) = self.last_stream.filter(is_last) {
                return Some(stream);
            }
            let remembered = self.streams.get(&(handle, current)).copied();
            let stream = remembered.or_else(|| {
                let stream = Stream::look_up(engine, handle)?;
                Some(*self.streams.entry((handle, current)).or_insert(stream))
            })?;
            self.last_stream = Some((current, stream));
            Some(stream)
        }
    }

    /// Also says whether this is the first launch of its kind.
    ///
    /// # Safety
    /// As for `Function::look_up`.
    #[inline(always)]
    pub unsafe fn kernel(
        &mut self,
        engine: &Engine,
        context: &Context,
        handle: usize,
        shape: Shape,
    ) -> (Function, &'static Group, bool) {
        let threads =
            shape.grid.into_iter().chain(shape.block).map(u64::from).fold(1, u64::saturating_mul);
        let key = (handle, context.device, size_class(threads));
        if let Some(&(function, group)) = self.kernels.get(&key) {
            return (function, group, false);
        }
        if self.kernels.len() >= MOST_REMEMBERED {
            self.kernels.clear();
        }
        // SAFETY: the caller's promise.
        let function = unsafe { Function::look_up(context, handle) };
        let launch = function.launch(shape, Work { device: context.device, ..Work::default() });
        let group = Group::of(engine.light, &Payload::Kernel(launch));
        self.kernels.insert(key, (function, group));
        (function, group, true)
    }

    pub fn group_of_transfer(
        &mut self,
        engine: &Engine,
        payload: &Payload,
        kind: u32,
    ) -> &'static Group {
        let key = (payload.work().device, kind, size_class(payload.size()));
        self.transfers.entry(key).or_insert_with(|| Group::of(engine.light, payload))
    }

    /// The thread's own default streams.
    pub fn per_thread_streams(&self) -> Vec<Stream> {
        self.streams.values().filter(|stream| stream.handle == PER_THREAD_STREAM).copied().collect()
    }
}
