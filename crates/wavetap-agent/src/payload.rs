//! A kernel or a copy that the agent has described itself, and holds until it knows the times.

use wavetap_wire::Table;
use wavetap_wire::record::{Issued, Kernel, Transfer, Unfinished, Work, WorkClock, WorkState};

use crate::ring::Ring;

#[derive(Clone, Copy)]
pub enum Payload {
    Kernel(Kernel),
    Transfer(Transfer),
}

impl Payload {
    #[inline(always)]
    pub fn table(&self) -> Table {
        match self {
            Self::Kernel(_) => Table::Kernels,
            Self::Transfer(_) => Table::Copies,
        }
    }

    #[inline(always)]
    pub fn work(&self) -> &Work {
        match self {
            Self::Kernel(Kernel { work, .. }) | Self::Transfer(Transfer { work, .. }) => work,
        }
    }

    #[inline(always)]
    pub fn work_mut(&mut self) -> &mut Work {
        match self {
            Self::Kernel(Kernel { work, .. }) | Self::Transfer(Transfer { work, .. }) => work,
        }
    }

    /// In threads or bytes.
    #[inline(always)]
    pub fn size(&self) -> u64 {
        match self {
            Self::Kernel(kernel) => kernel.global.into_iter().fold(1, u64::saturating_mul),
            Self::Transfer(transfer) => transfer.bytes,
        }
    }

    pub fn unfinished(&self, state: WorkState) -> Unfinished {
        match self {
            Self::Kernel(kernel) => kernel.unfinished(state),
            Self::Transfer(transfer) => transfer.unfinished(state),
        }
    }

    pub fn issued(&self) -> Issued {
        let Unfinished { work, name, .. } = self.unfinished(WorkState::Queued);
        Issued { queue: work.queue, device: work.device.into(), name }
    }

    #[inline(always)]
    pub fn send(&self, ring: &mut Ring, tail: &[u8]) {
        match self {
            Self::Kernel(kernel) => ring.send(Some(Table::Kernels), kernel, tail),
            Self::Transfer(transfer) => ring.send(Some(Table::Copies), transfer, tail),
        };
    }

    /// With no time but the stamp of its launch.
    #[inline(always)]
    pub fn send_untimed(mut self, ring: &mut Ring, launched: u64) {
        let work = self.work_mut();
        (work.start, work.end, work.clock) = (launched, launched, WorkClock::Stamps as u8);
        (work.is_untimed, work.weight) = (1, 0.0);
        self.send(ring, &[]);
    }
}
