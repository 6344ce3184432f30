//! Back-pressure, batching and idleness.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use storm_core::__private::{Edge, Grouping};
use storm_core::connectors::Channel;
use storm_core::prelude::*;
use storm_core::testing::{Injection, TestRun};
use storm_core::{Node, Simulation};

use crate::parts::*;

#[test]
fn a_cycle_is_refused_even_if_no_macro_saw_it() {
    let nodes = vec![Node::new::<Numbers>("source"), Node::new::<Pass>("a"), Node::new::<Pass>("b")];
    let edges = [(0, 1), (1, 2), (2, 1)].map(|(from, to)| Edge {
        from,
        stream: "default",
        to,
        input: "default",
        renames: Vec::new(),
        grouping: Grouping::Shuffle,
    });
    let error =
        Topology::new("cycle", nodes, edges.into(), |_, _| Err("it was built".into())).run().unwrap_err();
    assert_says(error, &["`a`", "cycle"]);
}

/// Blocks at each 40th input until the test has added one more to `permits`.
struct Turnstile {
    inputs: usize,
    blocked: Log<()>,
    permits: Log<()>,
}

#[bolt]
impl Turnstile {
    fn execute(&mut self, _n: u64) {
        if self.inputs.is_multiple_of(40) && self.inputs < 40_000 {
            self.blocked.push(());
            self.permits.wait_for(self.inputs / 40 + 1);
        }
        self.inputs += 1;
    }
}

struct Ticks(Log<i64>);

#[bolt(stateless)]
impl Ticks {
    fn execute(&mut self, _n: u64) {}

    fn tick(&mut self, out: &mut Out<Self>) {
        self.0.push(out.now());
    }
}

struct Endless(Log<()>);

#[spout(emits(Number))]
impl Endless {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit(Number { n: 0 });
        Next::More
    }

    fn deactivate(&mut self) {
        self.0.push(());
    }
}

#[test]
fn flow_resumes_each_time_and_nothing_else_waits_behind_a_full_queue() {
    topology! {
        fn blocked(blocked: Log<()>, permits: Log<()>, ticks: Log<i64>, stopped: Log<()>, heard: Heard) {
            spout endless = Endless(stopped.clone());
            spout tracked = Tracked::new(0..50, &heard);
            bolt sink = Turnstile { inputs: 0, blocked: blocked.clone(), permits: permits.clone() };
            bolt ticker = Ticks(ticks.clone()), tick = ms(1);
            endless -> sink: shuffle;
            endless -> ticker: shuffle;
            tracked -> ticker: shuffle;
        }
    }
    let [blocks, permits, stopped] = [(); 3].map(|()| Log::default());
    let (ticks, heard) = (Log::default(), Heard::default());
    let topology = blocked(blocks.clone(), permits.clone(), ticks.clone(), stopped.clone(), heard.clone());
    let run = topology.drain_timeout(HUNG).start().unwrap();
    heard.wait_for(50);
    for round in 1..=1000 {
        blocks.wait_for(round);
        if round % 100 == 0 {
            ticks.wait_for(ticks.len() + 2);
        }
        if round == 1000 {
            run.handle().stop();
            stopped.wait_for(1);
            assert_eq!(run.handle().summary()["tracked"].acked, 50);
        }
        permits.push(());
    }
    let summary = run.wait().unwrap();
    assert_eq!(summary["sink"].executed, summary["endless"].emitted);
}

#[test]
fn ticks_keep_time_in_a_bolt_whose_receiver_is_stuck() {
    struct Busy(Log<i64>);
    #[bolt(emits(Number))]
    impl Busy {
        fn execute(&mut self, n: u64, out: &mut Out<Self>) {
            out.emit(Number { n });
        }

        fn tick(&mut self, out: &mut Out<Self>) {
            self.0.push(out.now());
        }
    }
    topology! {
        fn stuck(ticks: Log<i64>) {
            spout numbers = Numbers(0..u64::MAX);
            bolt busy = Busy(ticks.clone()), tick = ms(100);
            bolt sink = Discard;
            numbers -> busy: shuffle;
            busy -> sink: shuffle;
        }
    }
    let ticks = Log::default();
    let mut run = TestRun::new(stuck(ticks.clone()));
    run.inject_once("sink", Injection::Delay(DAY));
    run.advance(SECOND);
    assert_eq!(ticks.take(), (1..=10).map(|tick| tick * 100).collect::<Vec<_>>());
}

topology! {
    fn slow(heard: Heard) {
        spout numbers = Tracked::new(0..u64::MAX, &heard);
        bolt sink = Discard;
        numbers -> sink: shuffle;
    }
}

fn with_slow_sink(topology: Topology) -> TestRun {
    let mut run = TestRun::new(topology);
    run.inject("sink", |_| Some(Injection::Delay(ms(10))));
    run
}

#[test]
fn a_slow_bolt_throttles_an_endless_spout_with_nothing_set() {
    let heard = Heard::default();
    for topology in [slow(heard.clone()), slow(heard.clone()).replace("numbers", || Numbers(0..u64::MAX))] {
        let mut run = with_slow_sink(topology);
        for _ in 0..4 {
            run.advance(SECOND * 10);
            let summary = run.summary();
            assert!(summary["numbers"].emitted - summary["sink"].executed < 200, "{summary}");
        }
        let summary = run.stop().unwrap();
        assert!(summary["sink"].executed >= 4000 && summary["numbers"].failed == 0);
    }
}

#[test]
fn tuples_that_are_only_queued_are_not_timed_out() {
    let heard = Heard::default();
    let topology = slow(heard.clone()).max_pending(10_000).tuple_timeout(SECOND);
    // Once batches have grown for a quick bolt, it slows down with a long queue before it.
    let mut run = TestRun::new(topology.replace("numbers", {
        let heard = heard.clone();
        move || Tracked::new(0..8000, &heard).replaying()
    }));
    run.inject("sink", |tuple| (tuple.get::<u64>("n").unwrap() >= 4000).then_some(Injection::Delay(ms(10))));
    assert!(run.summary()["numbers"].pending > 1000);
    let summary = run.finish().unwrap();
    assert_eq!((summary["sink"].executed, run.now()), (8000, SECOND * 40));
    assert_eq!(outcomes(&heard), (upto(8000), vec![]));
}

#[derive(Default)]
struct Gauge {
    received: AtomicU64,
    furthest_ahead: AtomicU64,
}

struct Flood(Arc<Gauge>);

#[bolt(emits(Number))]
impl Flood {
    fn execute(&mut self, _n: u64, out: &mut Out<Self>) {
        for n in 0..1_000_000 {
            self.0.furthest_ahead.fetch_max(n - self.0.received.load(Relaxed), Relaxed);
            out.emit(Number { n });
        }
    }
}

struct Drain(Arc<Gauge>);

#[bolt]
impl Drain {
    fn execute(&mut self, n: u64) {
        // More work than the sender's, so that it falls behind.
        std::hint::black_box(n.to_string());
        self.0.received.fetch_add(1, Relaxed);
    }
}

#[test]
fn one_tuple_that_fans_out_to_a_million_is_held_back_as_it_goes() {
    topology! {
        fn flood(gauge: Arc<Gauge>, heard: Heard) {
            spout one = Tracked::new(0..1, &heard);
            bolt flood = Flood(Arc::clone(&gauge));
            bolt drain = Drain(Arc::clone(&gauge));
            one -> flood: shuffle;
            flood -> drain: shuffle;
        }
    }
    let (gauge, heard) = (Arc::<Gauge>::default(), Heard::default());
    flood(Arc::clone(&gauge), heard.clone()).tuple_timeout(HUNG).run().unwrap();
    assert_eq!((gauge.received.load(Relaxed), outcomes(&heard).0), (1_000_000, vec![0]));
    assert!(gauge.furthest_ahead.load(Relaxed) < 200_000);
}

struct Polled(Log<Instant>, Next);

#[spout(emits(Number))]
impl Polled {
    fn next_tuple(&mut self) -> Next {
        self.0.push(Instant::now());
        self.1
    }
}

topology! {
    fn idle(polls: Log<Instant>, ended: Log<Instant>) {
        spout waiting = Polled(polls.clone(), Next::Idle);
        spout ended = Polled(ended.clone(), Next::Done);
        bolt sink = Discard, executors = 10, tasks = 500;
        waiting -> sink: shuffle;
        ended -> sink: shuffle;
    }
}

#[test]
fn an_idle_spout_is_polled_ever_less_and_one_that_is_done_never_again() {
    let (polls, ended) = (Log::default(), Log::default());
    let run = idle(polls.clone(), ended.clone()).start().unwrap();
    polls.wait_for(60);
    run.stop().unwrap();
    let polls = polls.take();
    assert!(polls[59] - polls[39] >= ms(80));
    assert_eq!(ended.len(), 1);
}

#[test]
fn idle_tasks_have_nothing_to_do_and_nothing_due() {
    let mut simulation = Simulation::new(idle(Log::default(), Log::default()), 0).unwrap();
    assert!((0..1000).any(|_| !simulation.step()));
    assert_eq!(simulation.deadline(), Duration::MAX);
}

struct Session;

#[bolt(emits(Number))]
impl Session {
    fn execute(&mut self, #[key] n: u64, #[state] _open: &mut (), out: &mut Out<Self>) {
        out.set_timer(TimerKind::Event, n as i64 + 1000);
    }

    fn timer(&mut self, #[key] n: u64, #[state] _open: &mut (), out: &mut Out<Self>) {
        out.emit(Number { n });
    }
}

#[test]
fn timers_in_an_event_time_that_lags_the_clock_do_not_spin() {
    let session = storm_core::testing::BoltTest::new(|| Session).event_time("n", Duration::ZERO);
    let mut session = session.starting_at(SECOND * 3600);
    for n in [0, 500, 1200] {
        session.feed(Number { n });
    }
    session.advance(SECOND * 10);
    assert_eq!(session.take::<u64>(), [0]);
    assert!(!session.run().step(1));
}

/// Logs each number, and whether it came in the same batch as the one before.
struct Batches(u64, Log<bool>);

#[bolt]
impl Batches {
    fn execute(&mut self, tuple: TupleView<'_>) {
        self.1.push(tuple.id() == self.0.wrapping_add(1));
        self.0 = tuple.id();
    }
}

#[test]
fn a_lone_tuple_is_not_stranded_and_batches_return_under_load() {
    topology! {
        fn chain(receiver: crossbeam_channel::Receiver<Number>, log: Log<bool>) {
            spout numbers = Channel::new(receiver.clone());
            bolt a = Pass;
            bolt b = Pass;
            bolt c = Pass;
            bolt d = Pass;
            bolt e = Batches(0, log.clone());
            numbers -> a: shuffle;
            a -> b: fields(n);
            b -> c: none;
            c -> d: all;
            d -> e: global;
        }
    }
    let (log, (sender, receiver)) = (Log::default(), crossbeam_channel::unbounded());
    let threads = chain(receiver.clone(), log.clone()).start().unwrap();
    for n in 0..50 {
        sender.send(Number { n }).unwrap();
        log.wait_for(n as usize + 1);
    }
    threads.stop().unwrap();

    // The clock never moves here, so no timer sends the tuple.
    let mut run = TestRun::new(chain(receiver, log.clone()));
    sender.send(Number { n: 0 }).unwrap();
    run.settle();
    assert_eq!(log.take().len(), 51);
    (0..10_000).for_each(|n| sender.send(Number { n }).unwrap());
    run.settle();
    assert!(log.take().iter().filter(|&&same_batch| same_batch).count() > 8000);
}

struct Alert;

#[bolt(emits(Number))]
impl Alert {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        if n == 50_000 {
            out.emit(Number { n });
        }
    }
}

#[test]
fn the_rare_output_of_a_bolt_that_never_rests_is_sent() {
    topology! {
        fn alerts(seen: Log<(usize, u64)>) {
            spout numbers = Numbers(0..u64::MAX);
            bolt alert = Alert;
            bolt sink = Record(seen.clone());
            numbers -> alert: none;
            alert -> sink: shuffle;
        }
    }
    let seen = Log::default();
    let run = alerts(seen.clone()).drain_timeout(HUNG).start().unwrap();
    seen.wait_for(1);
    run.stop().unwrap();
    assert_eq!(seen.take(), [(0, 50_000)]);
}

#[test]
fn max_pending_is_exact_for_each_task() {
    topology! {
        fn capped(heard: Heard, held: Log<(u64, Held)>) {
            max_pending = 80;
            spout numbers = |task| Tracked::new(task.index() as u64 * 1000..u64::MAX, &heard), tasks = 2;
            bolt hold = Hold(held.clone()), executors = 2;
            numbers -> hold: shuffle;
        }
    }
    let held = Log::default();
    let mut run = TestRun::new(capped(Heard::default(), held.clone()));
    run.advance(SECOND);
    let (mut first, second): (Vec<_>, Vec<_>) = held.take().into_iter().partition(|(n, _)| *n < 1000);
    assert_eq!((first.len(), second.len()), (80, 80));
    first.drain(..3).for_each(|(_, input)| input.ack());
    first.drain(..2).for_each(|(_, input)| input.fail("no"));
    run.advance(SECOND);
    let more = held.take();
    assert_eq!(
        Vec::from_iter(more.iter().map(|(n, _)| *n).collect::<std::collections::BTreeSet<_>>()),
        [80, 81, 82, 83, 84]
    );
    assert_eq!(run.summary()["numbers"].pending, 160);
}

#[test]
fn max_held_is_exact() {
    topology! {
        fn capped(held: Log<(u64, Held)>) {
            spout numbers = Numbers(0..u64::MAX);
            bolt hold = Hold(held.clone()), tasks = 2, max_held = 10;
            numbers -> hold: shuffle;
        }
    }
    let held = Log::default();
    let mut run = TestRun::new(capped(held.clone()));
    for _ in 0..30 {
        run.settle();
        assert_eq!(held.take().into_iter().map(|(_, input)| input.ack()).count(), 10);
    }
}
