//! Calls that issued device work, kept until that work arrives, and counted if it never does.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use wavetap_store::attribution::Attribution;
use wavetap_wire::record::Effect;

use super::arguments::Request;
use super::collectives::Collectives;
use super::ranges::Ranges;

/// Work that is further behind its call than this has no thread or range.
const MOST_UNMATCHED: usize = 512 << 10;
/// A graph launch or a large copy goes on producing work after its first.
const MOST_MATCHED: usize = 32 << 10;
const MOST_UNCAPTURED: usize = 64 << 10;

pub struct Launch {
    pub correlation: u64,
    pub tid: u32,
    pub start_ns: i64,
    pub effect: Effect,
    pub succeeded: bool,
    pub is_answered: bool,
    pub request: Option<Rc<Request>>,
}

#[derive(Clone)]
pub struct Origin {
    pub tid: u32,
    pub attribution: Option<Attribution>,
    /// The agent's id, or 0.
    pub python_stack: u32,
    pub request: Option<Rc<Request>>,
    pub start_ns: i64,
    pub owes_kernel: bool,
    is_answered: bool,
    pub matched: bool,
}

#[derive(Default)]
pub struct Launches {
    /// Read in this sweep, and in the one before.
    arriving: [Vec<Launch>; 2],
    origins: HashMap<u64, Origin>,
    /// Oldest first. Entries may have been matched since.
    unmatched: VecDeque<u64>,
    matched: VecDeque<u64>,
    /// When stream captures began and ended, in order.
    captures: [Vec<i64>; 2],
    forgotten_without_kernel: u64,
    last_request: Rc<Request>,
    /// Recent launches outside every window, whose work may come all the same. The newer set is first.
    uncaptured: [HashSet<u64>; 2],
    any_answered: bool,
    pub collectives: Collectives,
}

impl Launches {
    /// Runs of launches are often alike, and then need only one copy.
    pub fn share(&mut self, request: Request) -> Rc<Request> {
        if *self.last_request != request {
            self.last_request = Rc::new(request);
        }
        self.last_request.clone()
    }

    pub fn add(&mut self, launch: Launch) {
        let times = match launch.effect {
            Effect::BeginCapture if launch.succeeded => &mut self.captures[0],
            Effect::EndCapture => &mut self.captures[1],
            Effect::Kernel | Effect::Work if launch.succeeded => {
                return self.arriving[0].push(launch);
            }
            _ => return,
        };
        times.insert(times.partition_point(|&ns| ns <= launch.start_ns), launch.start_ns);
    }

    pub fn add_uncaptured(&mut self, correlation: u64) {
        if self.uncaptured[0].len() == MOST_UNCAPTURED {
            self.uncaptured.swap(0, 1);
            self.uncaptured[0].clear();
        }
        self.uncaptured[0].insert(correlation);
    }

    pub fn is_uncaptured(&self, correlation: u64) -> bool {
        self.uncaptured.iter().any(|launches| launches.contains(&correlation))
    }

    pub fn end_sweep(&mut self, ranges: &mut Ranges) {
        self.arriving.swap(0, 1);
        for Launch { correlation, tid, start_ns, effect, request, is_answered, .. } in
            self.arriving[0].drain(..)
        {
            self.any_answered |= is_answered;
            self.collectives.note_launch(tid, start_ns, correlation);
            let attribution = ranges.attribution(tid, start_ns);
            // An old CUPTI may report a runtime call and the driver call inside it under one id.
            self.origins.entry(correlation).or_insert_with(|| {
                self.unmatched.push_back(correlation);
                Origin {
                    tid,
                    attribution,
                    python_stack: ranges.python_stack(tid, start_ns),
                    request,
                    start_ns,
                    owes_kernel: effect == Effect::Kernel,
                    is_answered,
                    matched: false,
                }
            });
        }
        while let Some(oldest) = self.unmatched.front() {
            if let Some(origin) = self.origins.get(oldest).filter(|origin| !origin.matched).cloned()
            {
                if self.unmatched.len() <= MOST_UNMATCHED {
                    break;
                }
                self.origins.remove(oldest);
                self.forgotten_without_kernel += u64::from(self.lacks_kernel(&origin));
            }
            self.unmatched.pop_front();
        }
    }

    pub fn knows(&self, correlation: u64) -> bool {
        self.origins.contains_key(&correlation) || self.is_uncaptured(correlation)
    }

    pub fn get(&self, correlation: u64) -> Option<&Origin> {
        self.origins.get(&correlation)
    }

    /// Launches whose work is sure to be reported and has not been, oldest first.
    pub fn awaited(&self) -> impl Iterator<Item = (u64, &Origin)> {
        let ids = self.unmatched.iter().take_while(|_| self.any_answered);
        let origins = ids.filter_map(|id| Some((*id, self.origins.get(id)?)));
        origins.filter(|(_, origin)| origin.is_answered && !origin.matched)
    }

    /// The call that issued some work, which is noted as having led to it.
    pub fn claim(&mut self, correlation: u64) -> Option<Origin> {
        let origin = self.origins.get_mut(&correlation)?;
        let (first, origin) = (!std::mem::replace(&mut origin.matched, true), origin.clone());
        if first {
            self.matched.push_back(correlation);
            if self.matched.len() > MOST_MATCHED {
                self.matched.pop_front().and_then(|oldest| self.origins.remove(&oldest));
            }
        }
        Some(origin)
    }

    /// A launch made during a capture only adds a node to a graph.
    fn lacks_kernel(&self, origin: &Origin) -> bool {
        let [begun, ended] = self
            .captures
            .each_ref()
            .map(|times| times.partition_point(|&ns| ns <= origin.start_ns));
        // Tracing may have started in the middle of one.
        let [first_begun, first_ended] = self.captures.each_ref().map(|times| times.first());
        let unseen = first_ended.is_some_and(|ended| first_begun.is_none_or(|begun| begun > ended));
        origin.owes_kernel && !origin.matched && begun + usize::from(unseen) <= ended
    }

    pub fn missing_kernels(&self) -> u64 {
        self.forgotten_without_kernel
            + self.origins.values().filter(|origin| self.lacks_kernel(origin)).count() as u64
    }
}
