//! The test kit, feeding and reading as a test does.

use std::time::Duration;

use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::testing::{BoltTest, TestRun};

use super::{Case, End, Event, events, timed};

struct Sum;

#[bolt(emits(Event))]
impl Sum {
    fn execute(&mut self, #[key] key: u64, value: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        *sum += value;
        out.emit(Event { key, value: *sum });
    }
}

topology! {
    fn sums() {
        spout source = Iter::new(events(0));
        bolt sum = Sum, executors = 4;
        bolt end = End;
        source -> sum: fields(key);
        sum -> end: global;
    }
}

fn one_bolt(count: u64) -> Duration {
    timed(|| {
        let mut test = BoltTest::new(|| Sum);
        events(count).for_each(|event| _ = test.feed(event));
        assert_eq!(test.take::<(u64, u64)>().len() as u64, count);
    })
}

fn whole_topology(count: u64) -> Duration {
    timed(|| {
        let mut run = TestRun::new(sums()).fake_spout("source").fake_sink("end");
        run.feed_all("source", events(count));
        assert_eq!(run.take::<(u64, u64)>("end").len() as u64, count);
        run.finish().unwrap();
    })
}

pub const CASES: &[Case] = &[("`BoltTest`", 10_000, one_bolt), ("`TestRun`", 10_000, whole_topology)];
