//! What to change, for each pattern. Padding is only advised after judging the padded request.

use crate::{Cost, Model, Pattern, Request};

/// A shorter stride is more likely an index that is scaled than a row of a tile.
const SHORTEST_ROW_BYTES: u64 = 32;

pub(crate) fn remedy(model: &Model, request: Request, pattern: Pattern) -> Option<String> {
    let (line, line_bytes, bytes) = (&model.line_name, model.line_bytes, request.bytes);
    Some(match pattern {
        Pattern::Coalesced | Pattern::Broadcast | Pattern::ConflictFree => return None,
        Pattern::Stride { stride_bytes } if stride_bytes.unsigned_abs() <= 16 * bytes => format!(
            "Each lane uses {bytes} of every {} bytes. Store the field in an array of its own \
             (a structure of arrays), or give neighbouring lanes neighbouring elements",
            stride_bytes.unsigned_abs()
        ),
        Pattern::Stride { .. } => {
            "Neighbouring lanes walk down a column. Let the thread's x index \
             choose the last dimension, transpose the data, or pass a tile through shared memory"
                .into()
        }
        Pattern::Misaligned { offset_bytes } => format!(
            "Start each wave on a multiple of {line_bytes} bytes: move the data {} bytes up, or pad \
             each row to such a multiple",
            line_bytes - offset_bytes
        ),
        Pattern::Rows { row_bytes, .. } if row_bytes < line_bytes => format!(
            "Each row fills only part of a {line}. Widen the block or tile in x, so that {} lanes \
             or more are contiguous",
            line_bytes.div_ceil(bytes)
        ),
        Pattern::Rows { .. } => format!(
            "Rows begin or end inside a {line}. Make the array's pitch and the tile's width \
             multiples of {line_bytes} bytes"
        ),
        Pattern::PartialBroadcast { .. } => format!(
            "Each address costs a {line}. Load the values once, as a contiguous tile in shared \
             memory, or widen the block in x so that a whole wave shares one address"
        ),
        Pattern::Divergent { .. } => {
            "Give the work to consecutive lanes, or pack the elements that are used together".into()
        }
        Pattern::Scattered => format!(
            "Sort or bin the indices, or reorder the data, so that a wave's lanes share {line}s"
        ),
        Pattern::Conflict { stride_bytes, .. } => {
            conflict_remedy(model, request, stride_bytes.map(i64::unsigned_abs))
        }
        Pattern::DivergentIndex => "Index the thread's array alike in every lane, unroll the loop \
             so that it stays in registers, or move it to shared memory"
            .into(),
        Pattern::Narrow => {
            format!("Pack the thread's array into words of {} bytes", model.word_bytes)
        }
    })
}

/// `extra` bytes after every `row` bytes.
#[derive(Clone, Copy)]
struct Padding {
    row: u64,
    extra: u64,
}

impl Padding {
    fn judge(self, model: &Model, request: Request) -> Cost {
        let first = request.active().map(|(_, address)| address).min().unwrap_or(0);
        let moved = |address: u64| {
            address.saturating_add(((address - first) / self.row).saturating_mul(self.extra))
        };
        let lanes: Vec<_> = request.lanes.iter().map(|address| address.map(moved)).collect();
        model.judge(Request { lanes: &lanes, ..request })
    }
}

fn conflict_remedy(model: &Model, request: Request, stride: Option<u64>) -> String {
    let all_banks = model.grouping(request).banks * model.word_bytes;
    let tile_row = stride.filter(|&stride| stride >= SHORTEST_ROW_BYTES);
    // Padding by whole accesses keeps them aligned.
    let step = request.bytes.next_power_of_two().max(model.word_bytes);
    let rows = tile_row.into_iter().chain([1, 2, 4, 8].map(|times| times * all_banks));
    let paddings = rows.flat_map(|row| {
        (1..all_banks / step).map(move |steps| Padding { row, extra: steps * step })
    });
    let best = paddings
        .map(|padding| (padding, padding.judge(model, request).excess()))
        .min_by_key(|&(_, excess)| excess);

    let before = model.judge(request).excess();
    let Some((Padding { row, extra }, left)) = best.filter(|&(_, left)| left * 2 <= before) else {
        return "Padding does not help. Swizzle the index (XOR the column with the row), or give \
                neighbouring lanes neighbouring words"
            .into();
    };
    let effect = match left {
        0 => "removes the conflict".into(),
        _ => format!("cuts the extra passes from {before} to {left}"),
    };
    let (elements, more) = (row / request.bytes, extra / request.bytes);
    if row % request.bytes != 0 || extra % request.bytes != 0 {
        format!("Pad every {row} bytes by {extra}, which {effect}")
    } else if Some(row) == tile_row {
        format!(
            "Pad each row of {row} bytes by {extra} ([{elements}] to [{}] for {}-byte elements), \
             which {effect}",
            elements + more,
            request.bytes
        )
    } else {
        let times = if more == 1 { String::new() } else { format!(" * {more}") };
        format!(
            "Pad every {row} bytes by {extra} (index i + i / {elements}{times} for {}-byte \
             elements), which {effect}",
            request.bytes
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Space;

    fn advised(model: &str, bytes: u64, address: fn(u64) -> u64) -> String {
        let model = Model::named(model).unwrap();
        let lanes: Vec<_> = (0..model.lanes as u64).map(|lane| Some(address(lane))).collect();
        let request = Request { space: Space::Shared, bytes, is_load: true, lanes: &lanes };
        remedy(model, request, Pattern::of(model, request)).unwrap()
    }

    #[test]
    fn the_least_padding_that_removes_a_conflict_is_advised() {
        for (advice, expected) in [
            (advised("nvidia", 4, |lane| 1024 + lane * 128), "[32] to [33] for 4-byte"),
            (advised("nvidia", 8, |lane| lane * 256), "[32] to [33] for 8-byte"),
            (advised("gfx90a", 16, |lane| lane * 128), "[8] to [9] for 16-byte"),
            // Two rows of a 16 x 16 block share a warp, so one more column would not be enough.
            (advised("nvidia", 4, |lane| lane % 16 * 64 + lane / 16 * 4), "[16] to [18]"),
            (advised("nvidia", 4, |lane| lane * 8), "index i + i / 32 for"),
        ] {
            assert!(advice.contains(expected), "{advice}");
            assert!(advice.ends_with("removes the conflict"), "{advice}");
        }
    }

    #[test]
    fn padding_is_not_advised_where_it_does_not_help() {
        let advice = advised("nvidia", 4, |lane| lane * lane * lane * 2_654_435_761 % 4093 * 4);
        assert!(!advice.contains("removes"), "{advice}");
    }
}
