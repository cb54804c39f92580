//! What to draw of some lanes in a span: each event that is a pixel long, and the rest merged.

use std::thread;

use foldhash::HashMap;
use serde::Serialize;
use wavetap_base::threads::joined;

use super::Span;
use crate::Result;
use crate::index::event::value_of;
use crate::index::tree::{Node, Part};
use crate::index::{Index, Kind, Lane, Role};

pub const MOST_PIXELS: u32 = 1 << 20;
/// More than any slice on a screen has room for.
const LABEL_CHARS: usize = 200;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub span: Span,
    pub pixels: u32,
    /// Parts of the span that get as many pixels each.
    pub close_ups: &'a [Span],
}

impl View<'_> {
    pub fn even(span: Span, pixels: u32) -> Self {
        Self { span, pixels, close_ups: &[] }
    }
}

/// Each begins with its start after the span's, and its length.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Slice {
    /// Then the position in `names` of its longest event, doubled, plus 1 if that is unfinished; how
    /// many events it stands for; and how much of its length they cover, in percent.
    Events(i128, u64, u32, u64, u8),
    /// Then the least, the mean and the most.
    Values(i128, u64, f32, f32, f32),
}

#[derive(Serialize)]
pub struct Slices<'a> {
    /// Each one's label, and its number among its table's names.
    pub names: Vec<(&'a str, u32)>,
    pub lanes: Vec<Vec<Slice>>,
    /// Whether zooming in would show more.
    pub is_merged: bool,
}

/// Merges what is shorter than a cell and starts in the same one. Cells are counted from time 0, so
/// panning does not change them.
struct Merger<'a> {
    cell: u64,
    /// Spans that have shorter cells, each with that length.
    close_ups: &'a [(Span, u64)],
    /// The length and the end of the last slice's cell.
    open_cell: u64,
    cell_end: i64,
    merged: Vec<Node>,
}

fn cell_of(span: Span, pixels: u32) -> u64 {
    (span.end.abs_diff(span.start) / u64::from(pixels.clamp(2, MOST_PIXELS))).max(1)
}

impl<'a> Merger<'a> {
    fn new(cell: u64, close_ups: &'a [(Span, u64)]) -> Self {
        Self { cell, close_ups, open_cell: cell, cell_end: i64::MIN, merged: Vec::new() }
    }

    #[inline]
    fn cell_at(&self, node: &Node) -> u64 {
        let touched = self.close_ups.iter().filter(|(span, _)| node.touches(span.start, span.end));
        touched.fold(self.cell, |least, (_, cell)| least.min(*cell))
    }

    #[inline]
    fn add(&mut self, node: &Node, cell: u64) {
        let is_short = node.length() <= cell;
        match self.merged.last_mut() {
            Some(open) if is_short && node.start < self.cell_end && cell == self.open_cell => {
                open.absorb(node)
            }
            _ => {
                let left = cell - node.start.rem_euclid(cell as i64) as u64;
                self.open_cell = cell;
                self.cell_end = node.start.saturating_add_unsigned(if is_short { left } else { 0 });
                self.merged.push(*node);
            }
        }
    }

    /// Where events overlap, those that would be drawn under the last are only counted.
    fn hides(&mut self, node: &Node) -> bool {
        let reach = |last: &Node| last.end.saturating_add_unsigned(self.cell);
        let last =
            self.merged.last_mut().filter(|last| node.start < last.end && node.end <= reach(last));
        last.map(|last| last.count += node.count).is_some()
    }

    #[inline]
    fn visit(&mut self, part: Part, span: Span, role: Role) -> bool {
        let (node, can_split) = match part {
            Part::Node(node) => (*node, true),
            Part::Event(event) if role == Role::Values => {
                (Node::of(event, value_of(event.link) * event.length() as f64), false)
            }
            Part::Event(event) => (Node::of(event, event.length() as f64), false),
        };
        if !node.touches(span.start, span.end) || (role == Role::Crowded && self.hides(&node)) {
            return false;
        }
        let cell = self.cell_at(&node);
        if can_split && node.length() > cell {
            return true;
        }
        self.add(&node, cell);
        false
    }
}

/// Alternate lanes go to two threads. The browser leaves its core idle while it waits for the answer.
fn merge_all(index: &Index, lanes: &[&Lane], view: View) -> Result<Vec<Vec<Node>>> {
    let View { span, pixels, close_ups } = view;
    let close_ups = Vec::from_iter(close_ups.iter().map(|&span| (span, cell_of(span, pixels))));
    let merge = |lane: &&Lane| {
        let mut merger = Merger::new(cell_of(span, pixels), &close_ups);
        index.walk(lane, |part| merger.visit(part, span, lane.role))?;
        Ok(merger.merged)
    };
    let every_other =
        |first| -> Result<Vec<_>> { lanes.iter().skip(first).step_by(2).map(merge).collect() };
    let (even, odd) = thread::scope(|scope| {
        let odd = scope.spawn(|| every_other(1));
        (every_other(0), joined(odd))
    });
    let mut odd = odd?.into_iter();
    Ok(even?.into_iter().flat_map(|lane| [Some(lane), odd.next()]).flatten().collect())
}

pub fn of<'a>(index: &'a Index, view: View, lanes: &[usize]) -> Result<Slices<'a>> {
    let span = view.span;
    let mut answer = Slices { names: Vec::new(), lanes: Vec::new(), is_merged: false };
    let mut positions = HashMap::<(Kind, u32), u32>::default();
    let lanes = lanes.iter().map(|&number| index.lane(number)).collect::<Result<Vec<_>>>()?;
    for (lane, merged) in lanes.iter().zip(merge_all(index, &lanes, view)?) {
        answer.is_merged |= merged.iter().any(|node| node.count > 1);
        let slice = |node: &Node| {
            let (start, length) = (i128::from(node.start) - i128::from(span.start), node.length());
            if lane.role == Role::Values {
                let (least, most) = (value_of(node.least_link), value_of(node.most_link));
                let mean = if length == 0 {
                    most
                } else {
                    (node.weight / length as f64).max(least).min(most)
                };
                return Slice::Values(start, length, least as f32, mean as f32, most as f32);
            }
            let name = node.tag >> 1;
            let position = *positions.entry((lane.kind, name)).or_insert_with(|| {
                let label = index.name(lane.kind, name).label();
                let end = label.char_indices().nth(LABEL_CHARS).map_or(label.len(), |(at, _)| at);
                answer.names.push((&label[..end], name));
                answer.names.len() as u32 - 1
            });
            let cover = (100.0 * node.weight / length.max(1) as f64).min(100.0) as u8;
            Slice::Events(start, length, position << 1 | node.tag & 1, node.count, cover)
        };
        answer.lanes.push(merged.iter().map(slice).collect());
    }
    Ok(answer)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::index::tree::tests::planted;
    use crate::index::tree::walk;

    fn merged(file: &[u8], root: &Node, span: Span, pixels: u32) -> (Vec<Node>, usize) {
        let (mut merger, mut visits) = (Merger::new(cell_of(span, pixels), &[]), 0);
        let mut visit = |part: Part| {
            visits += 1;
            merger.visit(part, span, Role::Slices)
        };
        walk(file, root, &mut visit).unwrap();
        (merger.merged, visits)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]
        #[test]
        fn every_event_is_in_one_slice_and_long_ones_are_exact(
            spacing in prop::collection::vec((prop_oneof![30 => 0..9i64, 1 => 0..9000i64], prop_oneof![30 => 0..9i64, 1 => 0..9000i64]), 1..1500),
            pixels in 2..400u32,
        ) {
            let (events, file, root) = planted(&spacing);
            let span = Span { start: root.start, end: root.end };
            let ((slices, _), cell) = (merged(&file, &root, span, pixels), cell_of(span, pixels));
            prop_assert!(slices.len() as u64 <= 2 * (root.length() / cell + 2));
            let mut events = &events[..];
            for slice in slices {
                let own = events.split_off(..slice.count as usize).unwrap();
                prop_assert_eq!((slice.start, slice.end), (own[0].start, own[own.len() - 1].end));
                prop_assert_eq!(slice.weight, own.iter().map(|event| event.length() as f64).sum::<f64>());
                prop_assert!(slice.count == 1 || slice.length() <= 2 * cell);
            }
            prop_assert!(events.is_empty());
        }
    }

    #[test]
    fn a_close_up_keeps_each_of_its_events_and_loses_none_beside_it() {
        let (_, file, root) = planted(&[(3, 4); 10_000]);
        let (whole, close) = (Span { start: 0, end: 70_000 }, Span { start: 35_003, end: 35_140 });
        let close_ups = [(close, cell_of(close, 50))];
        let mut merger = Merger::new(cell_of(whole, 50), &close_ups);
        walk(&file, &root, &mut |part| merger.visit(part, whole, Role::Slices)).unwrap();
        let within = merger.merged.iter().filter(|slice| slice.touches(close.start, close.end));
        assert_eq!(Vec::from_iter(within.map(|slice| slice.count)), [1; 20]);
        assert_eq!(merger.merged.iter().map(|slice| slice.count).sum::<u64>(), 10_000);
        assert!(merger.merged.len() < 80);
    }

    #[test]
    fn the_work_of_a_view_follows_its_pixels() {
        let (_, file, root) = planted(&vec![(3, 4); 100_000]);
        for end in [700, 7_000, 70_000, 700_000] {
            let (_, visits) = merged(&file, &root, Span { start: 0, end }, 20);
            assert!(visits < 20 * 40, "{visits} to {end}");
        }
    }
}
