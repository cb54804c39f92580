//! Tells agents which kernels and ranges are chosen for counting or inspection.

use std::io;
use std::ops::RangeInclusive;
use std::os::unix::net::UnixListener;
use std::thread::{self, JoinHandle};

use regex::Regex;
use rustix::net::{Shutdown, shutdown};
use wavetap_base::words::Examples;
use wavetap_base::{names, text};
pub use wavetap_summary::collectives::NAMES as COLLECTIVES;
use wavetap_summary::collectives::is_collective;
use wavetap_wire::Settings;
use wavetap_wire::counting::{self, Selection, Subject};

use crate::meeting::Meeting;

const NAMES_TO_SHOW: usize = 8;

/// The words for what is done to a chosen launch.
#[derive(Clone, Copy)]
pub struct Purpose {
    done: &'static str,
    why_not_collectives: &'static str,
    if_none_launched: &'static str,
}

impl Purpose {
    pub fn of(settings: &Settings) -> Option<Self> {
        let counting = Self {
            done: "counted",
            why_not_collectives: "a collective that is serialised or replayed would wait for its peers for ever",
            if_none_launched: "If the program uses another device than the counters were planned for, \
                               name it with --architecture.",
        };
        let inspecting = Self {
            done: "inspected",
            why_not_collectives: "waiting for one could keep its peers from being launched",
            if_none_launched: "--memory sees CUDA kernels on an NVIDIA GPU, HIP kernels on an AMD GPU, and \
                               with --simulate OpenCL kernels on Oclgrind.",
        };
        (settings.counting.as_ref().map(|_| counting))
            .or(settings.memory.as_ref().map(|_| inspecting))
    }
}

/// Which launches to count or inspect. All of these must hold.
#[derive(Clone, Default)]
pub struct Choice {
    pub kernels: Option<Regex>,
    pub excluded_kernels: Option<Regex>,
    pub range: Option<Regex>,
    /// Of each kernel, from 1. Empty for all.
    pub launches: Vec<RangeInclusive<u64>>,
}

impl Choice {
    pub(crate) fn selection(&self) -> Selection {
        Selection { by_range: self.range.is_some(), launches: self.launches.clone() }
    }

    pub fn wants_kernel(&self, mangled: &str, demangled: &str) -> bool {
        let matches = |pattern: &Regex| pattern.is_match(demangled) || pattern.is_match(mangled);
        self.kernels.as_ref().is_none_or(matches)
            && !self.excluded_kernels.as_ref().is_some_and(matches)
    }
}

#[derive(Default)]
struct Seen {
    kernels: Examples<NAMES_TO_SHOW>,
    collectives: Examples<NAMES_TO_SHOW>,
    ranges: Examples<NAMES_TO_SHOW>,
    chose_kernel: bool,
    chose_range: bool,
}

impl Seen {
    fn choose(&mut self, choice: &Choice, subject: Subject, name: &str) -> bool {
        if subject == Subject::Range {
            let chosen = choice.range.as_ref().is_some_and(|range| range.is_match(name));
            self.ranges.add(name);
            self.chose_range |= chosen;
            return chosen;
        }
        let demangled = names::demangle(name);
        let (wanted, short) = (choice.wants_kernel(name, &demangled), names::short(&demangled));
        let is_collective = is_collective(&demangled);
        if wanted && is_collective { &mut self.collectives } else { &mut self.kernels }.add(&short);
        self.chose_kernel |= wanted;
        wanted && !is_collective
    }

    fn warnings(&self, choice: &Choice, purpose: Purpose, any_chosen: bool) -> Vec<String> {
        let Purpose { done, why_not_collectives, if_none_launched } = purpose;
        let collectives = self.collectives.list().map(|names| {
            format!("Collectives were not {done}, since {why_not_collectives}: {names}.")
        });
        let none_chosen = match (&choice.range, self.kernels.list()) {
            (Some(range), _) if !self.chose_range => Some(format!(
                "No kernel was {done}, since no range matched --range {range}. The ranges were: {}.",
                self.ranges.list().unwrap_or("none".into())
            )),
            (Some(range), None) if !self.chose_kernel => {
                Some(format!("No kernel that can be {done} was launched within --range {range}."))
            }
            (None, None) if !self.chose_kernel => {
                Some(format!("No kernel that can be {done} was launched. {if_none_launched}"))
            }
            (_, Some(names)) if !self.chose_kernel => Some(format!(
                "No kernel was {done}, since none has a chosen name. The kernels were: {names}."
            )),
            _ if !any_chosen && !choice.launches.is_empty() => Some(format!(
                "No kernel was {done}, since none was launched as often as --launches needs."
            )),
            _ => None,
        };
        collectives.into_iter().chain(none_chosen).collect()
    }
}

pub struct Chooser {
    listener: UnixListener,
    purpose: Purpose,
    thread: JoinHandle<(Seen, Choice)>,
}

impl Chooser {
    pub fn start(choice: &Choice, purpose: Purpose, meeting: &Meeting) -> io::Result<Self> {
        let listener = meeting.listen(&counting::chooser_path(meeting.agents()))?;
        let (questions, choice) = (listener.try_clone()?, choice.clone());
        let serve = move || {
            let mut seen = Seen::default();
            while let Ok((stream, _)) = questions.accept() {
                let choose =
                    |subject, name: &[u8]| seen.choose(&choice, subject, &text::of_bytes(name));
                let _ = counting::answer(stream, choose);
            }
            (seen, choice)
        };
        // Demangling recurses deeply.
        let thread =
            thread::Builder::new().name("chooser".into()).stack_size(32 << 20).spawn(serve)?;
        Ok(Self { listener, purpose, thread })
    }

    /// Gives warnings about what was skipped, and about a choice that nothing met.
    pub fn finish(self, any_chosen: bool) -> Vec<String> {
        let _ = shutdown(&self.listener, Shutdown::Read);
        let (seen, choice) = self.thread.join().unwrap_or_default();
        seen.warnings(&choice, self.purpose, any_chosen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_only_resembles_a_collective_is_chosen() {
        let is_chosen = |name| Seen::default().choose(&Choice::default(), Subject::Kernel, name);
        assert_eq!(
            ["_Z10asyncClearPf", "_Z23ncclDevKernel_AllReducePv"].map(is_chosen),
            [true, false]
        );
    }
}
