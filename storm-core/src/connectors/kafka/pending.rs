//! The offsets of one partition that have been emitted and not acked.
//!
//! It lists offsets and never counts them off, so gaps are of no concern, and its size follows the
//! number that are unacked however far one of them is left behind.

use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Pending {
    /// Ascending, each with whether it is acked. The first is not.
    offsets: VecDeque<(i64, bool)>,
    acked: usize,
}

impl Pending {
    #[inline]
    pub(super) fn push(&mut self, offset: i64) {
        self.offsets.push_back((offset, false));
    }

    #[inline]
    pub(super) fn oldest(&self) -> Option<i64> {
        self.offsets.front().map(|&(offset, _)| offset)
    }

    #[inline]
    pub(super) fn ack(&mut self, offset: i64) {
        if self.oldest() == Some(offset) {
            self.offsets.pop_front();
            while self.offsets.pop_front_if(|(_, acked)| *acked).is_some() {
                self.acked -= 1;
            }
        } else if let Ok(at) = self.offsets.binary_search_by_key(&offset, |&(offset, _)| offset) {
            self.offsets[at].1 = true;
            self.acked += 1;
            if self.acked > self.offsets.len() / 2 {
                self.offsets.retain(|&(_, acked)| !acked);
                self.acked = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::Pending;

    #[test]
    fn the_oldest_is_the_least_unacked_whatever_the_gaps_and_order() {
        for seed in 0..50 {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            let (mut pending, mut model, mut next) = (Pending::default(), BTreeSet::new(), 0);
            for _ in 0..1000 {
                if model.is_empty() || rng.random_bool(0.55) {
                    next += rng.random_range(1..4);
                    pending.push(next);
                    model.insert(next);
                } else {
                    let offset = *model.iter().nth(rng.random_range(0..model.len())).unwrap();
                    pending.ack(offset);
                    model.remove(&offset);
                }
                assert_eq!(pending.oldest(), model.first().copied());
            }
        }
    }

    #[test]
    fn one_stuck_offset_does_not_keep_those_after_it() {
        let mut pending = Pending::default();
        pending.push(0);
        for offset in 1..10_000 {
            pending.push(offset);
            pending.ack(offset);
        }
        assert!(pending.offsets.len() <= 2);
    }
}
