//! Silent and slow partitions, wrong timestamps, and what moves the watermark.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use storm_core::Simulation;
use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::testing::TestRun;
use storm_core::window::Window;

use crate::common::*;

const SECOND: i64 = 1000;
const HOUR: i64 = 3600 * SECOND;

topology! {
    /// Nothing subscribes to the late streams, so a late tuple or result fails the run.
    fn counts(log: Log, executors: usize) {
        spout events = Reader::new(&log, true), executors = executors, tasks = 4;
        bolt parse = Pass, executors = 2, event_time(time) = EventTime::disorder(ms(0)).idle_after(ms(8 * SECOND));
        bolt seconds = Window::tumbling(ms(SECOND)).count(), executors = 2;
        bolt window = Window::tumbling(ms(5 * SECOND)).sum(), executors = 2;
        events -> parse: shuffle;
        parse -> seconds: fields(key);
        seconds -> window: fields(key);
    }
}

/// Two events a second for these seconds of the clock, with times that are `behind` it.
fn steady(key: &str, seconds: std::ops::Range<i64>, behind: i64) -> Vec<(i64, Event)> {
    (seconds.start * 2..seconds.end * 2)
        .map(|half| (half * 500, event(key, half * 500 - behind, 0)))
        .collect()
}

fn fives(key: &str, first: i64, windows: i64) -> Vec<Row<u64>> {
    (0..windows)
        .map(|index| first + index * 5 * SECOND)
        .map(|start| row(key, start, start + 5 * SECOND, 10))
        .collect()
}

#[test]
fn windows_close_once_silent_partitions_have_passed_the_idle_limit() {
    for executors in [1, 2, 4] {
        let log = Log::from([steady("a", 0..20, 0), Vec::new()]);
        let mut run = tapped(counts(log, executors), &["window"]).seed(executors as u64);
        run.advance(ms(7 * SECOND));
        assert_eq!(run.take::<Row<u64>>("window"), []);
        run.advance(ms(20 * SECOND));
        assert_eq!(run.take::<Row<u64>>("window"), fives("a", 0, 3));
        // Both partitions have now been silent for the limit.
        run.advance(ms(2 * SECOND));
        assert_eq!(run.take::<Row<u64>>("window"), fives("a", 15 * SECOND, 1));
    }
}

#[test]
fn a_busy_partition_an_hour_behind_is_waited_for() {
    for executors in [1, 4] {
        let log = Log::from([steady("ahead", 0..30, 0), steady("behind", 0..30, HOUR)]);
        let mut run = tapped(counts(log, executors), &["window"]);
        run.advance(ms(30 * SECOND));
        assert_eq!(run.take::<Row<u64>>("window"), fives("behind", -HOUR, 5));
        run.stop().unwrap();
        let rest = [fives("ahead", 0, 6), fives("behind", 25 * SECOND - HOUR, 1)].concat();
        assert_eq!(run.take_sorted::<Row<u64>>("window"), rest);
    }
}

#[test]
fn a_burst_after_an_idle_spell_is_not_late_at_any_stage() {
    for seed in 0..12 {
        let burst = ["a", "b", "c"].into_iter().flat_map(|key| steady(key, 10..20, 0));
        let mut burst: Vec<_> = burst.map(|(_, event)| (10 * SECOND, event)).collect();
        burst.sort_by_key(|(_, event)| event.time);
        let log = Log::from([[steady("a", 0..1, 0), burst].concat()]);
        let mut run = tapped(counts(log, 2), &["window"]).seed(seed);
        run.advance(ms(20 * SECOND));
        let first = vec![row("a", 0, 5 * SECOND, 2)];
        let expected =
            [first, fives("a", 10 * SECOND, 2), fives("b", 10 * SECOND, 2), fives("c", 10 * SECOND, 2)];
        assert_eq!(run.take_sorted::<Row<u64>>("window"), expected.concat());
    }
}

#[test]
fn a_spout_that_has_ended_holds_nothing_back() {
    topology! {
        fn two() {
            spout old = Iter::new([event("old", 1, 0)]), event_time(time) = ms(0);
            spout events = Fed, event_time(time) = ms(0);
            bolt window = Window::tumbling(ms(10)).count();
            old -> window: fields(key);
            events -> window: fields(key);
        }
    }
    let mut run = tapped(two(), &["window"]).fake_spout("events");
    feed(&mut run, &[("new", 15, 0), ("new", 25, 0)]);
    assert_eq!(run.take::<Row<u64>>("window"), [row("old", 0, 10, 1), row("new", 10, 20, 1)]);
    run.advance(ms(62 * SECOND));
    assert_eq!(run.take::<Row<u64>>("window"), [row("new", 20, 30, 1)]);
}

#[test]
fn one_time_far_in_the_future_makes_nothing_late() {
    const WRONG: i64 = 1_000_000 * HOUR;
    for at in 0..4 {
        let mut times = vec![1, 2, 11];
        times.insert(at, WRONG);
        let mut run =
            one_bolt!(EventTime::disorder(ms(0)).idle_after(ms(SECOND)), Window::tumbling(ms(10)).count());
        feed(&mut run, &times.iter().map(|&time| ("a", time, 0)).collect::<Vec<_>>());
        run.advance(ms(2 * SECOND));
        feed(&mut run, &[("a", 3 * SECOND, 0)]);
        assert_eq!(run.take::<Row<u64>>("window"), [row("a", 0, 10, 2), row("a", 10, 20, 1)]);
        run.finish().unwrap();
        assert_eq!(run.take::<Row<u64>>("window"), [row("a", 3000, 3010, 1), row("a", WRONG, WRONG + 10, 1)]);
    }
}

#[test]
fn a_jump_that_the_next_tuple_bears_out_is_believed() {
    let mut run = one_bolt!(ms(0), Window::tumbling(ms(10)).count());
    feed(&mut run, &[("a", 1, 0), ("a", 2, 0), ("a", 5 * HOUR, 0)]);
    assert_eq!(run.take::<Row<u64>>("window"), []);
    feed(&mut run, &[("a", 5 * HOUR + 1, 0)]);
    assert_eq!(run.take::<Row<u64>>("window"), [row("a", 0, 10, 2)]);
}

#[test]
fn a_rebalance_keeps_open_windows_and_the_watermark_moving() {
    let log = Log::from([
        steady("a", 0..30, 0),
        steady("b", 0..30, 0),
        steady("c", 0..30, 0),
        steady("d", 0..30, 0),
    ]);
    let mut run = tapped(counts(log, 1), &["window"]);
    run.advance(ms(7 * SECOND));
    run.rebalance("events", 3).unwrap();
    run.rebalance("seconds", 1).unwrap();
    run.advance(ms(10 * SECOND));
    assert_eq!(
        run.take_sorted::<Row<u64>>("window"),
        ["a", "b", "c", "d"].map(|key| fives(key, 0, 3)).concat()
    );
}

#[test]
fn sessions_fed_hour_old_data_do_not_spin() {
    topology! {
        fn sessions(log: Log) {
            spout events = Reader::new(&log, true), event_time(time) = ms(0);
            bolt window = Window::session(ms(30 * SECOND)).count();
            events -> window: fields(key);
        }
    }
    let start = ms(2 * HOUR);
    let mut run = Simulation::new(sessions(Log::from([steady("a", 7200..7210, HOUR)])), 0).unwrap();
    run.set_time(start);
    let (mut wakes, mut steps) = (0, 0);
    while run.now() < start + ms(100 * SECOND) {
        steps += (0..1000).take_while(|_| run.step()).count();
        assert!(run.deadline() > run.now(), "something is due in the past");
        run.set_time(run.deadline());
        wakes += 1;
    }
    assert_eq!(run.handle().summary()["window"].emitted, 1);
    assert!(wakes < 150 && steps < 1000, "{wakes} wakes and {steps} steps in 100 s");
}

/// Notes how far its inputs get ahead of its watermark, and is slower than any spout.
struct Lag(Arc<AtomicI64>);

#[bolt(needs_event_time)]
impl Lag {
    fn execute(&mut self, time: i64, out: &mut Out<Self>) {
        self.0.fetch_max(time - out.watermark().max(0), Relaxed);
    }
}

#[test]
fn the_watermark_keeps_up_with_a_spout_that_is_always_out_of_credit() {
    const EVENTS: i64 = 6000;
    topology! {
        fn slow(lag: Arc<AtomicI64>) {
            spout events = Iter::new((0..EVENTS).map(|time| event(&"k".repeat(20_000), time, 0))), event_time(time) = ms(0);
            bolt pass = Pass;
            bolt slow = Lag(Arc::clone(&lag));
            events -> pass: shuffle;
            pass -> slow: shuffle;
        }
    }
    let lag = Arc::default();
    let mut run = TestRun::new(slow(Arc::clone(&lag)));
    run.inject("slow", |_| Some(storm_core::Injection::Delay(Duration::from_millis(1))));
    run.finish().unwrap();
    assert!(lag.load(Relaxed) < EVENTS / 10, "the watermark fell {lag:?} behind");
}

#[test]
fn silence_closes_windows_after_a_crash_or_a_rebalance_too() {
    let upsets: [fn(&mut TestRun); 2] = [TestRun::crash, |run| run.rebalance("window", 1).unwrap()];
    for (times, upset) in [1, 3].into_iter().flat_map(|times| upsets.map(|upset| (times, upset))) {
        let mut run = one_bolt!(ms(SECOND), Window::tumbling(ms(10 * SECOND)).count()).checkpoints();
        feed(&mut run, &vec![("a", 500, 0); times]);
        for _ in 0..2 {
            run.checkpoint();
            upset(&mut run);
        }
        run.advance(ms(50 * SECOND));
        assert_eq!(run.take::<Row<u64>>("window"), []);
        run.advance(ms(20 * SECOND));
        assert_eq!(run.take::<Row<u64>>("window"), [row("a", 0, 10 * SECOND, times as u64)]);
    }
}

#[test]
fn the_second_tuple_can_be_late() {
    let mut run = one_bolt!(ms(5 * SECOND), Window::tumbling(ms(SECOND)).sum()).tap("window.late");
    feed(&mut run, &[("a", 100 * SECOND, 1), ("a", SECOND, 2)]);
    assert_eq!(run.take::<(String, i64, i64)>("window.late"), [("a".to_owned(), SECOND, 2)]);
}
