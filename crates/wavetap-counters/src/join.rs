//! Decides which dispatch of the first run gets each of a later pass's values, and lists the rest.

use foldhash::HashMap;
use wavetap_store::schema::unmatched;

pub use crate::align::{Dispatch, identity};
use crate::align::{Match, align};

const MISSING: &str = "the pass lacks it";
const AMBIGUOUS: &str =
    "the program launched different kernels in this pass, and several of them could be this one";
const NOT_COUNTED: &str = "the pass ran it without counting it";
const ONLY_IN_PASS: &str = "only this pass has it";
const ONLY_COUNTED_IN_PASS: &str = "only this pass counted it";

#[derive(Default)]
pub struct Run {
    /// In launch order within each queue.
    pub dispatches: Vec<Dispatch>,
    names: HashMap<u64, String>,
}

#[derive(Default)]
pub struct Joined<'a> {
    /// Positions in the first run and in the pass, of each dispatch that both surely counted.
    pub pairs: Vec<(usize, usize)>,
    /// The keys of the first run's other counted dispatches, whose values in this pass are null.
    pub blanks: Vec<(i64, i64)>,
    /// Why each of those is null, and what only the pass counted.
    pub unmatched: Vec<unmatched::Row<'a>>,
    pass: i64,
}

impl Run {
    pub fn push(&mut self, dispatch: Dispatch, kernel: &str) {
        self.names.entry(dispatch.identity).or_insert_with(|| kernel.into());
        self.dispatches.push(dispatch);
    }

    pub fn counted(&self) -> impl Iterator<Item = &Dispatch> {
        self.dispatches.iter().filter(|dispatch| !dispatch.is_landmark)
    }

    pub fn join<'a>(&'a self, rerun: &'a Self, pass: i64) -> Joined<'a> {
        let alignment = align(&self.dispatches, &rerun.dispatches);
        let mut joined = Joined { pass, ..Default::default() };
        for (at, (ours, found)) in self.dispatches.iter().zip(alignment.matches).enumerate() {
            let kernel = &self.names[&ours.identity];
            match (found, ours.is_landmark) {
                (Match::Found(theirs), false) if !rerun.dispatches[theirs].is_landmark => {
                    joined.pairs.push((at, theirs))
                }
                (Match::Found(theirs), true) if !rerun.dispatches[theirs].is_landmark => {
                    joined.list(Some(ours.key), kernel, ONLY_COUNTED_IN_PASS)
                }
                (_, true) => {}
                (Match::Found(_), _) => joined.leave_blank(ours.key, kernel, NOT_COUNTED),
                (Match::Missing, _) => joined.leave_blank(ours.key, kernel, MISSING),
                (Match::Ambiguous, _) => joined.leave_blank(ours.key, kernel, AMBIGUOUS),
            }
        }
        let extra = alignment.pass_only.iter().map(|&at| &rerun.dispatches[at]);
        for theirs in extra.filter(|theirs| !theirs.is_landmark) {
            joined.list(None, &rerun.names[&theirs.identity], ONLY_IN_PASS);
        }
        joined
    }

    /// The outcome of a pass that gave no values at all.
    pub fn without<'a>(&'a self, pass: i64, reason: &'a str) -> Joined<'a> {
        let mut joined = Joined { pass, ..Default::default() };
        for ours in self.counted() {
            joined.leave_blank(ours.key, &self.names[&ours.identity], reason);
        }
        joined
    }
}

impl<'a> Joined<'a> {
    fn list(&mut self, key: Option<(i64, i64)>, kernel: &'a str, reason: &'a str) {
        let (process, dispatch_id) = key.unzip();
        self.unmatched.push(unmatched::Row {
            process,
            dispatch_id,
            pass: self.pass,
            kernel,
            reason,
        });
    }

    fn leave_blank(&mut self, key: (i64, i64), kernel: &'a str, reason: &'a str) {
        self.blanks.push(key);
        self.list(Some(key), kernel, reason);
    }
}
