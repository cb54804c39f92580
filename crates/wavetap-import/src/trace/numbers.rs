//! A list of numbers that takes little memory where neighbours are close, as the times and ids of events are.

/// Stands for a number that is not known. It does not count as far from the others.
pub const NONE: i64 = i64::MIN;
const BLOCK: usize = 256;

/// Each number's distance from its block's base, in the narrowest type that holds them all.
enum Offsets {
    Zero,
    Short(Box<[i16; BLOCK]>),
    Medium(Box<[i32; BLOCK]>),
    /// The numbers themselves.
    Whole(Box<[i64; BLOCK]>),
}

struct Block {
    base: i64,
    offsets: Offsets,
}

#[derive(Default)]
pub struct Numbers(Vec<Block>);

/// The type's least value stands for `NONE`.
#[inline]
fn narrow<T: TryFrom<i64> + PartialEq>(number: i64, base: i64, least: T) -> Option<T> {
    if number == NONE {
        return Some(least);
    }
    T::try_from(number.checked_sub(base)?).ok().filter(|offset| *offset != least)
}

impl Block {
    #[inline]
    fn get(&self, at: usize) -> i64 {
        let widen =
            |offset: i64, least: i64| if offset == least { NONE } else { self.base + offset };
        match &self.offsets {
            Offsets::Zero => self.base,
            Offsets::Short(offsets) => widen(offsets[at].into(), i16::MIN.into()),
            Offsets::Medium(offsets) => widen(offsets[at].into(), i32::MIN.into()),
            Offsets::Whole(numbers) => numbers[at],
        }
    }

    /// `None` if it does not fit.
    #[inline]
    fn set(&mut self, at: usize, number: i64) -> Option<()> {
        match &mut self.offsets {
            Offsets::Zero => (number == self.base).then_some(())?,
            Offsets::Short(offsets) => offsets[at] = narrow(number, self.base, i16::MIN)?,
            Offsets::Medium(offsets) => offsets[at] = narrow(number, self.base, i32::MIN)?,
            Offsets::Whole(numbers) => numbers[at] = number,
        }
        Some(())
    }

    /// Takes the next wider type, to make room for `number`.
    #[cold]
    fn widen(&mut self, number: i64) {
        self.offsets = match &self.offsets {
            Offsets::Zero if self.base == NONE => {
                self.base = number;
                Offsets::Short(Box::new([i16::MIN; BLOCK]))
            }
            Offsets::Zero => Offsets::Short(Box::new([0; BLOCK])),
            Offsets::Short(offsets) => Offsets::Medium(Box::new(
                offsets.map(|offset| if offset == i16::MIN { i32::MIN } else { offset.into() }),
            )),
            _ => Offsets::Whole(Box::new(std::array::from_fn(|at| self.get(at)))),
        };
    }
}

impl Numbers {
    #[inline]
    pub fn get(&self, position: usize) -> i64 {
        self.0[position / BLOCK].get(position % BLOCK)
    }

    /// `position` may be one past the last that was set.
    #[inline]
    pub fn set(&mut self, position: usize, number: i64) {
        let Some(block) = self.0.get_mut(position / BLOCK) else {
            return self.0.push(Block { base: number, offsets: Offsets::Zero });
        };
        while block.set(position % BLOCK, number).is_none() {
            block.widen(number);
        }
    }

    /// Keeps only the numbers at these positions, in this order.
    pub fn choose(&mut self, positions: &[u32]) {
        let mut chosen = Self::default();
        for (to, &from) in positions.iter().enumerate() {
            chosen.set(to, self.get(from as usize));
        }
        *self = chosen;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_numbers_are_given_back_whatever_was_set_before() {
        let edges = [NONE, 0, 1, -1, 32_767, -32_768, 1 << 31, -1 << 31, i64::MAX, NONE + 1];
        for (first, second) in
            edges.into_iter().flat_map(|first| edges.map(|second| (first, second)))
        {
            let (mut numbers, mut plain) = (Numbers::default(), vec![first; 2 * BLOCK]);
            (0..plain.len()).for_each(|position| numbers.set(position, first));
            for (position, number) in (250..).zip([second].into_iter().chain(edges)) {
                numbers.set(position, number);
                plain[position] = number;
                assert!(
                    (0..plain.len()).map(|at| numbers.get(at)).eq(plain.iter().copied()),
                    "{first} {second}"
                );
            }
        }
    }
}
