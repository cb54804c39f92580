//! Reads a copy or a fill from the arguments of the call that issues it.

use wavetap_vendor::cuda_direct::{
    Cuboid, End, FillNode, Rectangle, memory_type, pointer_attribute,
};
use wavetap_wire::record::TransferKind::{self, *};
use wavetap_wire::record::{HostMemory, Transfer, UNKNOWN, Work};

use super::call;
use crate::hooks::Arguments;

/// Numbers here are positions among the arguments.
#[derive(Clone, Copy)]
enum Form {
    /// With the size.
    Linear(Side, Side, u8),
    /// With the bytes in an element, and the factors of their number.
    Elements(u8, &'static [u8]),
    Rectangle,
    Cuboid,
    /// It is recorded as one copy, between the first of its pairs.
    Batch,
    BatchOfCuboids,
    Peer,
}

/// A copy's destination or source.
#[derive(Clone, Copy)]
enum Side {
    Device,
    Pointer(u8),
}

#[derive(Clone, Copy)]
pub struct Layout {
    form: Form,
    /// `None` for a function that waits, on the default stream.
    pub stream: Option<u8>,
}

/// Each function that waits, its twin that does not, and where that has its stream.
const FUNCTIONS: &[(&str, &str, u8, Form)] = {
    use Form::*;
    use Side::*;
    &[
        ("cuMemcpy", "cuMemcpyAsync", 3, Linear(Pointer(0), Pointer(1), 2)),
        ("cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2", 3, Linear(Device, Pointer(1), 2)),
        ("cuMemcpyDtoH_v2", "cuMemcpyDtoHAsync_v2", 3, Linear(Pointer(0), Device, 2)),
        ("cuMemcpyDtoD_v2", "cuMemcpyDtoDAsync_v2", 3, Linear(Pointer(0), Pointer(1), 2)),
        ("cuMemcpyHtoA_v2", "cuMemcpyHtoAAsync_v2", 4, Linear(Device, Pointer(2), 3)),
        ("cuMemcpyAtoH_v2", "cuMemcpyAtoHAsync_v2", 4, Linear(Pointer(0), Device, 3)),
        ("cuMemcpyDtoA_v2", "", 0, Linear(Device, Device, 3)),
        ("cuMemcpyAtoD_v2", "", 0, Linear(Device, Device, 3)),
        ("cuMemcpyAtoA_v2", "", 0, Linear(Device, Device, 4)),
        ("cuMemcpyPeer", "cuMemcpyPeerAsync", 5, Peer),
        ("cuMemcpy2D_v2", "cuMemcpy2DAsync_v2", 1, Rectangle),
        ("cuMemcpy2DUnaligned_v2", "", 0, Rectangle),
        ("cuMemcpy3D_v2", "cuMemcpy3DAsync_v2", 1, Cuboid),
        ("cuMemcpy3DPeer", "cuMemcpy3DPeerAsync", 1, Cuboid),
        ("", "cuMemcpyBatchAsync", 8, Batch),
        ("", "cuMemcpyBatchAsync_v2", 7, Batch),
        ("", "cuMemcpy3DBatchAsync", 4, BatchOfCuboids),
        ("", "cuMemcpy3DBatchAsync_v2", 3, BatchOfCuboids),
        ("cuMemsetD8_v2", "cuMemsetD8Async", 3, Elements(1, &[2])),
        ("cuMemsetD16_v2", "cuMemsetD16Async", 3, Elements(2, &[2])),
        ("cuMemsetD32_v2", "cuMemsetD32Async", 3, Elements(4, &[2])),
        ("cuMemsetD2D8_v2", "cuMemsetD2D8Async", 5, Elements(1, &[3, 4])),
        ("cuMemsetD2D16_v2", "cuMemsetD2D16Async", 5, Elements(2, &[3, 4])),
        ("cuMemsetD2D32_v2", "cuMemsetD2D32Async", 5, Elements(4, &[3, 4])),
    ]
};

#[derive(Clone, Copy, PartialEq)]
enum Memory {
    /// With its index, if that is known.
    Device(Option<u32>),
    Host(HostMemory),
}

impl Memory {
    fn at(address: u64) -> Self {
        use pointer_attribute::{DEVICE, IS_MANAGED, MEMORY_TYPE};
        let mut answers = [0u32; 3];
        let (questions, places) =
            ([MEMORY_TYPE, IS_MANAGED, DEVICE], answers.each_mut().map(std::ptr::from_mut));
        // SAFETY: any address may be asked about, and each answer fits its place.
        unsafe { call!(cuPointerGetAttributes(3, questions.as_ptr(), places.as_ptr(), address)) };
        match answers {
            [_, (1..), _] => Self::Host(HostMemory::Managed),
            [memory_type::DEVICE, _, device] => Self::Device(Some(device)),
            [memory_type::HOST, ..] => Self::Host(HostMemory::Pinned),
            _ => Self::Host(HostMemory::Pageable),
        }
    }

    fn of_end(end: &End) -> Self {
        match end.memory_type {
            memory_type::HOST => Self::at(end.host),
            memory_type::ARRAY => Self::Device(None),
            _ => Self::at(end.device),
        }
    }
}

fn between(destination: Memory, source: Memory, bytes: u64) -> Transfer {
    use HostMemory::Managed;
    use Memory::{Device, Host};
    let (kind, host): (TransferKind, _) = match (destination, source) {
        (Device(Some(to)), Device(Some(from))) if to != from => (PeerToPeer, None),
        (Device(_), Device(_)) => (DeviceToDevice, None),
        // Managed memory could be anywhere.
        (Device(_) | Host(Managed), Host(Managed)) | (Host(Managed), Device(_)) => {
            (Copy, Some(Managed))
        }
        (Device(_) | Host(Managed), Host(memory)) => (HostToDevice, Some(memory)),
        (Host(memory), Device(_) | Host(Managed)) => (DeviceToHost, Some(memory)),
        (Host(_), Host(_)) => (HostToHost, None),
    };
    Transfer::new(Work::default(), kind, bytes).in_host_memory(host)
}

fn product(factors: impl IntoIterator<Item = u64>) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

pub fn of_cuboid(copy: &Cuboid) -> Transfer {
    between(Memory::of_end(&copy.destination), Memory::of_end(&copy.source), product(copy.extent))
}

pub fn of_fill(fill: &FillNode) -> Transfer {
    Transfer::new(
        Work::default(),
        Fill,
        product([fill.element_bytes.into(), fill.width, fill.height]),
    )
}

impl Layout {
    pub fn of(name: &str) -> Option<Self> {
        FUNCTIONS.iter().find_map(|&(waiting, queuing, stream, form)| {
            (name == waiting || name == queuing)
                .then_some(Self { form, stream: (name == queuing).then_some(stream) })
        })
    }

    /// `None` if it moves nothing.
    ///
    /// # Safety
    /// The arguments must be those of a call of this function.
    pub unsafe fn read(self, arguments: &Arguments) -> Option<Transfer> {
        let number = |position: u8| arguments[usize::from(position)] as u64;
        let memory = |side| match side {
            Side::Device => Memory::Device(None),
            Side::Pointer(position) => Memory::at(number(position)),
        };
        // SAFETY: the caller's promise.
        let transfer = unsafe {
            match self.form {
                Form::Linear(to, from, bytes) => between(memory(to), memory(from), number(bytes)),
                Form::Peer => between(Memory::at(number(0)), Memory::at(number(2)), number(4)),
                Form::Elements(bytes, factors) => {
                    let elements = product(factors.iter().copied().map(number));
                    Transfer::new(Work::default(), Fill, elements.saturating_mul(bytes.into()))
                }
                Form::Rectangle => {
                    let copy = (arguments[0] as *const Rectangle).as_ref()?;
                    between(
                        Memory::of_end(&copy.destination),
                        Memory::of_end(&copy.source),
                        product(copy.extent),
                    )
                }
                Form::Cuboid => of_cuboid((arguments[0] as *const Cuboid).as_ref()?),
                Form::Batch => {
                    (!arguments[..4].contains(&0)).then_some(())?;
                    let [to, from, sizes] = [0, 1, 2].map(|at| {
                        std::slice::from_raw_parts(arguments[at] as *const u64, arguments[3])
                    });
                    between(
                        Memory::at(to[0]),
                        Memory::at(from[0]),
                        sizes.iter().copied().fold(0, u64::saturating_add),
                    )
                }
                Form::BatchOfCuboids => Transfer::new(Work::default(), Copy, UNKNOWN),
            }
        };
        (transfer.bytes > 0).then_some(transfer)
    }

    /// Whether the call may wait for its stream, as it may with memory that the device cannot reach.
    pub fn may_wait(self, transfer: &Transfer) -> bool {
        let is_on_device = [DeviceToDevice, Fill].map(|kind| kind as u32).contains(&transfer.kind);
        let is_pinned = HostMemory::from_code(transfer.host_memory) == Some(HostMemory::Pinned);
        self.stream.is_none() || !(is_on_device || is_pinned) || matches!(self.form, Form::Batch)
    }
}
