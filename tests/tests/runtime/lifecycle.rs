//! The order of handlers, ticks, and what happens at the end of input.

use std::rc::Rc;
use std::time::Duration;

use storm_core::prelude::*;
use storm_core::testing::{BoltTest, Injection, TestRun};

use crate::parts::*;

/// It is not `Send`, so all of its handlers run on the thread that built it.
struct Source(Log<String>, Rc<()>);

#[spout(emits(Number))]
impl Source {
    fn open(&mut self) {
        self.0.push("source open".into());
    }

    fn activate(&mut self) {
        self.0.push("source activate".into());
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        self.0.push("source next".into());
        out.emit_with_id((), Number { n: Rc::strong_count(&self.1) as u64 });
        Next::Done
    }

    fn ack(&mut self, _id: ()) {
        self.0.push("source ack".into());
    }

    fn close(&mut self) {
        self.0.push("source close".into());
    }
}

struct Stage(&'static str, Log<String>);

#[bolt(emits(Number))]
impl Stage {
    fn prepare(&mut self) {
        self.1.push(format!("{} prepare", self.0));
    }

    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        self.1.push(format!("{} execute {n}", self.0));
        out.emit(Number { n });
    }

    fn finish(&mut self, out: &mut Out<Self>) {
        self.1.push(format!("{} finish", self.0));
        out.emit(Number { n: 2 });
    }

    fn cleanup(&mut self) {
        self.1.push(format!("{} cleanup", self.0));
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.1.push(format!("{} drop", self.0));
    }
}

#[test]
fn all_open_before_any_input_and_finish_runs_upstream_first() {
    topology! {
        fn stages(log: Log<String>) {
            spout source = Source(log.clone(), Rc::new(()));
            bolt z = Stage("z", log.clone());
            bolt a = Stage("a", log.clone());
            source -> z: shuffle;
            z -> a: shuffle;
        }
    }
    for seed in 0..20 {
        let log = Log::default();
        let topology = stages(log.clone());
        if seed < 5 { topology.run() } else { TestRun::new(topology).seed(seed).finish() }.unwrap();
        let mut log = log.take();
        let at = |entry: &str| log.iter().position(|other| other == entry);
        assert!(at("a cleanup") < at("a drop") && at("z cleanup") < at("z drop"));
        log[..3].sort();
        log[11..].sort();
        let expected = "a prepare, source open, z prepare, source activate, source next, z execute 1, a execute 1, \
            source ack, z finish, a execute 2, a finish, a cleanup, a drop, source close, z cleanup, z drop";
        assert_eq!(log.join(", "), expected);
    }
}

struct Ticker;

#[bolt(emits(Tick { task: usize, at: i64 }))]
impl Ticker {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        if n > 0 {
            out.tick_every(ms(n));
        }
    }

    fn tick(&mut self, task: &Context, out: &mut Out<Self>) {
        out.emit(Tick { task: task.index(), at: out.now() });
    }
}

fn tick_times(bolt: &mut BoltTest) -> Vec<i64> {
    bolt.emitted::<Tick>().iter().map(|tick| tick.at).collect()
}

#[test]
fn every_task_ticks_on_time_without_input() {
    let mut bolt = BoltTest::new(|| Ticker).configure(|node| node.executors(2).tasks(3).tick(ms(400)));
    bolt.advance(SECOND);
    assert_eq!(
        bolt.take_sorted::<(usize, i64)>(),
        [(0, 400), (0, 800), (1, 400), (1, 800), (2, 400), (2, 800)]
    );
}

#[test]
fn ticks_default_to_a_second_can_be_changed_and_are_not_made_up_for() {
    let mut bolt = BoltTest::new(|| Ticker);
    bolt.advance(ms(2500));
    bolt.feed(Number { n: 100 });
    bolt.advance(ms(200));
    assert_eq!(tick_times(&mut bolt), [1000, 2000, 2600, 2700]);
    bolt.inject_once(Injection::Delay(ms(550)));
    bolt.feed(Number { n: 0 });
    bolt.advance(ms(650));
    assert_eq!(tick_times(&mut bolt), [3250, 3350]);
}

struct Late(&'static str);

#[bolt(emits(Number), stateless)]
impl Late {
    fn execute(&mut self, _n: u64) {}

    fn save(&mut self) -> u8 {
        0
    }

    fn restore(&mut self, _: Saved<u8>) {}

    fn commit(&mut self, out: &mut Out<Self>) {
        if self.0 == "commit" {
            out.emit(Number { n: 0 });
        }
    }

    fn cleanup(&mut self, out: &mut Out<Self>) {
        if self.0 == "cleanup" {
            out.emit(Number { n: 0 });
        }
    }
}

#[test]
fn an_emit_after_the_end_of_the_stream_is_an_error_rather_than_lost() {
    for handler in ["commit", "cleanup"] {
        let mut bolt = BoltTest::new(move || Late(handler)).checkpoints();
        assert_says(bolt.finish().unwrap_err(), &["`bolt`", "after the end", "`finish`"]);
    }
}

/// Holds inputs until it is flushed, then emits their sum.
#[derive(Default)]
pub struct Buffer(Vec<(u64, Held)>);

#[bolt(emits(Number), stateless)]
impl Buffer {
    fn execute(&mut self, n: u64, input: Held) {
        self.0.push((n, input));
    }

    fn flush(&mut self, out: &mut Out<Self>) {
        if !self.0.is_empty() {
            let n = self.0.iter().map(|(n, _)| n).sum();
            out.anchored_to(self.0.iter().map(|(_, input)| input)).emit(Number { n });
            self.0.drain(..).for_each(|(_, input)| input.ack());
        }
    }
}

topology! {
    fn buffered(heard: Heard) {
        spout numbers = Tracked::new(0..100, &heard);
        bolt first = Buffer::default(), executors = 2;
        bolt second = Buffer::default();
        numbers -> first: shuffle;
        first -> second: shuffle;
    }
}

#[test]
fn buffers_are_flushed_in_turn_at_the_end_of_input() {
    for tracked in [true, false] {
        let heard = Heard::default();
        let topology = buffered(heard.clone());
        let topology = if tracked { topology } else { topology.replace("numbers", || Numbers(0..100)) };
        let mut run = TestRun::new(topology).tap("second");
        run.finish().unwrap();
        assert_eq!((run.take::<u64>("second").iter().sum::<u64>(), run.now()), (4950, Duration::ZERO));
        assert_eq!(outcomes(&heard).0.len(), if tracked { 100 } else { 0 });
    }
}

#[test]
fn buffers_are_flushed_when_a_limit_would_otherwise_stall_the_run() {
    let heard = Heard::default();
    let capped = buffered(heard.clone()).max_pending(7);
    let full = buffered(heard.clone()).configure("first", |node| node.max_held(3));
    for topology in [capped, full] {
        let mut run = TestRun::new(topology);
        run.finish().unwrap();
        assert_eq!(outcomes(&heard), (upto(100), vec![]));
        assert!(run.now() < SECOND * 2);
    }
}

#[test]
fn the_end_waits_for_an_untracked_input_that_is_held_but_not_for_ever() {
    topology! {
        fn holding(held: Log<(u64, Held)>) {
            spout numbers = Numbers(0..1);
            bolt hold = Hold(held.clone());
            numbers -> hold: shuffle;
        }
    }
    let held = Log::default();
    let mut run = TestRun::new(holding(held.clone()));
    run.advance(SECOND * 29);
    held.take().remove(0).1.ack();
    assert_eq!(run.finish().unwrap()["hold"].acked, 1);

    let mut run = TestRun::new(holding(held.clone()));
    assert_says(run.finish().unwrap_err(), &["`hold`", "timed out"]);
    assert_eq!(run.now(), SECOND * 30);
}

struct Sorter;

#[bolt(emits(required odd = Number, even = Even { n: u64 }))]
impl Sorter {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        if n % 2 == 1 { out.emit(Number { n }) } else { out.emit(Even { n }) }
    }
}

#[test]
fn only_a_required_stream_needs_a_subscriber() {
    topology! {
        fn unwired(numbers: Vec<u64>) {
            spout numbers = storm_core::connectors::Iter::values(numbers.clone());
            bolt sorter = Sorter;
            numbers { n: value } -> sorter: shuffle;
        }
    }
    assert_eq!(unwired(vec![2; 2000]).run().unwrap()["sorter"].emitted, 2000);
    assert_says(unwired(vec![2, 5]).run().unwrap_err(), &["`sorter`", "stream `odd`", r#"{"n":5}"#]);
}
