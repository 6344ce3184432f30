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
    pub fn pipeline<const ACKED: bool>(input: Input) {
        spout source = |task| Pairs::<_, ACKED>(input.part(task.index(), task.count())), executors = EXECUTORS;
        bolt first = Step, executors = EXECUTORS;
        bolt second = Step, executors = EXECUTORS;
        bolt sink = Sink(Tally::default()), executors = EXECUTORS;

        source -> first: shuffle;
        first -> second: shuffle;
        second -> sink: shuffle;
    }
}

struct ManyPairs(std::ops::Range<usize>);

#[spout(emits(Pair))]
impl ManyPairs {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let run = self.0.start..self.0.end.min(self.0.start + 1024);
        self.0.start = run.end;
        out.emit_all(run.map(jobs::pipeline::pair).map(|(key, value)| Pair { key, value }));
        if self.0.is_empty() { Next::Done } else { Next::More }
    }
}

struct StepRows;

#[bolt(emits(Pair))]
impl StepRows {
    fn execute(&mut self, #[whole] pairs: Rows<'_, Pair>, out: &mut Out<Self>) {
        out.emit_all(pairs.map(|Pair { key, value }| Pair { key, value: step(key, value) }));
    }
}

struct SinkRows(Tally);

#[bolt]
impl SinkRows {
    fn execute(&mut self, #[whole] pairs: Rows<'_, Pair>) {
        let mut tally = std::mem::take(&mut self.0);
        pairs.for_each(|pair| tally.pair(pair.key, pair.value));
        self.0 = tally;
    }
}

topology! {
    /// The same, with handlers that take and emit many tuples a call.
    pub fn by_rows(input: Input) {
        spout source = |task| ManyPairs(input.positions(task.index(), task.count())), executors = EXECUTORS;
        bolt first = StepRows, executors = EXECUTORS;
        bolt second = StepRows, executors = EXECUTORS;
        bolt sink = SinkRows(Tally::default()), executors = EXECUTORS;

        source -> first: shuffle;
        first -> second: shuffle;
        second -> sink: shuffle;
    }
}
