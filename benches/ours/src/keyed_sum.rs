//! Sums under a million keys.

use jobs::keyed_sum::Input;
use jobs::{Map, Tally};
use storm_core::prelude::*;

use crate::EXECUTORS;
use crate::sources::Pairs;

struct Sum(Tally);

#[bolt]
impl Sum {
    fn execute(&mut self, #[key] _key: u64, value: u64, #[state] sum: &mut u64) {
        *sum += value;
    }

    fn finish(&mut self, #[key] key: u64, #[state] sum: &mut u64) {
        self.0.sum(key, *sum);
    }
}

#[derive(Default)]
struct SumInMap(Map<u64, u64>);

#[bolt]
impl SumInMap {
    fn execute(&mut self, #[key] key: u64, value: u64) {
        *self.0.entry(key).or_default() += value;
    }

    fn finish(&mut self) {
        let mut tally = Tally::default();
        self.0.iter().for_each(|(&key, &sum)| tally.sum(key, sum));
    }
}

topology! {
    pub fn with_state<const ACKED: bool>(input: Input) {
        spout source = |task| Pairs::<_, ACKED>(input.part(task.index(), task.count())), executors = EXECUTORS;
        bolt sum = Sum(Tally::default()), executors = EXECUTORS;

        source -> sum: fields(key);
    }
}

topology! {
    pub fn with_own_map(input: Input) {
        spout source = |task| Pairs::<_, false>(input.part(task.index(), task.count())), executors = EXECUTORS;
        bolt sum = SumInMap::default(), executors = EXECUTORS;

        source -> sum: fields(key);
    }
}
