//! What each piece of a light recording's work had to wait for, and what the host waited for.

use foldhash::HashMap;
use wavetap_store::Span;
use wavetap_store::schema::{HostMemory, QueueKind, TransferKind, WaitKind};

use super::{Timeline, Work};

/// Of the work that something waits for, only this many queues' is followed: that which was launched last.
const MOST_QUEUES: usize = 64;

/// With its device.
pub type Queue = (i64, i64);

/// A row of `waits`.
#[derive(Clone, Copy)]
pub struct Wait {
    pub kind: WaitKind,
    pub device: Option<i64>,
    pub queue: Option<i64>,
    pub event: Option<i64>,
    pub span: Span,
}

impl Wait {
    /// One OpenCL call can wait for events, launch work, and then give an event for that work or wait for it.
    fn precedes_launches_from(&self) -> i64 {
        self.span.0.saturating_add((self.kind != WaitKind::QueueForEvent).into())
    }
}

/// Places among the works. Each stands for the work before it on its queue too.
type Places = Vec<usize>;

#[derive(Default)]
pub struct Order {
    /// What each work follows, one after another, and where each one's part ends.
    earlier: Places,
    ends: Vec<usize>,
    /// In order, each with how many works were launched before it.
    pub host_waits: Vec<(usize, Span, Places)>,
}

impl Order {
    pub fn before(&self, place: usize) -> &[usize] {
        &self.earlier[place.checked_sub(1).map_or(0, |last| self.ends[last])..self.ends[place]]
    }
}

/// Goes through launches and waits as the program made them.
struct Walk<'a> {
    works: &'a [Work],
    kinds: &'a HashMap<Queue, QueueKind>,
    /// What each queue's next work will follow, and what each event stands for.
    queues: HashMap<Queue, Places>,
    events: HashMap<i64, Places>,
    /// The latest first.
    recent: Vec<Queue>,
}

impl Work {
    fn own_queue(&self) -> Queue {
        (self.device, self.queue)
    }
}

impl Walk<'_> {
    /// Keeps the last work of each queue.
    fn reduced(&self, mut places: Places) -> Places {
        places.sort_by_key(|&place| (self.works[place].own_queue(), std::cmp::Reverse(place)));
        places.dedup_by_key(|&mut place| self.works[place].own_queue());
        places.sort_by_key(|&place| std::cmp::Reverse(place));
        places.truncate(MOST_QUEUES);
        places
    }

    fn given_to(&self, is_wanted: impl Fn(&Queue) -> bool) -> impl Iterator<Item = usize> {
        self.recent
            .iter()
            .filter(move |queue| is_wanted(queue))
            .flat_map(|queue| &self.queues[queue])
            .copied()
    }

    /// Gives a queue something to do, which first waits for the queues that it waits for unasked.
    fn enter(&mut self, queue: Queue) -> &mut Places {
        if self.recent.first() != Some(&queue) {
            self.recent.retain(|&other| other != queue);
            let mut places = self.queues.remove(&queue).unwrap_or_default();
            if let Some(own) = self.kinds.get(&queue) {
                let is_opposite =
                    |other: &Queue| self.kinds.get(other).is_some_and(|kind| kind != own);
                places.extend(self.given_to(|other| other.0 == queue.0 && is_opposite(other)));
            }
            self.queues.insert(queue, self.reduced(places));
            self.recent.insert(0, queue);
            self.recent.truncate(MOST_QUEUES);
        }
        self.queues.entry(queue).or_default()
    }

    /// What the host waits for, if it does.
    fn follow(&mut self, wait: &Wait) -> Option<Places> {
        let queue = wait.device.zip(wait.queue);
        match wait.kind {
            WaitKind::EventRecorded => {
                let places = queue.map(|queue| self.enter(queue).clone());
                self.events.insert(wait.event?, places.unwrap_or_default());
                None
            }
            WaitKind::QueueForEvent => {
                let mut places = self.events.get(&wait.event?)?.clone();
                places.append(self.enter(queue?));
                self.queues.insert(queue?, self.reduced(places));
                None
            }
            WaitKind::HostForEvent => self.events.get(&wait.event?).cloned(),
            WaitKind::HostForQueue if self.kinds.get(&queue?) == Some(&QueueKind::Default) => {
                Some(self.enter(queue?).clone())
            }
            WaitKind::HostForQueue => self.queues.get(&queue?).cloned(),
            WaitKind::HostForDevice => {
                Some(self.reduced(self.given_to(|queue| Some(queue.0) == wait.device).collect()))
            }
        }
    }
}

impl Timeline {
    pub(super) fn order(&self, mut waits: Vec<Wait>, kinds: &HashMap<Queue, QueueKind>) -> Order {
        waits.sort_by_key(Wait::precedes_launches_from);
        let (queues, events, recent) = Default::default();
        let mut walk = Walk { works: &self.works, kinds, queues, events, recent };
        let (mut order, mut waits) = (Order::default(), waits.iter().peekable());
        for place in 0..=self.works.len() {
            let work = self.works.get(place);
            let launched = work.map_or(i64::MAX, |work| work.launched);
            while let Some(wait) = waits.next_if(|wait| wait.precedes_launches_from() <= launched) {
                order.host_waits.extend(walk.follow(wait).map(|places| (place, wait.span, places)));
            }
            let Some(work) = work else { break };
            let places = walk.enter(work.own_queue());
            order.earlier.append(places);
            order.ends.push(order.earlier.len());
            places.push(place);
            order
                .host_waits
                .extend(self.blocking_call(work).map(|span| (place + 1, span, vec![place])));
        }
        order
    }

    /// For a copy of CUDA's or HIP's whose call waits for it.
    fn blocking_call(&self, work: &Work) -> Option<Span> {
        let (transfer, call) = work.transfer.zip(self.call_of(work))?;
        let name = self.name(call.name);
        let is_staged = work.is_copy(TransferKind::DeviceToHost)
            && transfer.host_memory == Some(HostMemory::Pageable);
        let is_synchronous =
            transfer.reaches_host() && name.contains("Memcpy") && !name.contains("Async");
        (is_staged || is_synchronous).then_some((call.start, call.end))
    }
}
