//! Chooses the launches that `--light` times, by the odds that `wavetap_wire::light` sets.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use wavetap_wire::light::{self, Budget, History, Light, Odds};

use crate::payload::Payload;
use crate::{guard, link};

/// Past this many, new groups share one.
const MOST_GROUPS: usize = 1 << 14;
const BATCH: usize = 48;
const SHORTEST_ROUND: Duration = Duration::from_millis(50);
const LONGEST_ROUND: Duration = Duration::from_millis(120);

/// The launches of one kernel or kind of copy, of about one size, on one device.
#[derive(Default)]
pub struct Group {
    /// In this round. Threads may lose each other's counts, which only set the odds.
    launches: AtomicU32,
    /// `Odds`, in one word.
    odds: AtomicU64,
    history: Mutex<History>,
}

/// A device, whether it is a kernel, its name or kind, and its class of size.
type Key = (u16, bool, u32, u8);

struct Groups {
    all: HashMap<Key, &'static Group>,
    /// Groups are made in batches, so that a step's launches touch few pages.
    spare: &'static mut [Group],
    round_began: Instant,
}

static GROUPS: Mutex<Option<Groups>> = Mutex::new(None);

fn pack(odds: Odds) -> u64 {
    u64::from(odds.quota) << 32 | u64::from(odds.chance.to_bits())
}

/// From 0 up to 1, by xorshift.
#[inline(always)]
pub fn throw() -> f32 {
    thread_local!(static STATE: Cell<u64> = const { Cell::new(0) });
    let mut bits = match STATE.get() {
        0 => wavetap_wire::monotonic_ns().wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1,
        bits => bits,
    };
    bits ^= bits << 13;
    bits ^= bits >> 7;
    bits ^= bits << 17;
    STATE.set(bits);
    (bits >> 40) as f32 / (1 << 24) as f32
}

impl Group {
    pub fn of(light: &Light, payload: &Payload) -> &'static Self {
        let (is_kernel, name) = match payload {
            Payload::Kernel(kernel) => (true, kernel.name),
            Payload::Transfer(transfer) => (false, transfer.kind),
        };
        let mut key = (payload.work().device, is_kernel, name, light::size_class(payload.size()));
        let mut groups = guard::lock(&GROUPS);
        let new =
            || Groups { all: HashMap::default(), spare: &mut [], round_began: Instant::now() };
        let Groups { all, spare, .. } = groups.get_or_insert_with(new);
        if all.len() >= MOST_GROUPS && !all.contains_key(&key) {
            key = Key::default();
        }
        all.entry(key).or_insert_with(|| {
            let text = is_kernel.then(|| link::interned(name)).flatten().unwrap_or_default();
            let text = String::from_utf8_lossy(&text).to_ascii_lowercase();
            let mut history = History::default();
            let collectives = link::existing().map_or(&[][..], |link| &link.settings.collectives);
            history.budget = match collectives.iter().any(|part| text.contains(part)) {
                true => Budget::Collectives,
                false if is_kernel => Budget::Kernels,
                false => Budget::Copies,
            };
            // Even under fixed odds the first two are timed, so that every kernel has some time.
            let odds = light.sample_every.map_or(Odds::FIRST, |_| Odds { chance: 1.0, quota: 2 });
            let (odds, history) = (AtomicU64::new(pack(odds)), Mutex::new(history));
            if spare.is_empty() {
                *spare = Vec::from_iter((0..BATCH).map(|_| Self::default())).leak();
            }
            let group = spare.split_off_first_mut().expect("there is a spare one");
            *group = Self { launches: AtomicU32::new(0), odds, history };
            group
        })
    }

    /// If this launch is to be timed, how many it stands for.
    #[inline(always)]
    pub fn draw(&self, light: &Light) -> Option<f32> {
        self.launches.store(self.launches.load(Relaxed).wrapping_add(1), Relaxed);
        let packed = self.odds.load(Relaxed);
        let odds = Odds { chance: f32::from_bits(packed as u32), quota: (packed >> 32) as u32 };
        (throw() < odds.chance).then(|| {
            let next = match light.sample_every {
                Some(every) if odds.quota == 1 => Odds::fixed(every),
                _ => odds.after_sample(),
            };
            self.odds.store(pack(next), Relaxed);
            1.0 / odds.chance
        })
    }

    pub fn add_sample(&self, ns: u64) {
        guard::lock(&self.history).add_sample(ns as f64);
    }
}

/// Sets every group's odds from what it has done. The housekeeper calls this.
pub fn begin_round(light: &Light) {
    let Ok(mut groups) = GROUPS.try_lock() else { return };
    let is_due = |groups: &&mut Groups| groups.round_began.elapsed() >= SHORTEST_ROUND;
    let Some(due) = groups.as_mut().filter(is_due).filter(|_| light.sample_every.is_none()) else {
        return;
    };
    let seconds = std::mem::replace(&mut due.round_began, Instant::now()).elapsed();
    let all = Vec::from_iter(due.all.values().copied());
    drop(groups);
    // Time spent idle or stopped earns no samples, or a program that works in bursts would pay for them all in those.
    if all.iter().all(|group| group.launches.load(Relaxed) == 0) {
        return;
    }
    let seconds = seconds.min(LONGEST_ROUND).as_secs_f64();
    let histories = Vec::from_iter(all.iter().map(|group| {
        let mut history = guard::lock(&group.history);
        history.add_launches(group.launches.swap(0, Relaxed), seconds);
        *history
    }));
    for (group, odds) in all.iter().zip(light::share_budget(&histories, seconds)) {
        group.odds.store(pack(odds), Relaxed);
    }
}
