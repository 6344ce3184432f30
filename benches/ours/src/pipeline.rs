//! Three shuffles, each between two executors and two others.

use jobs::Tally;
use jobs::pipeline::{Input, step};
use storm_core::prelude::*;

use crate::EXECUTORS;
use crate::sources::{Pair, Pairs};

struct Step;

#[bolt(emits(Pair))]
impl Step {
    fn execute(&mut self, key: u64, value: u64, out: &mut Out<Self>) {
        out.emit(Pair { key, value: step(key, value) });
    }
}

struct Sink(Tally);

#[bolt]
impl Sink {
    fn execute(&mut self, key: u64, value: u64) {
        self.0.pair(key, value);
    }
}

topology! {
    pub fn pipeline(input: Input, acked: bool) {
        spout source = |task| Pairs { pairs: input.part(task.index(), task.count()), acked }, executors = EXECUTORS;
        bolt first = Step, executors = EXECUTORS;
        bolt second = Step, executors = EXECUTORS;
        bolt sink = Sink(Tally::default()), executors = EXECUTORS;

        source -> first: shuffle;
        first -> second: shuffle;
        second -> sink: shuffle;
    }
}
