//! Tuple trees, held inputs and timeouts.

use std::sync::mpsc;
use std::time::Duration;

use storm_core::prelude::*;
use storm_core::testing::{BoltTest, Injection, TestRun};

use crate::lifecycle::Buffer;
use crate::parts::*;

type Holds = Log<(u64, Held)>;

topology! {
    fn diamond(held: Holds) {
        spout numbers = Numbers(0..0);
        bolt left = Repeat(3), executors = 2;
        bolt right = Pass, tasks = 2;
        bolt hold = Hold(held.clone()), executors = 2;
        numbers -> left: shuffle;
        numbers -> right: all;
        left -> hold: shuffle;
        right -> hold: fields(n);
    }
}

fn fed(topology: Topology, count: u64) -> TestRun {
    let mut run = TestRun::new(topology).fake_spout("numbers");
    run.feed_all("numbers", (0..count).map(|n| Number { n }));
    run.settle();
    run
}

#[test]
fn a_root_is_acked_when_the_last_tuple_of_its_tree_is() {
    let held = Holds::default();
    let mut run = fed(diamond(held.clone()), 1);
    let leaves = held.take();
    assert_eq!(leaves.len(), 5);
    for (_, leaf) in leaves {
        assert_eq!(run.pending(), [0]);
        leaf.ack();
    }
    assert_eq!(run.acked(), [0]);
}

#[test]
fn a_root_fails_once_at_its_first_failure_and_the_rest_of_its_tree_touches_no_other() {
    let held = Holds::default();
    let mut run = fed(diamond(held.clone()), 1);
    let mut old = held.take();
    old.remove(0).1.fail("first");
    assert_eq!(run.failed()[0].1.message, "first");
    run.feed_all("numbers", (1..4).map(|n| Number { n }));
    run.settle();
    old.remove(0).1.fail("second");
    old.into_iter().for_each(|(_, leaf)| leaf.ack());
    assert_eq!((run.pending(), run.summary()["numbers"].failed), (vec![1, 2, 3], 1));
    held.take().into_iter().for_each(|(_, leaf)| leaf.ack());
    assert_eq!(run.acked(), [1, 2, 3]);
}

struct Empty;

#[spout(emits(Number, unheard = Unheard { n: u64 }))]
impl Empty {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit_with_id(0, Unheard { n: 0 });
        drop(out.with_id(1));
        Next::Done
    }

    fn ack(&mut self, _id: u8) {}
}

#[test]
fn a_root_that_nobody_receives_is_acked() {
    assert_eq!(diamond(Holds::default()).replace("numbers", || Empty).run().unwrap()["numbers"].acked, 2);
}

struct Aside;

#[bolt(emits(Number))]
impl Aside {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        out.unanchored().emit(Number { n: 100 });
        out.emit(Number { n });
    }
}

topology! {
    fn chain(held: Holds) {
        spout numbers = Numbers(0..0);
        bolt middle = Pass;
        bolt hold = Hold(held.clone());
        numbers -> middle: shuffle;
        middle -> hold: shuffle;
    }
}

#[test]
fn the_spout_does_not_wait_for_an_unanchored_tuple() {
    let held = Holds::default();
    let mut run = fed(chain(held.clone()).replace("middle", || Aside), 1);
    let [(100, aside), (0, anchored)] = <[_; 2]>::try_from(held.take()).unwrap() else { panic!() };
    anchored.ack();
    assert_eq!(run.acked(), [0]);
    aside.fail("nobody can replay this");
    assert_says(run.error().unwrap(), &["`hold`", "nobody can replay this"]);
}

#[test]
fn a_tuple_anchored_to_several_inputs_settles_the_roots_of_each_spout() {
    topology! {
        fn merged(heard: Heard, held: Holds) {
            spout a = |task| Tracked::new(task.index() as u64 * 2..task.index() as u64 * 2 + 2, &heard), executors = 2;
            spout b = Tracked::new(4..6, &heard);
            bolt sum = Buffer::default();
            bolt again = Repeat(2);
            bolt hold = Hold(held.clone());
            a -> sum: shuffle;
            b -> sum: shuffle;
            sum -> again: shuffle;
            again -> hold: shuffle;
        }
    }
    for (seed, succeeds) in (0..20).zip([true, false].into_iter().cycle()) {
        let (heard, held) = (Heard::default(), Holds::default());
        let mut run = TestRun::new(merged(heard.clone(), held.clone())).seed(seed);
        run.settle();
        assert_eq!(heard.len(), 0);
        held.take().into_iter().for_each(|(_, sum)| if succeeds { sum.ack() } else { sum.fail("no") });
        run.finish().unwrap();
        let (acked, failed) = outcomes(&heard);
        let failed: Vec<_> = failed.into_iter().map(|(id, _)| id).collect();
        assert_eq!((acked, failed), if succeeds { (upto(6), vec![]) } else { (vec![], upto(6)) });
    }
}

#[test]
fn the_timeout_fires_within_a_tenth_of_its_length_and_names_the_holder() {
    for (timeout, start) in [(30_000, 0), (30_000, 700), (30_000, 86_401_499), (200, 5)] {
        let held = Holds::default();
        let topology = chain(held.clone());
        let mut run = fed(if timeout == 200 { topology.tuple_timeout(ms(200)) } else { topology }, 0);
        run.advance(ms(start));
        run.feed("numbers", Number { n: 0 });
        run.advance(ms(timeout - 1));
        assert_eq!(run.pending(), [0]);
        run.advance(ms(1 + timeout / 10));
        let why = run.failed().remove(0).1;
        assert_eq!((&*why.component, why.task, why.kind), ("hold", 1, FailureKind::Timeout));
        held.take().remove(0).1.ack();
        let summary = run.finish().unwrap();
        assert_eq!(
            (summary["numbers"].acked, summary["numbers"].timed_out, summary["hold"].pending),
            (0, 1, 0)
        );
    }
}

#[test]
fn the_timeout_adds_up_the_time_in_each_bolt() {
    let held = Holds::default();
    let mut run = fed(chain(held.clone()), 0);
    run.inject("middle", |_| Some(Injection::Delay(SECOND * 20)));
    run.feed("numbers", Number { n: 0 });
    run.advance(SECOND * 29);
    assert_eq!(run.pending(), [0]);
    run.advance(SECOND * 4);
    assert_eq!(run.failed()[0].1.component, "hold");
}

#[test]
fn a_slow_handler_times_out_its_own_input_and_not_those_behind_it() {
    let mut bolt = BoltTest::new(|| Pass);
    bolt.inject_once(Injection::Delay(SECOND * 100));
    (0..3).for_each(|n| _ = bolt.feed(Number { n }));
    bolt.advance(SECOND * 33);
    assert_eq!((bolt.failed()[0].1.kind, bolt.pending()), (FailureKind::Timeout, vec![1, 2]));
    bolt.finish().unwrap();
    assert_eq!((bolt.acked(), bolt.failed().len()), (vec![1, 2], 1));
}

#[test]
fn a_holder_can_extend_its_timeout() {
    let held = Holds::default();
    let mut run = fed(chain(held.clone()), 2);
    let inputs = held.take();
    run.advance(SECOND * 20);
    inputs[1].1.extend(SECOND * 60);
    run.advance(SECOND * 69);
    assert_eq!(run.pending(), [1]);
    run.advance(SECOND * 4);
    assert_eq!(run.failed().len(), 2);
}

/// Stays in its handler until the spout has heard of a tuple.
struct Patient(Heard, Log<()>);

#[bolt]
impl Patient {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        if n == 0 {
            out.extend_timeout(DAY);
            self.1.push(());
        }
        self.0.wait_for(1);
    }
}

struct AfterExtension(Log<()>);

#[bolt(emits(Number))]
impl AfterExtension {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        out.extend_timeout(DAY);
        self.0.wait_for(n as usize);
        out.emit(Number { n });
    }
}

#[test]
fn on_threads_a_blocked_handler_times_out_unless_it_has_extended_its_time() {
    topology! {
        fn patient(heard: Heard, extended: Log<()>) {
            tuple_timeout = ms(200);
            spout numbers = Tracked::new(0..2, &heard);
            bolt order = AfterExtension(extended.clone()), executors = 2;
            bolt patient = Patient(heard.clone(), extended.clone());
            numbers -> order: shuffle;
            order -> patient: none;
        }
    }
    let heard = Heard::default();
    patient(heard.clone(), Log::default()).run().unwrap();
    let (acked, failed) = outcomes(&heard);
    assert_eq!((acked, failed[0].0, failed[0].1.kind), (vec![0], 1, FailureKind::Timeout));
    assert_eq!(failed[0].1.component, "patient");
}

#[derive(Default)]
struct Unreliable(Vec<Held>);

#[bolt]
impl Unreliable {
    fn execute(&mut self, n: u64, input: Held) -> Result<(), &'static str> {
        match n {
            1 => drop(input),
            2 => self.0.push(input),
            3 => {
                input.ack();
                return Err("after all");
            }
            4 => panic!("four"),
            _ => input.ack(),
        }
        Ok(())
    }
}

#[test]
fn the_spout_and_the_counters_tell_the_kinds_of_failure_apart() {
    let mut bolt = BoltTest::new(Unreliable::default).configure(|node| node.restart(Retry::default()));
    (0..4).for_each(|n| _ = bolt.feed(Number { n }));
    assert_eq!((bolt.failed().len(), bolt.run().now()), (2, Duration::ZERO));
    bolt.advance(SECOND * 33);
    bolt.feed(Number { n: 4 });
    let summary = bolt.finish().unwrap();
    let failed = bolt.failed();
    let kinds = [FailureKind::Dropped, FailureKind::Timeout, FailureKind::Error, FailureKind::Panic];
    assert!(failed.iter().map(|(number, why)| (*number, why.kind)).eq((1..).zip(kinds)));
    assert!(failed.iter().all(|(_, why)| why.component == "bolt"));
    for component in summary.components.iter().map(|component| component.total) {
        let counts =
            [component.acked, component.failed, component.timed_out, component.panicked, component.pending];
        assert_eq!(counts, [1, 4, 1, 1, 0]);
    }
}

struct LookUp(mpsc::Sender<(u64, Held)>);

#[bolt]
impl LookUp {
    fn execute(&mut self, n: u64, input: Held) {
        self.0.send((n, input)).unwrap();
    }
}

#[test]
fn a_thousand_inputs_in_flight_are_settled_out_of_order_on_other_threads() {
    topology! {
        fn look_ups(heard: Heard, requests: mpsc::Sender<(u64, Held)>) {
            tuple_timeout = HUNG;
            spout numbers = Tracked::new(0..5000, &heard);
            bolt look_up = LookUp(requests.clone()), executors = 2, tasks = 4;
            numbers -> look_up: shuffle;
        }
    }
    let (heard, (sender, requests)) = (Heard::default(), mpsc::channel());
    let run = look_ups(heard.clone(), sender).max_pending(1000).start().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..5 {
            let mut flight: Vec<_> = requests.iter().take(1000).collect();
            flight.sort_by_key(|(n, _)| n.reverse_bits());
            while !flight.is_empty() {
                let share = flight.split_off(flight.len() - 250);
                scope.spawn(|| {
                    share
                        .into_iter()
                        .for_each(|(n, input)| if n % 7 == 0 { input.fail(n) } else { input.ack() });
                });
            }
        }
    });
    run.wait().unwrap();
    let (acked, failed) = outcomes(&heard);
    assert!(acked.into_iter().eq((0..5000).filter(|n| n % 7 != 0)));
    assert!(
        failed
            .into_iter()
            .map(|(id, why)| (id, why.message))
            .eq((0..5000).step_by(7).map(|n| (n, n.to_string())))
    );
}

#[test]
fn a_tuple_that_went_into_state_is_acked_only_once_a_checkpoint_covers_it() {
    topology! {
        fn counting() {
            max_pending = 2;
            tuple_timeout = SECOND;
            spout numbers = Numbers(0..0);
            bolt odd = Refuse(2);
            bolt count = Count;
            numbers -> odd: shuffle;
            odd -> count: fields(n);
        }
    }
    let topology = counting().checkpoint_interval(SECOND * 60);
    let mut run = TestRun::new(topology).fake_spout("numbers").checkpoints().tap("odd.failures");
    run.feed_all("numbers", (0..10).map(|n| Number { n }));
    run.advance(SECOND * 59);
    // They have neither timed out nor kept the spout at max pending.
    assert_eq!((run.acked(), run.pending()), (vec![0, 2, 4, 6, 8], vec![1, 3, 5, 7, 9]));
    run.advance(SECOND);
    assert_eq!(run.acked().len(), 10);
    run.feed("numbers", Number { n: 11 });
    let summary = run.finish().unwrap();
    assert_eq!((run.acked().len(), run.now(), summary.rollbacks), (11, SECOND * 60, 0));
}
