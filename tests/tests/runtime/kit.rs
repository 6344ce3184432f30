//! The test kit itself.

use std::collections::BTreeSet;
use std::time::Duration;

use storm_core::Simulation;
use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::testing::{BoltTest, Injection, TestRun};

use crate::parts::*;

fn numbers(range: std::ops::Range<u64>) -> impl Iterator<Item = Number> {
    range.map(|n| Number { n })
}

/// Stands for a spout or sink that needs the outside world.
fn unreachable<T>() -> Result<T, &'static str> {
    Err("the server is not there")
}

topology! {
    fn production() {
        spout source = unreachable::<Numbers>()?;
        bolt double = Repeat(2), executors = 3;
        bolt count = Count, executors = 2, tasks = 5;
        bolt sink = unreachable::<Discard>()?;

        source -> double: shuffle;
        double -> count: fields(n);
        count -> sink: global;
    }
}

fn swapped(seed: u64) -> TestRun {
    TestRun::new(production()).seed(seed).fake_spout("source").fake_sink("sink")
}

fn doubled(end: u64) -> Vec<(u64, u64)> {
    (0..end).map(|n| (n, 2)).collect()
}

#[test]
fn a_bolt_shows_its_outputs_acks_and_failures() {
    let mut bolt = BoltTest::new(|| Refuse(3));
    numbers(1..5).for_each(|number| _ = bolt.feed(number));
    assert_eq!(bolt.emitted::<Number>(), [1, 2, 4].map(|n| Number { n }));
    assert!(bolt.take::<u64>().is_empty());
    assert_eq!(bolt.acked(), [0, 1, 3]);
    let [(2, why)] = &bolt.failed()[..] else { panic!() };
    assert_eq!((why.kind, why.message.as_str()), (FailureKind::Error, "3 is a multiple"));

    let mut wired = BoltTest::new(|| Refuse(3)).wire_failures();
    wired.feed_json(r#"{"n": 6}"#);
    assert_eq!(wired.emitted::<Failed>()[0].tuple, r#"{"n":6}"#);
    assert_eq!(wired.acked(), [0]);
}

struct Meter(f64);

#[bolt(emits(Level { level: f64 }, notes = Note { text: &str }), stateless)]
impl Meter {
    #[input]
    fn add(&mut self, amount: f64) {
        self.0 += amount;
    }

    #[input]
    fn note(&mut self, tuple: TupleView<'_>, out: &mut Out<Self>) {
        out.emit(Note { text: &tuple.to_string() });
    }

    fn tick(&mut self, out: &mut Out<Self>) {
        out.emit(Level { level: self.0 });
    }
}

#[tuple]
struct Deposit {
    who: &str,
    amount: f64,
}

#[test]
fn a_bolt_takes_any_struct_with_its_fields_on_each_input() {
    let mut meter = BoltTest::new(|| Meter(0.0)).configure(|node| node.tick(SECOND * 10));
    meter.feed_to("note", Deposit { who: "ann", amount: 1.5 });
    meter.feed_to("add", Deposit { who: "bo", amount: 2.0 });
    meter.advance(SECOND * 19);
    meter.feed_to("add", Deposit { who: "cy", amount: f64::INFINITY });
    meter.advance(SECOND);
    assert_eq!(meter.take::<f64>(), [2.0, f64::INFINITY]);
    assert_eq!(meter.take_from::<String>("notes"), ["ann\t1.5"]);
    meter.feed_to("add", Number { n: 1 });
    assert_says(panic_of(|| meter.acked()), &["Number { n: u64 }", "does not fit", "amount: f64"]);
}

#[test]
fn a_production_topology_runs_with_its_ends_swapped() {
    assert_says(TestRun::new(production()).finish().unwrap_err(), &["the server is not there"]);
    let mut run = swapped(1).tap("double");
    run.feed_all("source", numbers(0..50));
    assert_eq!(run.take::<u64>("double").len(), 100);
    assert_eq!(run.acked(), (0..50).collect::<Vec<_>>());
    assert!(run.take_tuples("sink").is_empty());
    assert_eq!(run.finish().unwrap().component("count").unwrap().tasks.len(), 5);
    assert_eq!(run.take_sorted::<(u64, u64)>("sink"), doubled(50));
}

#[test]
fn the_seed_alone_decides_the_order() {
    let order = |seed| {
        let mut run = swapped(seed).tap("double");
        run.inject_randomly("double", 0.2, Injection::Duplicate);
        run.inject_randomly("double", 0.2, Injection::Delay(ms(3)));
        run.feed_all("source", numbers(0..40));
        run.finish().unwrap();
        let tuples = [run.take_tuples("double"), run.take_tuples("sink")].concat();
        tuples.iter().map(|tuple| (tuple.view().task(), tuple.view().id(), format!("{tuple:?}"))).collect()
    };
    let orders: BTreeSet<Vec<_>> = (0..8).map(order).collect();
    assert_eq!(orders.len(), 8);
    assert_eq!(orders, (0..8).map(order).collect());
}

struct Clock;

#[bolt(emits(Time { now: i64 }))]
impl Clock {
    fn execute(&mut self, _n: u64) {}

    fn tick(&mut self, out: &mut Out<Self>) {
        out.emit(Time { now: out.now() });
    }
}

topology! {
    fn hourly() {
        spout source = Numbers(0..0);
        bolt clock = Clock, tick = SECOND * 3600;

        source -> clock: shuffle;
    }
}

#[test]
fn a_hundred_tests_in_parallel_each_move_their_own_clock_by_a_day() {
    std::thread::scope(|scope| {
        for test in 0..100 {
            scope.spawn(move || {
                let start = ms(test * 7);
                let run = TestRun::new(hourly()).seed(test).starting_at(start).checkpoints();
                let mut run = run.fake_spout("source").tap("clock");
                run.advance(DAY);
                assert_eq!(run.now(), start + DAY);
                let hours: Vec<_> = (1..=24).map(|hour| test * 7 + hour * 3_600_000).collect();
                assert_eq!(run.take::<u64>("clock"), hours);
            });
        }
    });
}

#[test]
fn an_idle_day_stops_the_clock_only_where_something_is_due() {
    let (_sender, receiver) = std::sync::mpsc::channel::<Number>();
    let receiver = Once::new(receiver);
    let channel = move || storm_core::connectors::Channel::new(receiver.take().unwrap());
    let mut simulation = Simulation::new(hourly().replace("source", channel).state_dir("unused"), 0).unwrap();
    let mut stops = 0;
    while simulation.now() < DAY {
        while simulation.step() {}
        simulation.set_time(simulation.deadline());
        stops += 1;
    }
    assert!(stops <= 2 * 24 + 1, "{stops}");
}

#[test]
fn faults_are_put_where_the_test_says() {
    let mut run = swapped(3);
    run.inject("double", |tuple| match tuple.get::<u64>("n").unwrap() {
        0 => Some(Injection::Fail("no".into())),
        1 => Some(Injection::Duplicate),
        _ => None,
    });
    run.inject("count", |tuple| (tuple.get::<u64>("n").unwrap() == 2).then_some(Injection::Delay(SECOND)));
    run.feed_all("source", numbers(0..2));
    assert_eq!((run.acked(), run.failed()[0].0), (vec![1], 0));
    run.feed("source", Number { n: 2 });
    run.advance(ms(1999));
    assert_eq!(run.pending(), [2]);
    run.advance(ms(1));
    assert_eq!(run.acked(), [1, 2]);
    run.finish().unwrap();
    assert_eq!(run.take_sorted::<(u64, u64)>("sink"), [(1, 4), (2, 2)]);
}

#[test]
fn a_fault_can_be_chosen_by_a_field_that_the_bolt_does_not_read() {
    #[tuple]
    struct Named {
        n: u64,
        name: &str,
    }
    topology! {
        fn named() {
            spout source = Iter::new([Named { n: 1, name: "ann" }]);
            bolt sink = Discard;
            source -> sink: shuffle;
        }
    }
    let mut run = TestRun::new(named());
    run.inject("sink", |tuple| Some(Injection::Fail(tuple.get("name").unwrap())));
    assert_says(run.finish().unwrap_err(), &["`sink`", "failed: ann"]);
}

#[test]
fn a_crash_goes_back_to_the_last_checkpoint() {
    let mut run = swapped(4).checkpoints().tap("double");
    run.feed_all("source", numbers(0..10));
    run.checkpoint();
    run.feed_all("source", numbers(10..25));
    assert_eq!((run.acked().len(), run.pending().len()), (10, 15));
    run.crash_and(|topology| topology.configure("count", |node| node.tasks(7)));
    assert_eq!(run.finish().unwrap()["double"].executed, 15);
    assert_eq!((run.acked().len(), run.take::<u64>("double").len()), (25, 50));
    assert_eq!(run.take_sorted::<(u64, u64)>("sink"), doubled(25));
}

#[test]
fn crashes_at_seeded_moments_leave_totals_exact() {
    let mut crashes = 0;
    for seed in 0..20 {
        let mut run = swapped(seed).crashes(4);
        run.feed_all("source", numbers(0..60));
        run.finish().unwrap();
        assert_eq!(run.take_sorted::<(u64, u64)>("sink"), doubled(60));
        assert_eq!(run.acked().len(), 60);
        crashes += run.crashed();
    }
    assert!(crashes > 15, "{crashes}");
}

struct Elsewhere;

#[bolt]
impl Elsewhere {
    fn execute(&mut self, n: u64, input: Held) {
        std::thread::spawn(move || if n == 1 { input.fail("one") } else { input.ack() });
    }
}

#[test]
fn the_clock_waits_for_inputs_that_other_threads_settle() {
    let mut bolt = BoltTest::new(|| Elsewhere).background();
    numbers(0..3).for_each(|number| _ = bolt.feed(number));
    bolt.advance(DAY);
    assert_eq!((bolt.acked(), bolt.failed()[0].1.kind), (vec![0, 2], FailureKind::Error));
}

struct Woken;

#[bolt(emits(Number))]
impl Woken {
    fn execute(&mut self, _n: u64, task: &Context) {
        let waker = task.waker().clone();
        std::thread::spawn(move || waker.wake());
    }

    fn wake(&mut self, out: &mut Out<Self>) {
        out.emit(Number { n: 7 });
    }
}

#[test]
fn a_test_can_wait_for_another_thread_to_wake_a_task() {
    let mut bolt = BoltTest::new(|| Woken);
    bolt.feed(Number { n: 0 });
    bolt.run().wait_until(|run| run.summary()["bolt"].emitted == 1);
    assert_eq!((bolt.take::<u64>(), bolt.run().now()), (vec![7], Duration::ZERO));
}

struct Always(Next);

#[spout(emits(Number))]
impl Always {
    fn next_tuple(&mut self) -> Next {
        self.0
    }
}

#[test]
fn a_run_that_cannot_go_idle_or_end_panics_with_the_reason() {
    let run = |topology: Topology| TestRun::new(topology).fake_sink("sink").limit(20_000);
    let endless = production().replace("source", || Numbers(0..u64::MAX));
    assert_says(panic_of(|| run(endless).settle()), &["neither goes idle nor ends", "double"]);
    let spinning = production().replace("source", || Always(Next::More));
    assert_says(panic_of(|| run(spinning).settle()), &["must return `Next::Idle`"]);
    let idle = production().replace("source", || Always(Next::Idle));
    assert_says(panic_of(|| run(idle.clone()).finish()), &["can never end", "`Next::Done`"]);
    assert!(run(idle).stop().unwrap().stopped);
    let ticking = hourly().replace("source", || Always(Next::Idle));
    assert_says(panic_of(|| TestRun::new(ticking).limit(20_000).finish()), &["neither goes idle nor ends"]);
}

#[test]
fn a_failed_run_cannot_pass_for_an_empty_one() {
    let mut run = swapped(0);
    run.inject_once("count", Injection::Panic("broken".into()));
    run.feed("source", Number { n: 0 });
    assert_says(panic_of(|| run.take::<u64>("sink")), &["the run failed", "`count`", "broken"]);
    assert_says(panic_of(|| run.feed("source", Number { n: 0 })), &["failed before this tuple was fed"]);
}

#[test]
fn mistakes_in_a_test_are_named() {
    let refusal = |run: TestRun| panic_of(move || { run }.settle());
    assert_says(refusal(swapped(0).fake_sink("snk")), &["no component `snk`", "`sink`"]);
    assert_says(refusal(swapped(0).fake_spout("count")), &["`count` is a bolt"]);
    assert_says(refusal(swapped(0).tap("count.errors")), &["no ordinary stream `errors`", "`default`"]);
    let other_fields = production().replace("source", || Iter::values([1u8]));
    assert_says(refusal(TestRun::new(other_fields)), &["`double` needs field `n`"]);
    assert_says(
        panic_of(|| swapped(0).take::<u64>("count")),
        &["no fake sink or tap called `count`", "sink"],
    );
    assert_says(panic_of(|| swapped(0).inject_once("source", Injection::Duplicate)), &["is a spout"]);
}
