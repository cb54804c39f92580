//! Names the shape of one request's addresses.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::judge::merged;
use crate::{Model, Request, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Pattern {
    Coalesced,
    Broadcast,
    ConflictFree,
    /// Most neighbouring lanes are this far apart.
    Stride {
        stride_bytes: i64,
    },
    /// Contiguous, but starting this far into a line.
    Misaligned {
        offset_bytes: u64,
    },
    /// Contiguous stretches of equal length, with gaps between them.
    Rows {
        rows: usize,
        row_bytes: u64,
    },
    /// Lanes share a few addresses, which lie apart.
    PartialBroadcast {
        addresses: usize,
    },
    /// Contiguous, but for the lanes that are inactive.
    Divergent {
        active_lanes: usize,
    },
    Scattered,
    Conflict {
        ways: u64,
        stride_bytes: Option<i64>,
    },
    /// Lanes are at different offsets of their local memory.
    DivergentIndex,
    /// A local access that is narrower than the words in which lanes are interleaved.
    Narrow,
}

impl Pattern {
    pub fn of(model: &Model, request: Request) -> Self {
        let first = request.active().next().map(|(_, address)| address);
        let uniform = request.active().all(|(_, address)| Some(address) == first);
        let active_lanes = request.active().count();
        if model.judge(request).excess() == 0 {
            return match request.space {
                Space::Global | Space::Shared if uniform && active_lanes > 1 => Self::Broadcast,
                Space::Global | Space::Local => Self::Coalesced,
                Space::Shared => Self::ConflictFree,
            };
        }
        match request.space {
            Space::Global => Self::of_wasteful_global(model, request),
            Space::Shared => Self::Conflict {
                ways: model.passes(request).map(|group| group.used).max().unwrap_or(0),
                stride_bytes: usual_stride(request),
            },
            Space::Local if !uniform => Self::DivergentIndex,
            Space::Local if request.bytes < model.word_bytes => Self::Narrow,
            Space::Local => Self::Divergent { active_lanes },
        }
    }

    fn of_wasteful_global(model: &Model, request: Request) -> Self {
        let runs = merged(request.active().map(|(_, address)| request.span(address)));
        if let [run] = &runs[..] {
            return Self::Misaligned { offset_bytes: run.start % model.line_bytes };
        }
        let active: Vec<_> = request.active().collect();
        let dense = |step: &(i128, i128)| step.1.abs() == step.0 * i128::from(request.bytes);
        if steps(&active).all(|step| dense(&step)) {
            return Self::Divergent { active_lanes: active.len() };
        }
        let stride = usual_stride(request).filter(|stride| stride.unsigned_abs() > request.bytes);
        let row_bytes = runs.iter().map(|run| run.end - run.start).max().unwrap_or(0);
        let full_rows = runs.iter().filter(|run| run.end - run.start == row_bytes).count();
        match stride {
            _ if row_bytes == request.bytes && runs.len() * 4 <= active.len() => {
                Self::PartialBroadcast { addresses: runs.len() }
            }
            Some(stride_bytes) => Self::Stride { stride_bytes },
            None if row_bytes > request.bytes && full_rows + 1 >= runs.len() => {
                Self::Rows { rows: runs.len(), row_bytes }
            }
            None => Self::Scattered,
        }
    }
}

/// From each active lane to the next: how many lanes, and how many bytes.
fn steps(active: &[(usize, u64)]) -> impl Iterator<Item = (i128, i128)> {
    active.windows(2).map(|pair| {
        ((pair[1].0 - pair[0].0) as i128, i128::from(pair[1].1) - i128::from(pair[0].1))
    })
}

/// The distance from a lane's address to the next lane's, if most agree on it. A wave that holds
/// several rows of a block jumps elsewhere at the end of each. Lanes that share an address have no say.
fn usual_stride(request: Request) -> Option<i64> {
    let active: Vec<_> = request.active().collect();
    let (mut votes, mut voters) = (BTreeMap::<i128, usize>::new(), 0);
    for (lanes, bytes) in steps(&active).filter(|&(_, bytes)| bytes != 0) {
        voters += 1;
        if bytes % lanes == 0 {
            *votes.entry(bytes / lanes).or_default() += 1;
        }
    }
    let (stride, _) = votes.into_iter().find(|&(_, votes)| votes * 2 > voters)?;
    stride.try_into().ok()
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Coalesced => write!(out, "coalesced"),
            Self::Broadcast => write!(out, "broadcast"),
            Self::ConflictFree => write!(out, "conflict-free"),
            Self::Stride { stride_bytes } => write!(out, "stride of {stride_bytes} bytes"),
            Self::Misaligned { offset_bytes } => write!(out, "misaligned by {offset_bytes} bytes"),
            Self::Rows { rows, row_bytes } => {
                write!(out, "{rows} separate rows of {row_bytes} bytes")
            }
            Self::Divergent { active_lanes } => {
                write!(out, "divergent, with gaps between {active_lanes} active lanes")
            }
            Self::PartialBroadcast { addresses } => {
                write!(out, "broadcast of {addresses} separate addresses")
            }
            Self::Scattered => write!(out, "scattered"),
            Self::Conflict { ways, stride_bytes: None } => write!(out, "{ways}-way conflict"),
            Self::Conflict { ways, stride_bytes: Some(stride) } => {
                write!(out, "{ways}-way conflict, stride of {stride} bytes")
            }
            Self::DivergentIndex => write!(out, "index differs between lanes"),
            Self::Narrow => write!(out, "narrower than a word"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(space: Space, address: impl Fn(u64) -> Option<u64>) -> String {
        let lanes: Vec<_> = (0..32).map(address).collect();
        Pattern::of(&Model::all()[0], Request { space, bytes: 4, is_load: true, lanes: &lanes })
            .to_string()
    }

    #[test]
    fn global_patterns_are_told_apart() {
        let global = |address: fn(u64) -> u64| named(Space::Global, |lane| Some(address(lane)));
        assert_eq!(global(|lane| lane * 4), "coalesced");
        assert_eq!(global(|lane| (lane ^ 5) * 4), "coalesced");
        assert_eq!(global(|_| 64), "broadcast");
        assert_eq!(global(|lane| lane * 32), "stride of 32 bytes");
        assert_eq!(global(|lane| 4096 - lane * 8), "stride of -8 bytes");
        assert_eq!(global(|lane| lane % 16 * 4096 + lane / 16 * 4), "stride of 4096 bytes");
        assert_eq!(global(|lane| lane / 16 * 4096), "broadcast of 2 separate addresses");
        assert_eq!(global(|lane| lane * 4 + 12), "misaligned by 12 bytes");
        assert_eq!(global(|lane| lane / 4 * 4096 + lane % 4 * 4), "8 separate rows of 16 bytes");
        assert_eq!(global(|lane| lane * lane * 68 % 9001 * 4), "scattered");
        assert_eq!(
            named(Space::Global, |lane| (lane % 2 == 0).then_some(lane * 4)),
            "divergent, with gaps between 16 active lanes"
        );
    }

    #[test]
    fn shared_and_local_patterns_are_told_apart() {
        assert_eq!(named(Space::Shared, |lane| Some(lane * 132)), "conflict-free");
        assert_eq!(
            named(Space::Shared, |lane| Some(lane * 128)),
            "32-way conflict, stride of 128 bytes"
        );
        assert_eq!(named(Space::Local, |_| Some(8)), "coalesced");
        assert_eq!(named(Space::Local, |lane| Some(lane % 4 * 4)), "index differs between lanes");
    }
}
