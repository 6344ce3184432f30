//! Pipeline: 100 million pairs through three shuffles, with a [`step`] after each of the first two.
//!
//! The answer is one [`Tally::pair`] for each pair.

use crate::{Tally, share};

pub(crate) const PAIRS: usize = 100_000_000;

/// The pairs. Each follows from its position, which costs less than reading it from memory would.
#[derive(Clone, Copy)]
pub struct Input {
    /// How many there are.
    pub len: usize,
}

impl Input {
    /// The positions that source `index` of `count` reads, each to be given to [`pair`].
    pub fn positions(self, index: usize, count: usize) -> std::ops::Range<usize> {
        share(self.len, index, count)
    }

    /// The `(key, value)` pairs that source `index` of `count` reads.
    pub fn part(self, index: usize, count: usize) -> impl Iterator<Item = (u64, u64)> + use<> {
        self.positions(index, count).map(pair)
    }
}

/// The `(key, value)` at a position.
#[inline]
pub fn pair(position: usize) -> (u64, u64) {
    (position as u64, position as u64 * 3)
}

/// The user logic of both middle stages: a pair's new value. The key stays.
#[inline]
pub fn step(key: u64, value: u64) -> u64 {
    value.rotate_left(7).wrapping_add(key)
}

pub(crate) fn reference(input: Input, tally: &mut Tally) -> usize {
    for (key, value) in input.part(0, 1) {
        tally.pair(key, step(key, step(key, value)));
    }
    input.len
}
