//! A paced source and three hops, each to another thread.

use jobs::Tally;
use jobs::latency::{Input, Pacer};
use storm_core::prelude::*;

struct Paced(Pacer);

#[spout(emits(Stamped { number: u64, sent: u64 }))]
impl Paced {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        if self.0.wait().is_zero() {
            let Some((number, sent)) = self.0.next() else { return Next::Done };
            out.emit(Stamped { number, sent });
        }
        out.wake_after(self.0.wait());
        Next::Idle
    }
}

struct Pass;

#[bolt(emits(Stamped))]
impl Pass {
    fn execute(&mut self, number: u64, sent: u64, out: &mut Out<Self>) {
        out.emit(Stamped { number, sent });
    }
}

struct Sink(Tally);

#[bolt]
impl Sink {
    fn execute(&mut self, number: u64, sent: u64) {
        self.0.arrival(number, sent);
    }
}

topology! {
    pub fn three_hops(input: Input) {
        spout source = Paced(input.pacer());
        bolt first = Pass;
        bolt second = Pass;
        bolt sink = Sink(Tally::default());

        source -> first: shuffle;
        first -> second: shuffle;
        second -> sink: shuffle;
    }
}
