//! Keyed sum: route 50 million pairs by key, and add up the values of each of a million keys.
//!
//! The answer is one [`Tally::sum`] for each distinct key.

use std::collections::HashMap;
use std::ops::Range;

use crate::{GOLDEN, Tally, mix, share};

pub(crate) const PAIRS: usize = 50_000_000;
const KEYS: u64 = 1_000_000;

/// The pairs. Each is a few multiplications of its position, in place of 800 MB to read.
#[derive(Clone, Copy)]
pub struct Input {
    /// How many there are.
    pub len: usize,
}

impl Input {
    /// The positions that source `index` of `count` reads, each to be given to [`pair`].
    pub fn positions(self, index: usize, count: usize) -> Range<usize> {
        share(self.len, index, count)
    }

    /// The `(key, value)` pairs that source `index` of `count` reads.
    pub fn part(self, index: usize, count: usize) -> impl Iterator<Item = (u64, u64)> + use<> {
        self.positions(index, count).map(pair)
    }
}

/// The `(key, value)` at a position. Keys are drawn uniformly and scattered over all 64 bits, so
/// that no engine can index an array by them.
#[inline]
pub fn pair(position: usize) -> (u64, u64) {
    let random = mix(position as u64);
    let rank = ((random >> 32) * KEYS) >> 32;
    let key = (rank + 1).wrapping_mul(GOLDEN);
    (key ^ (key >> 32), random & 0xffff)
}

pub(crate) fn reference(input: Input, tally: &mut Tally) -> usize {
    let mut sums = HashMap::<u64, u64>::new();
    for (key, value) in input.part(0, 1) {
        *sums.entry(key).or_default() += value;
    }
    sums.into_iter().for_each(|(key, sum)| tally.sum(key, sum));
    input.len
}
