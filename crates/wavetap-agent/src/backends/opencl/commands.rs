//! The functions that enqueue device work, and how to read that work from their arguments.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use wavetap_wire::light::Light;
use wavetap_wire::record::TransferKind::{self, *};
use wavetap_wire::record::{Kernel, Transfer, UNKNOWN, Work, WorkClock};

use self::Size::{Bytes, Pixels, Region, Unknown};
use super::Layer;
use super::pending::Pending;
use super::queues::Queue;
use super::runtime::{Handle, Question, SUCCESS, entry};
use crate::lottery::Group;
use crate::payload::Payload;
use crate::{ending, guard, link, thread, wrapping};

const KERNEL_NAME: Question = Question(entry("clGetKernelInfo"), 0x1190);
const IMAGE_ELEMENT_SIZE: Question = Question(entry("clGetImageInfo"), 0x1111);
const KERNEL_LOCAL_MEMORY: usize = 0x11b2;

/// Numbers here are positions in the argument list.
#[derive(Clone, Copy)]
enum Size {
    Bytes(usize),
    Region(usize),
    Pixels { image: usize, region: usize },
    Unknown,
}

#[derive(Clone, Copy)]
enum Shape {
    NdRange,
    Task,
    Native,
    Moves(TransferKind, Size),
}

#[derive(Clone, Copy)]
pub struct Command {
    shape: Shape,
    /// The argument that says whether the call waits for the work.
    blocking: Option<usize>,
}

const fn launches(shape: Shape) -> Command {
    Command { shape, blocking: None }
}

const fn moves(kind: TransferKind, size: Size, blocking: Option<usize>) -> Command {
    Command { shape: Shape::Moves(kind, size), blocking }
}

const COMMANDS: &[(&str, Command)] = &[
    ("clEnqueueNDRangeKernel", launches(Shape::NdRange)),
    ("clEnqueueTask", launches(Shape::Task)),
    ("clEnqueueNativeKernel", launches(Shape::Native)),
    ("clEnqueueReadBuffer", moves(DeviceToHost, Bytes(4), Some(2))),
    ("clEnqueueWriteBuffer", moves(HostToDevice, Bytes(4), Some(2))),
    ("clEnqueueCopyBuffer", moves(DeviceToDevice, Bytes(5), None)),
    ("clEnqueueFillBuffer", moves(Fill, Bytes(5), None)),
    ("clEnqueueMapBuffer", moves(Map, Bytes(5), Some(2))),
    ("clEnqueueReadBufferRect", moves(DeviceToHost, Region(5), Some(2))),
    ("clEnqueueWriteBufferRect", moves(HostToDevice, Region(5), Some(2))),
    ("clEnqueueCopyBufferRect", moves(DeviceToDevice, Region(5), None)),
    ("clEnqueueReadImage", moves(DeviceToHost, Pixels { image: 1, region: 4 }, Some(2))),
    ("clEnqueueWriteImage", moves(HostToDevice, Pixels { image: 1, region: 4 }, Some(2))),
    ("clEnqueueCopyImage", moves(DeviceToDevice, Pixels { image: 1, region: 5 }, None)),
    ("clEnqueueCopyImageToBuffer", moves(DeviceToDevice, Pixels { image: 1, region: 4 }, None)),
    ("clEnqueueCopyBufferToImage", moves(DeviceToDevice, Pixels { image: 2, region: 5 }, None)),
    ("clEnqueueFillImage", moves(Fill, Pixels { image: 1, region: 4 }, None)),
    ("clEnqueueMapImage", moves(Map, Pixels { image: 1, region: 5 }, Some(2))),
    ("clEnqueueUnmapMemObject", moves(Unmap, Unknown, None)),
    ("clEnqueueMigrateMemObjects", moves(Migrate, Unknown, None)),
    ("clEnqueueSVMMemcpy", moves(Copy, Bytes(4), Some(1))),
    ("clEnqueueSVMMemFill", moves(Fill, Bytes(4), None)),
    ("clEnqueueSVMMap", moves(Map, Bytes(4), Some(1))),
    ("clEnqueueSVMUnmap", moves(Unmap, Unknown, None)),
    ("clEnqueueSVMMigrateMem", moves(Migrate, Unknown, None)),
];

pub const fn find(name: &str) -> Option<Command> {
    let Some(index) = wrapping::position(COMMANDS, name) else { return None };
    Some(COMMANDS[index].1)
}

/// A call that enqueued work.
pub struct Issue {
    pub event: Handle,
    /// The program asked for the event too.
    pub shared: bool,
    pub start: u64,
    pub end: u64,
}

/// What `--light` has decided for a command.
#[derive(Clone, Copy)]
pub enum Draw {
    /// With how many it stands for.
    Timed(f32, Option<&'static Group>),
    Untimed,
}

impl Command {
    /// Reads nothing through an argument that the runtime would have refused.
    ///
    /// # Safety
    /// `arguments` must be those of a call of this command.
    pub unsafe fn draw(self, layer: &Layer, light: &Light, arguments: &[usize]) -> Draw {
        let Some(queue) = layer.queues.get_active(arguments[0]) else {
            return Draw::Timed(1.0, None);
        };
        let work = Work { device: queue.device_id, ..Work::default() };
        // SAFETY: the caller's promise.
        let payload = unsafe {
            match self.shape {
                Shape::Moves(kind, Bytes(position)) => {
                    Payload::Transfer(Transfer::new(work, kind, arguments[position] as u64))
                }
                Shape::Moves(kind, _) => Payload::Transfer(Transfer::new(work, kind, UNKNOWN)),
                Shape::NdRange if arguments[1] != 0 => Payload::Kernel(Kernel {
                    global: sizes(arguments, 4),
                    ..Kernel::named(layer.kernel_names.id(layer, arguments[1]), work)
                }),
                Shape::NdRange | Shape::Task | Shape::Native => return Draw::Timed(1.0, None),
            }
        };
        let group = Group::of(light, &payload);
        group.draw(light).map_or(Draw::Untimed, |weight| Draw::Timed(weight, Some(group)))
    }

    /// # Safety
    /// `arguments` must be those of a call of this command.
    pub unsafe fn kernel_name(self, layer: &Layer, arguments: &[usize]) -> Option<Vec<u8>> {
        // SAFETY: the caller's promise.
        matches!(self.shape, Shape::NdRange | Shape::Task)
            .then(|| unsafe { layer.runtime.ask_text(arguments[1], KERNEL_NAME) })
    }

    /// # Safety
    /// `arguments` must be those of a successful call of this command.
    pub unsafe fn describe(
        self,
        layer: &'static Layer,
        arguments: &[usize],
        correlation: u64,
    ) -> Enqueued {
        // SAFETY: the caller's promise.
        unsafe {
            let queue = layer.queues.for_enqueue(layer, arguments[0]);
            let work = Work {
                correlation,
                queue: queue.id,
                device: queue.device_id,
                clock: WorkClock::Device as u8,
                promised: 1,
                ..Work::default()
            };
            let payload = match self.shape {
                Shape::Moves(kind, size) => {
                    Payload::Transfer(Transfer::new(work, kind, size.bytes(layer, arguments)))
                }
                shape => {
                    Payload::Kernel(describe_kernel(layer, shape, work, queue.device, arguments))
                }
            };
            Enqueued { queue, payload, has_waited: self.waits(arguments) }
        }
    }

    /// Whether a call with these arguments returns only once its work is done.
    pub fn waits(self, arguments: &[usize]) -> bool {
        self.blocking.is_some_and(|position| arguments[position] as u32 != 0)
    }
}

pub struct Enqueued {
    queue: Arc<Queue>,
    pub payload: Payload,
    has_waited: bool,
}

impl Enqueued {
    /// For work that has no event.
    pub fn count(mut self, layer: &Layer, launched: u64) {
        self.payload.work_mut().promised = 0;
        thread::with(Some(self.payload.table()), |thread| {
            self.payload.send_untimed(&mut thread.ring, launched)
        });
        if self.has_waited {
            self.queue.harvest(layer, false);
        }
    }

    /// Keeps the work's event, to read its times once it has finished.
    ///
    /// # Safety
    /// The event must be live.
    pub unsafe fn follow(
        mut self,
        layer: &Layer,
        Issue { event, shared, start, end }: Issue,
        draw: Option<Draw>,
    ) {
        let (work, mut group) = (self.payload.work_mut(), None);
        match draw {
            Some(Draw::Timed(weight, drawn_from)) => (work.weight, group) = (weight, drawn_from),
            Some(Draw::Untimed) => work.is_untimed = 1,
            None => {}
        }
        let pending = Pending {
            event,
            shared,
            before: start,
            after: end,
            payload: self.payload,
            group,
            listed: None,
        };
        // SAFETY: the caller's promise.
        unsafe { self.queue.pending.add(&layer.runtime, pending) };
        ending::work_issued();
        if self.has_waited {
            self.queue.harvest(layer, false);
        }
    }
}

impl Size {
    /// # Safety
    /// As for `Command::describe`.
    unsafe fn bytes(self, layer: &Layer, arguments: &[usize]) -> u64 {
        // SAFETY: the caller's promise; a region is always three sizes.
        unsafe {
            let volume =
                |position: usize| (arguments[position] as *const [u64; 3]).read().iter().product();
            match self {
                Bytes(position) => arguments[position] as u64,
                Region(position) => volume(position),
                Pixels { image, region } => {
                    let pixel: Option<u64> =
                        layer.runtime.ask(arguments[image], IMAGE_ELEMENT_SIZE);
                    pixel.map_or(UNKNOWN, |pixel| pixel * volume(region))
                }
                Unknown => UNKNOWN,
            }
        }
    }
}

/// # Safety
/// As for `Command::describe`.
unsafe fn describe_kernel(
    layer: &Layer,
    shape: Shape,
    work: Work,
    device: Handle,
    arguments: &[usize],
) -> Kernel {
    if let Shape::Native = shape {
        return Kernel::named(link::intern(b"(native kernel)"), work);
    }
    // SAFETY: the caller's promise.
    unsafe {
        let [global, block] = [4, 5].map(|position| {
            if let Shape::NdRange = shape { sizes(arguments, position) } else { [1; 3] }
        });
        // This includes local-memory arguments, so it can change from launch to launch.
        let mut local_bytes = 0u64;
        let query = [arguments[1], device, KERNEL_LOCAL_MEMORY, 8, &raw mut local_bytes as usize];
        let answered =
            layer.runtime.call(const { entry("clGetKernelWorkGroupInfo") }, query) == SUCCESS;
        Kernel {
            global,
            block: block.map(|size| size as u32),
            shared_bytes: if answered { local_bytes } else { UNKNOWN },
            ..Kernel::named(layer.kernel_names.id(layer, arguments[1]), work)
        }
    }
}

/// # Safety
/// `arguments` must be those of `clEnqueueNDRangeKernel`, where a list that is not null has an entry for each dimension.
unsafe fn sizes(arguments: &[usize], position: usize) -> [u64; 3] {
    let (dimensions, list) = (arguments[2] as u32 as usize, arguments[position] as *const u64);
    std::array::from_fn(|axis| match list.is_null() {
        true => 0,
        // SAFETY: the caller's promise.
        false if axis < dimensions => unsafe { list.add(axis).read() },
        false => 1,
    })
}

#[derive(Default)]
pub struct NamesByHandle(Mutex<HashMap<Handle, u32>>);

impl NamesByHandle {
    /// # Safety
    /// `kernel` must be live.
    unsafe fn id(&self, layer: &Layer, kernel: Handle) -> u32 {
        if let Some(&id) = guard::lock(&self.0).get(&kernel) {
            return id;
        }
        // SAFETY: the caller's promise.
        let id = link::intern(&unsafe { layer.runtime.ask_text(kernel, KERNEL_NAME) });
        guard::lock(&self.0).insert(kernel, id);
        id
    }

    /// A released kernel's address may soon be another's.
    pub fn forget(&self, kernel: Handle) {
        guard::lock(&self.0).remove(&kernel);
    }
}
