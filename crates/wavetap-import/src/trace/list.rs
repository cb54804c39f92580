//! Events in a tenth of the memory. All but their times and ids repeats, and is kept once.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

use super::numbers::{NONE, Numbers};
use super::{Name, Span};

/// An event that has `N` numbers of its own, beside its times.
pub trait Event<const N: usize>: Copy + Eq + Hash {
    /// Kept apart too, so that many names do not make as many patterns.
    fn name(&mut self) -> Option<&mut Name> {
        None
    }

    fn own(&mut self) -> (&mut Span, [&mut Option<i64>; N]);
}

pub struct List<E, const N: usize> {
    length: usize,
    starts: Numbers,
    durations: Numbers,
    names: Numbers,
    numbers: [Numbers; N],
    /// Positions in `patterns`.
    pattern_of: Numbers,
    /// Events with their own parts cleared.
    patterns: Vec<E>,
    position_of: HashMap<E, usize>,
    /// It is tried first, which spares hashing.
    last_pattern: usize,
}

impl<E, const N: usize> Default for List<E, N> {
    fn default() -> Self {
        Self {
            length: 0,
            starts: Numbers::default(),
            durations: Numbers::default(),
            names: Numbers::default(),
            numbers: std::array::from_fn(|_| Numbers::default()),
            pattern_of: Numbers::default(),
            patterns: Vec::new(),
            position_of: HashMap::default(),
            last_pattern: 0,
        }
    }
}

impl<E: Event<N>, const N: usize> List<E, N> {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    #[inline]
    fn set(&mut self, position: usize, mut event: E) {
        self.names.set(position, event.name().map(std::mem::take).unwrap_or_default().number());
        let (span, numbers) = event.own();
        let Span { start, end } = std::mem::take(span);
        self.starts.set(position, start);
        self.durations.set(position, end.wrapping_sub(start));
        for (column, own) in self.numbers.iter_mut().zip(numbers) {
            column.set(position, own.take().unwrap_or(NONE));
        }
        if self.patterns.get(self.last_pattern) != Some(&event) {
            self.last_pattern = *self.position_of.entry(event).or_insert_with(|| {
                self.patterns.push(event);
                self.patterns.len() - 1
            });
        }
        self.pattern_of.set(position, self.last_pattern as i64);
    }

    pub fn push(&mut self, event: E) {
        self.set(self.length, event);
        self.length += 1;
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> E {
        let mut event = self.patterns[self.pattern_of.get(position) as usize];
        if let Some(name) = event.name() {
            *name = Name::from_number(self.names.get(position));
        }
        let (span, numbers) = event.own();
        *span = self.span(position);
        for (own, column) in numbers.into_iter().zip(&self.numbers) {
            *own = Some(column.get(position)).filter(|&number| number != NONE);
        }
        event
    }

    #[inline(always)]
    pub fn span(&self, position: usize) -> Span {
        let start = self.starts.get(position);
        Span { start, end: start.wrapping_add(self.durations.get(position)) }
    }

    /// What events share, without their names, times and ids. Some may be of events that have since changed.
    pub fn patterns(&self) -> &[E] {
        &self.patterns
    }

    pub fn iter(&self) -> impl Iterator<Item = E> {
        (0..self.len()).map(|position| self.get(position))
    }

    #[inline]
    pub fn update<T>(&mut self, position: usize, change: impl FnOnce(&mut E) -> T) -> T {
        let before = self.get(position);
        let mut event = before;
        let result = change(&mut event);
        if event != before {
            self.last_pattern = self.pattern_of.get(position) as usize;
            self.set(position, event);
        }
        result
    }

    pub fn update_all(&mut self, mut change: impl FnMut(&mut E)) {
        (0..self.len()).for_each(|position| self.update(position, &mut change));
    }

    fn choose(&mut self, positions: &[u32]) {
        let columns =
            [&mut self.starts, &mut self.durations, &mut self.names, &mut self.pattern_of];
        columns.into_iter().chain(&mut self.numbers).for_each(|column| column.choose(positions));
        self.length = positions.len();
    }

    pub fn retain(&mut self, keeps: impl Fn(Span) -> bool) {
        self.choose(&Vec::from_iter(
            (0..self.length as u32).filter(|&at| keeps(self.span(at as usize))),
        ));
    }

    /// By their starts, and outer ones first.
    pub fn sort(&mut self) {
        let mut positions = Vec::from_iter(0..self.length as u32);
        positions.sort_by_key(|&position| {
            let span = self.span(position as usize);
            (span.start, Reverse(span.end))
        });
        if !positions.is_sorted() {
            self.choose(&positions);
        }
    }
}
