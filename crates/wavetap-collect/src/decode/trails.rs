//! The untimed launches that each queue may not have finished, so that a hang can be put down to a few of them.

use std::collections::VecDeque;

use foldhash::HashMap;
use wavetap_wire::record::{QueueProgress, Unfinished, WorkState};

/// A driver takes fewer than this before it makes the program wait.
const LONGEST_TRAIL: usize = 4096;
const MOST_QUEUES: usize = 256;

#[derive(Default)]
struct Trail {
    launches: VecDeque<Unfinished>,
    /// The latest launch that is known to have finished, and the earliest that is known not to have.
    passed: u64,
    stuck: Option<u64>,
}

/// By queue.
#[derive(Default)]
pub struct Trails(HashMap<u64, Trail>);

impl Trails {
    fn trail(&mut self, queue: u64) -> &mut Trail {
        if self.0.len() > MOST_QUEUES {
            self.0.retain(|_, trail| trail.stuck.is_some());
        }
        self.0.entry(queue).or_default()
    }

    pub fn add(&mut self, launch: Unfinished) {
        let trail = self.trail(launch.work.queue);
        if launch.work.correlation > trail.passed {
            if trail.launches.len() == LONGEST_TRAIL {
                if trail.stuck.is_some() {
                    return;
                }
                trail.launches.pop_front();
            }
            trail.launches.push_back(launch);
        }
    }

    /// Says whether the queue has got further.
    pub fn note(
        &mut self,
        QueueProgress { queue, correlation, has_finished }: QueueProgress,
    ) -> bool {
        let trail = self.trail(queue);
        if correlation <= trail.passed {
            return false;
        } else if has_finished == 0 {
            trail.stuck = Some(trail.stuck.map_or(correlation, |earlier| earlier.min(correlation)));
            return false;
        }
        trail.passed = correlation;
        trail.stuck.take_if(|stuck| *stuck <= correlation);
        trail.launches.retain(|launch| launch.work.correlation > correlation);
        true
    }

    pub fn stuck_queues(&self) -> impl Iterator<Item = u64> {
        self.0.iter().filter(|(_, trail)| trail.stuck.is_some()).map(|(&queue, _)| queue)
    }

    /// Those on stuck queues.
    pub fn unfinished(&self) -> impl Iterator<Item = Unfinished> {
        self.0.values().filter_map(|trail| Some((trail, trail.stuck?))).flat_map(
            |(trail, stuck)| {
                trail.launches.iter().map(move |launch| {
                    let state = match launch.work.correlation {
                        later if later > stuck => WorkState::Queued,
                        last if last == stuck && launch.work.graph == 0 => WorkState::Pending,
                        _ => WorkState::Unknown,
                    };
                    Unfinished { state: state as u32, ..*launch }
                })
            },
        )
    }
}
