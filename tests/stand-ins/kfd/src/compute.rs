//! Takes a compute queue's packets in order, as a GPU's command processor does.

use std::sync::atomic::Ordering::SeqCst;

use wavetap_vendor::rocm::dispatch::{Packet, kind};

use crate::kernels::Executor;
use crate::queue::{Queue, long_at, word_at};
use crate::{events, ticks};

/// Places in `amd_queue_t`.
const WRITE_INDEX: u64 = 56;
const PROPERTIES: u64 = 180;
const IS_PROFILED: u32 = 1 << 3;
/// Places in `amd_signal_t`.
const VALUE: u64 = 8;
const MAILBOX: u64 = 16;
const EVENT: u64 = 24;
const TIMES: [u64; 2] = [32, 40];
/// The kind of vendor's packet that waits for a signal to have a value.
const BARRIER_VALUE: u8 = 2;
const SHORT_TICKS: u64 = 10_000;

fn value(signal: u64) -> i64 {
    long_at(signal + VALUE).load(SeqCst) as i64
}

pub fn serve(queue: &Queue) -> Option<()> {
    let structure = queue.written.as_ptr() as u64 - WRITE_INDEX;
    let mut executor = Executor::new(queue, structure);
    loop {
        let index = queue.read.load(SeqCst);
        let slot = queue.ring + index * size_of::<Packet>() as u64 % queue.ring_bytes;
        queue.wait_until(|| {
            queue.written.load(SeqCst) > index && word_at(slot).load(SeqCst) as u8 != kind::INVALID
        })?;
        let words: [u64; 8] =
            std::array::from_fn(|word| long_at(slot + 8 * word as u64).load(SeqCst));
        let (packet, start): (Packet, _) = (bytemuck::cast(words), ticks());
        let awaited =
            || words[1..6].iter().filter(|&&signal| signal != 0).map(|&signal| value(signal) == 0);
        let mut end = None;
        match packet.kind() {
            kind::DISPATCH if executor.wants(&packet) => executor.run(slot, packet),
            kind::DISPATCH => {
                let end = *end.insert(start + u64::from(packet.global[0]));
                // Giving way for so short a time would cost a whole time slice on a busy machine.
                while (1..SHORT_TICKS).contains(&end.saturating_sub(ticks())) {}
                queue.wait_until(|| ticks() >= end)?
            }
            kind::BARRIER_AND => queue.wait_until(|| awaited().all(|is_done| is_done))?,
            kind::BARRIER_OR => queue.wait_until(|| awaited().any(|is_done| is_done))?,
            kind::VENDOR if packet.dimensions as u8 == BARRIER_VALUE && words[1] != 0 => queue
                .wait_until(|| {
                    let (have, want) = (value(words[1]) & words[3] as i64, words[2] as i64);
                    [have == want, have != want, have < want, have >= want][words[4] as usize % 4]
                })?,
            // The others hold PM4 commands, which flush caches or program counters.
            _ => {}
        }
        word_at(slot).store(kind::INVALID.into(), SeqCst);
        queue.read.store(index + 1, SeqCst);
        if packet.signal != 0 {
            let is_profiled = word_at(structure + PROPERTIES).load(SeqCst) & IS_PROFILED != 0;
            complete(packet.signal, is_profiled.then(|| [start, end.unwrap_or_else(ticks)]));
        }
    }
}

fn complete(signal: u64, times: Option<[u64; 2]>) {
    TIMES
        .into_iter()
        .zip(times.into_iter().flatten())
        .for_each(|(place, time)| long_at(signal + place).store(time, SeqCst));
    // The signal may be destroyed as soon as it changes.
    let event =
        (long_at(signal + MAILBOX).load(SeqCst) != 0).then(|| word_at(signal + EVENT).load(SeqCst));
    long_at(signal + VALUE).fetch_sub(1, SeqCst);
    event.into_iter().for_each(events::set);
}
