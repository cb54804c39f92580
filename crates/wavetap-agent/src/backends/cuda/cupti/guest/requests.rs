//! Which records a guest would have got from a CUPTI of its own.

use wavetap_vendor::cupti::records::{self, Activity};
use wavetap_vendor::cupti::{Api, kind, sharing};
use wavetap_wire::record::{Call, UNKNOWN, Work};

use crate::housekeeper;

/// The kinds of record that the agent may have asked for. Any other is there only for the guest.
const AGENTS_KINDS: [u32; 10] = [
    kind::MEMCPY,
    kind::MEMSET,
    kind::SERIAL_KERNEL,
    kind::DRIVER,
    kind::RUNTIME,
    kind::DEVICE,
    kind::CONCURRENT_KERNEL,
    kind::PEER_MEMCPY,
    kind::MANAGED_MEMORY,
    kind::GRAPH,
];
const STILL_OPEN: u64 = u64::MAX;
const RECENT_CALLS: usize = 1 << 16;

/// A time for which the guest had one kind of record enabled.
#[derive(Default)]
struct Window {
    /// The kind that CUPTI gives, and the one that the guest asked for.
    traced: u32,
    asked: u32,
    since: u64,
    until: u64,
    /// Work belongs to the window in which it was launched, whenever it runs. These are the correlation
    /// ids of the last call that has been seen before the window, and of the first after it.
    last_before: Option<u32>,
    first_after: Option<u32>,
    /// An API's functions are all wanted but the `exceptions`, or else only those are.
    has_all_functions: bool,
    exceptions: Vec<u32>,
}

/// CUPTI's ids wrap round.
fn precedes(first: u32, second: u32) -> bool {
    (first.wrapping_sub(second) as i32) < 0
}

impl Window {
    fn note_call(&mut self, &Call { start, correlation, .. }: &Call) {
        let id = correlation as u32;
        if start < self.since && self.last_before.is_none_or(|last| precedes(last, id)) {
            self.last_before = Some(id);
        }
        if start > self.until && self.first_after.is_none_or(|first| precedes(id, first)) {
            self.first_after = Some(id);
        }
    }

    fn holds_work(&self, &Work { end, correlation, .. }: &Work) -> bool {
        let id = correlation as u32;
        end >= self.since
            && self.last_before.is_none_or(|last| precedes(last, id))
            && self.first_after.is_none_or(|first| precedes(id, first))
    }

    fn holds(&self, activity: &Activity) -> bool {
        let holds_time = |stamp| (self.since..=self.until).contains(&stamp);
        match activity {
            Activity::Call { call, .. } => {
                let is_wanted =
                    self.has_all_functions != self.exceptions.contains(&call.function.into());
                is_wanted && holds_time(call.start) && call.tid != housekeeper::tid()
            }
            Activity::Kernel { kernel, .. } => self.holds_work(&kernel.work),
            Activity::Transfer(transfer) => self.holds_work(&transfer.work),
            Activity::Graph(work) => self.holds_work(work),
            Activity::Migration(migration) => holds_time(migration.work.start),
            Activity::PageFault(fault) => holds_time(fault.start),
            Activity::Device { .. } => true,
        }
    }
}

#[derive(Default)]
pub struct Requests {
    windows: Vec<Window>,
    /// The correlation ids of recent calls that the guest has been given, each at its remainder.
    given_calls: Vec<Option<u32>>,
}

impl Requests {
    fn open_window(&mut self, asked: u32) -> Option<&mut Window> {
        self.windows.iter_mut().find(|window| window.asked == asked && window.until == STILL_OPEN)
    }

    fn ensure_window(&mut self, traced: u32, asked: u32, since: u64) -> Option<&mut Window> {
        if self.open_window(asked).is_none() {
            self.windows.push(Window {
                traced,
                asked,
                since,
                until: STILL_OPEN,
                ..Window::default()
            });
        }
        self.open_window(asked)
    }

    pub fn open(&mut self, traced: u32, asked: u32, now: u64) {
        if let Some(window) = self.ensure_window(traced, asked, now) {
            window.has_all_functions = true;
            window.exceptions.clear();
        }
    }

    pub fn set_function(&mut self, api: Api, id: u32, on: bool, now: u64) {
        let kind = api.kind();
        let window = if on { self.ensure_window(kind, kind, now) } else { self.open_window(kind) };
        if let Some(window) = window {
            window.exceptions.retain(|&known| known != id);
            window.exceptions.extend((on != window.has_all_functions).then_some(id));
        }
    }

    /// Gives the kind that was being traced for it, if it was open.
    pub fn close(&mut self, asked: u32, now: u64) -> Option<u32> {
        let window = self.open_window(asked)?;
        window.until = now;
        Some(window.traced)
    }

    pub fn open_kinds(&self) -> Vec<u32> {
        self.windows
            .iter()
            .filter(|window| window.until == STILL_OPEN)
            .map(|window| window.asked)
            .collect()
    }

    /// For when CUPTI has handed over every record.
    pub fn forget_closed(&mut self) {
        self.windows.retain(|window| window.until == STILL_OPEN);
    }

    /// Copies of those of a buffer's records that the guest asked for.
    pub fn select<'a>(
        &mut self,
        records: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Vec<Box<[u8]>> {
        if self.windows.is_empty() {
            return Vec::new();
        }
        // A call's record may come after that of its work.
        for activity in records.clone().filter_map(records::decode) {
            if let Activity::Call { call, .. } = activity
                && call.start != UNKNOWN
            {
                self.windows.iter_mut().for_each(|window| window.note_call(&call));
            }
        }
        records
            .filter(|record| !sharing::is_buffer_overhead(record))
            .filter_map(|record| self.copy(record))
            .collect()
    }

    fn copy(&mut self, record: &[u8]) -> Option<Box<[u8]>> {
        let kind = sharing::kind_of(record);
        if !AGENTS_KINDS.contains(&kind) {
            return Some(record.into());
        }
        let activity = records::decode(record);
        let holds = |window: &&Window| {
            window.traced == kind && activity.as_ref().is_none_or(|activity| window.holds(activity))
        };
        let asked = self.windows.iter().find(holds)?.asked;
        if let Some(Activity::Call { call, .. }) = activity {
            self.is_new_call(call.correlation as u32).then_some(())?;
        }
        Some([&asked.to_ne_bytes(), &record[size_of::<u32>()..]].concat().into())
    }

    /// The agent's tracing goes on while the guest switches and flushes, and a call that is under way then can
    /// get two records with one id. torch.profiler raises an error at the second.
    fn is_new_call(&mut self, id: u32) -> bool {
        self.given_calls.resize(RECENT_CALLS, None);
        self.given_calls[id as usize % RECENT_CALLS].replace(id) != Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A `CUpti_ActivityAPI`.
    fn call(kind: u32, correlation: u32) -> Vec<u8> {
        bytemuck::cast_slice(&[kind, 1, 20, 0, 30, 0, 7, 7, correlation, 0]).to_vec()
    }

    #[test]
    fn a_guest_gets_one_call_for_each_id() {
        let mut requests = Requests::default();
        [kind::RUNTIME, kind::DRIVER].into_iter().for_each(|kind| requests.open(kind, kind, 10));
        let mut given = |calls: &[Vec<u8>]| {
            let records = requests.select(calls.iter().map(Vec::as_slice));
            Vec::from_iter(records.into_iter().map(Vec::from))
        };
        let [first, second] = [1, 2].map(|id| call(kind::RUNTIME, id));
        assert_eq!(given(&[first.clone(), call(kind::DRIVER, 1)]), [&first[..]]);
        assert_eq!(given(&[first, second.clone()]), [second]);
    }
}
