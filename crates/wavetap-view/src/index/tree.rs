//! A lane's events in time order, under a tree whose nodes sum up all that is below them.
//!
//! Drawing stops at a node that fits in a pixel, so its cost follows pixels and not events. Each node
//! holds a checksum of its children, so damage is found by whoever reads that far.

use std::io;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use wavetap_base::sort::Record;

use super::arena::{Arena, SharedFile};
use super::event::{Event, NO_LINK};
use crate::{Error, Result};

const LEAF_EVENTS: u64 = 32;
const FAN_OUT: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize, Debug)]
#[repr(C)]
pub struct Node {
    /// The first start and the last end.
    pub start: i64,
    pub end: i64,
    pub least_link: i64,
    pub most_link: i64,
    /// The sum of lengths or, for samples, of each value times its length.
    pub weight: f64,
    pub count: u64,
    /// Of its children, in the file.
    pub(super) offset: u64,
    /// The length and the tag of the longest event.
    pub longest: f32,
    pub tag: u32,
    checksum: u32,
    bytes: u16,
    /// 0 if the children are events.
    height: u16,
}

impl Node {
    #[inline]
    pub fn of(event: &Event, weight: f64) -> Self {
        Self {
            start: event.start,
            end: event.end,
            least_link: if event.link == NO_LINK { i64::MAX } else { event.link },
            most_link: event.link,
            weight,
            count: 1,
            longest: event.length() as f32,
            tag: event.tag(),
            ..Self::zeroed()
        }
    }

    /// `later` must start no earlier.
    #[inline]
    pub fn absorb(&mut self, later: &Self) {
        self.end = self.end.max(later.end);
        self.least_link = self.least_link.min(later.least_link);
        self.most_link = self.most_link.max(later.most_link);
        self.weight += later.weight;
        self.count += later.count;
        if later.longest > self.longest {
            (self.longest, self.tag) = (later.longest, later.tag);
        }
    }

    pub fn length(&self) -> u64 {
        self.end.abs_diff(self.start)
    }

    pub fn touches(&self, start: i64, end: i64) -> bool {
        self.start <= end && start <= self.end
    }
}

pub enum Part<'a> {
    Node(&'a Node),
    Event(&'a Event),
}

/// Visits a tree in time order. It goes below a node only if `visit` returns true for it.
pub fn walk(file: &[u8], node: &Node, visit: &mut impl FnMut(Part) -> bool) -> Result<()> {
    if !visit(Part::Node(node)) {
        return Ok(());
    }
    let children = file.get(node.offset as usize..).and_then(|rest| rest.get(..node.bytes.into()));
    let children = children.filter(|bytes| crc32fast::hash(bytes) == node.checksum);
    let mut children = children.ok_or(Error::DamagedIndex)?;
    if node.height == 0 {
        let mut event = Event::default();
        while !children.is_empty() {
            event = Event::unpack(&event, &mut children);
            visit(Part::Event(&event));
        }
        return Ok(());
    }
    let children =
        children.chunks_exact(size_of::<Node>()).map(bytemuck::pod_read_unaligned::<Node>);
    children
        .filter(|child| child.height < node.height)
        .try_for_each(|child| walk(file, &child, visit))
}

/// An arena for each height, so that a view from afar reads few pages.
pub struct Levels<'a> {
    file: &'a SharedFile,
    arenas: Vec<Arena<'a>>,
}

impl<'a> Levels<'a> {
    pub fn new(file: &'a SharedFile) -> Self {
        Self { file, arenas: Vec::new() }
    }

    fn store(&mut self, sum: Node, height: usize, children: &[u8]) -> io::Result<Node> {
        while self.arenas.len() <= height {
            self.arenas.push(Arena::new(self.file));
        }
        let (offset, checksum) = (self.arenas[height].append(children)?, crc32fast::hash(children));
        Ok(Node { offset, checksum, bytes: children.len() as u16, height: height as u16, ..sum })
    }

    pub fn flush(&self) -> io::Result<()> {
        self.arenas.iter().try_for_each(Arena::flush)
    }
}

/// Builds a tree from the bottom, holding only its right edge.
#[derive(Default)]
pub struct TreeWriter {
    leaf: Option<Node>,
    packed: Vec<u8>,
    previous: Event,
    /// At each height, the nodes that have no parent yet.
    orphans: Vec<Vec<Node>>,
}

impl TreeWriter {
    /// Events must come by start.
    #[inline]
    pub fn push(&mut self, event: &Event, weight: f64, levels: &mut Levels) -> io::Result<()> {
        event.pack(&self.previous, &mut self.packed);
        self.previous = *event;
        let own = Node::of(event, weight);
        match &mut self.leaf {
            Some(leaf) => leaf.absorb(&own),
            None => self.leaf = Some(own),
        }
        match self.leaf.is_some_and(|leaf| leaf.count == LEAF_EVENTS) {
            true => self.close_leaf(levels),
            false => Ok(()),
        }
    }

    fn close_leaf(&mut self, levels: &mut Levels) -> io::Result<()> {
        let Some(leaf) = self.leaf.take() else { return Ok(()) };
        let leaf = levels.store(leaf, 0, &self.packed)?;
        self.packed.clear();
        self.previous = Event::default();
        self.adopt(leaf, levels)
    }

    fn adopt(&mut self, node: Node, levels: &mut Levels) -> io::Result<()> {
        let height = usize::from(node.height);
        if self.orphans.len() == height {
            self.orphans.push(Vec::new());
        }
        self.orphans[height].push(node);
        match self.orphans[height].len() {
            FAN_OUT => self.close_level(height, levels),
            _ => Ok(()),
        }
    }

    fn close_level(&mut self, height: usize, levels: &mut Levels) -> io::Result<()> {
        let Some((&(mut sum), rest)) = self.orphans[height].split_first() else { return Ok(()) };
        rest.iter().for_each(|node| sum.absorb(node));
        let parent = levels.store(sum, height + 1, bytemuck::cast_slice(&self.orphans[height]))?;
        self.orphans[height].clear();
        self.adopt(parent, levels)
    }

    /// The root, unless there were no events.
    pub fn finish(mut self, levels: &mut Levels) -> io::Result<Option<Node>> {
        self.close_leaf(levels)?;
        let mut height = 0;
        while let Some(nodes) = self.orphans.get(height) {
            if let ([root], true) = (&nodes[..], height + 1 == self.orphans.len()) {
                return Ok(Some(*root));
            }
            self.close_level(height, levels)?;
            height += 1;
        }
        Ok(None)
    }
}

#[cfg(test)]
pub mod tests {
    use std::io::Read;

    use proptest::prelude::*;

    use super::*;

    /// The file and the root of a tree of events that have these gaps and lengths.
    pub fn planted(spacing: &[(i64, i64)]) -> (Vec<Event>, Vec<u8>, Node) {
        let shared = SharedFile::new(tempfile::tempfile().unwrap());
        let (mut levels, mut writer) = (Levels::new(&shared), TreeWriter::default());
        let (mut events, mut end) = (Vec::new(), 0);
        for (row, (gap, length)) in (0..).zip(spacing) {
            let start = end + gap;
            end = start + length;
            events.push(Event { start, end, row, link: row as i64, ..Event::default() });
            writer.push(&events[row as usize], *length as f64, &mut levels).unwrap();
        }
        let root = writer.finish(&mut levels).unwrap().unwrap();
        levels.flush().unwrap();
        let mut file = Vec::new();
        (&shared.file).read_to_end(&mut file).unwrap();
        (events, file, root)
    }

    fn all_events(file: &[u8], root: &Node) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        walk(file, root, &mut |part| {
            if let Part::Event(event) = part {
                events.push(*event);
            }
            true
        })?;
        Ok(events)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]
        #[test]
        fn a_tree_gives_back_its_events_and_their_sum(count in prop_oneof![1..3000usize, Just(32), Just(256), Just(257), Just(2048)]) {
            let (events, file, root) = planted(&vec![(3, 4); count]);
            prop_assert!(all_events(&file, &root).unwrap() == events);
            prop_assert_eq!((root.start, root.end, root.count, root.weight), (3, 7 * count as i64, count as u64, 4.0 * count as f64));
        }
    }

    #[test]
    fn a_flipped_bit_is_an_error_and_not_another_time() {
        let (_, mut file, root) = planted(&[(3, 4); 1000]);
        file[40] ^= 1;
        assert!(matches!(all_events(&file, &root), Err(Error::DamagedIndex)));
    }
}
