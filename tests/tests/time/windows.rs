//! The edges of windows, their aggregates, and what they refuse.

use std::time::Duration;

use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::testing::TestRun;
use storm_core::window::{Aggregate, Window};

use crate::common::*;

const MINUTE: i64 = 60_000;

#[test]
fn an_event_on_an_edge_is_in_the_later_window_only() {
    let mut run = one_bolt!(ms(0), Window::tumbling(ms(10)).collect());
    feed(&mut run, &[("a", -1, 1), ("a", 0, 2), ("a", 9, 3)]);
    assert_eq!(run.take::<Row<Vec<i64>>>("window"), [row("a", -10, 0, vec![1])]);
    feed(&mut run, &[("a", 10, 4)]);
    assert_eq!(run.take::<Row<Vec<i64>>>("window"), [row("a", 0, 10, vec![2, 3])]);
    run.finish().unwrap();
    assert_eq!(run.take::<Row<Vec<i64>>>("window"), [row("a", 10, 20, vec![4])]);
}

#[test]
fn a_slide_need_not_divide_the_length() {
    let mut run = one_bolt!(ms(0), Window::sliding(ms(1600), ms(700)).sum());
    feed(&mut run, &[("a", 499, 1), ("a", 500, 10), ("a", 1400, 100)]);
    run.finish().unwrap();
    let sums =
        [(700, 11), (1400, 11), (2100, 110), (2800, 100)].map(|(end, sum)| row("a", end - 1600, end, sum));
    assert_eq!(run.take::<Row<i64>>("window"), sums);
}

#[test]
fn an_event_out_of_order_bridges_two_sessions() {
    let mut run = one_bolt!(ms(100), Window::session(ms(10)).collect());
    feed(&mut run, &[("a", 0, 1), ("a", 18, 3), ("a", 28, 4), ("a", 9, 2)]);
    run.finish().unwrap();
    assert_eq!(
        run.take::<Row<Vec<i64>>>("window"),
        [row("a", 0, 28, vec![1, 2, 3]), row("a", 28, 38, vec![4])]
    );
}

#[test]
fn a_late_event_is_reported_and_acked() {
    let mut run = one_bolt!(ms(5), Window::tumbling(ms(10)).sum()).tap("window.late");
    feed(&mut run, &[("a", 1, 1), ("a", 20, 2), ("a", 15, 4), ("a", 14, 8), ("b", 3, 16)]);
    assert_eq!(run.acked(), [0, 1, 2, 3, 4]);
    run.finish().unwrap();
    assert_eq!(run.take::<(String, i64, i64)>("window.late"), [("a".into(), 14, 8), ("b".into(), 3, 16)]);
    assert_eq!(
        run.take::<Row<i64>>("window"),
        [row("a", 0, 10, 1), row("a", 10, 20, 4), row("a", 20, 30, 2)]
    );
}

#[test]
fn a_late_event_with_nowhere_to_go_stops_the_run() {
    let mut run = one_bolt!(ms(5), Window::tumbling(ms(10)).sum());
    feed(&mut run, &[("a", 19, 1), ("a", 20, 2), ("a", 3, 4)]);
    assert_fails(&mut run, r#"stream `late`, so this tuple would be lost: {"key":"a","time":3,"value":4}"#);
}

#[test]
fn a_half_hour_session_outlasts_the_tuple_timeout_without_a_replay() {
    let mut run = one_bolt!(ms(1000), Window::session(ms(30 * MINUTE)).count()).checkpoints();
    feed(&mut run, &[("a", 0, 0)]);
    run.advance(ms(29 * MINUTE));
    assert_eq!(run.acked(), [0]);
    feed(&mut run, &[("a", 29 * MINUTE, 0)]);
    run.advance(ms(29 * MINUTE));
    assert_eq!(run.take::<Row<u64>>("window"), []);
    run.advance(ms(2 * MINUTE));
    assert_eq!(run.take::<Row<u64>>("window"), [row("a", 0, 59 * MINUTE, 2)]);
    assert_eq!((run.acked(), run.summary()["window"].executed), (vec![0, 1], 2));
}

#[test]
fn a_day_replayed_at_once_has_the_days_sessions() {
    let mut run = one_bolt!(ms(0), Window::session(ms(30 * MINUTE)).count());
    let times = (0..24).flat_map(|hour| [0, 10, 25].map(|minute| (hour * 60 + minute) * MINUTE));
    run.feed_all("events", times.map(|time| event("a", time, 0)));
    let closed: Vec<_> =
        (0..23).map(|hour| row("a", hour * 60 * MINUTE, (hour * 60 + 55) * MINUTE, 3)).collect();
    assert_eq!(run.take::<Row<u64>>("window"), closed);
}

#[test]
fn windows_by_the_clock_take_no_notice_of_event_time() {
    let mut run = one_bolt!(ms(0), Window::sliding(ms(200), ms(100)).by_clock().sum());
    feed(&mut run, &[("a", 900, 1)]);
    run.advance(ms(150));
    feed(&mut run, &[("a", 800, 2), ("a", 0, 4)]);
    run.advance(ms(149));
    assert_eq!(run.take::<Row<i64>>("window"), [row("a", -100, 100, 1), row("a", 0, 200, 7)]);
    run.advance(ms(1));
    assert_eq!(run.take::<Row<i64>>("window"), [row("a", 100, 300, 6)]);
}

#[test]
fn sessions_by_the_clock_survive_a_crash_and_close_at_the_end() {
    let mut run = one_bolt!(ms(0), Window::session(ms(100)).by_clock().count()).checkpoints();
    feed(&mut run, &[("a", 0, 0)]);
    run.advance(ms(99));
    feed(&mut run, &[("a", 0, 0)]);
    run.checkpoint();
    run.crash();
    run.advance(ms(100));
    assert_eq!(run.take::<Row<u64>>("window"), [row("a", 0, 199, 2)]);
    feed(&mut run, &[("a", 0, 0)]);
    run.finish().unwrap();
    assert_eq!(run.take::<Row<u64>>("window"), [row("a", 199, 299, 1)]);
}

#[test]
fn each_aggregate_takes_its_types_from_a_renaming_edge() {
    #[tuple]
    struct Reading {
        place: (u8, String),
        at: u64,
        level: u8,
        heat: f32,
    }

    struct Spread;

    impl Aggregate<u8> for Spread {
        type Partial = (u8, u8);
        type Output = u8;

        fn first(&self, value: &u8) -> (u8, u8) {
            (*value, *value)
        }

        fn merge(&self, range: &mut (u8, u8), later: &(u8, u8)) {
            *range = (range.0.min(later.0), range.1.max(later.1));
        }

        fn output(&self, range: (u8, u8)) -> u8 {
            range.1 - range.0
        }
    }

    fn readings() -> [Reading; 3] {
        [(0, 200, f32::NAN), (9, 100, 2.5), (5, 201, -1.0)].map(|(at, level, heat)| Reading {
            place: (1, "x".to_owned()),
            at,
            level,
            heat,
        })
    }

    topology! {
        fn all(window: Window<storm_core::window::Sessions>) {
            spout readings = Iter::new(readings()), event_time(at) = ms(10);
            bolt sum = window.clone().sum();
            bolt mean = window.clone().mean();
            bolt min = window.clone().min();
            bolt max = window.clone().max();
            bolt spread = window.clone().aggregate(Spread);
            bolt bits = window.clone().fold(0, |bits: &mut u8, level| *bits |= level, |bits, more| *bits |= more);
            readings { key: place, time: at, value: level } -> sum: fields(key);
            readings { key: place, time: at, value: level } -> mean: fields(key);
            readings { key: place, time: at, value: heat } -> min: fields(key);
            readings { key: place, time: at, value: heat } -> max: fields(key);
            readings { key: place, time: at, value: level } -> spread: fields(key);
            readings { key: place, time: at, value: level } -> bits: global;
        }
    }
    let expected = [("sum", 501), ("mean", 167), ("min", -1), ("spread", 101), ("bits", 237)];
    let expected = expected.map(|(bolt, value)| (bolt, f64::from(value))).into_iter().chain([("max", 2.5)]);
    let mut run = tapped(all(Window::session(ms(6))), &["sum", "mean", "min", "max", "spread", "bits"]);
    run.finish().unwrap();
    for (bolt, value) in expected {
        assert_eq!(
            run.take::<((u8, String), i64, i64, i64, f64)>(bolt),
            [((1, "x".into()), 0, 15, 14, value)]
        );
    }
}

#[test]
fn a_sum_that_overflows_stops_the_run() {
    let mut run = one_bolt!(ms(0), Window::tumbling(ms(10)).sum());
    feed(&mut run, &[("a", 0, i64::MAX), ("a", 1, 1)]);
    assert_fails(&mut run, "a sum has overflowed");
}

#[test]
fn nonsense_lengths_are_refused() {
    let refused = |mut run: TestRun, why| assert_fails(&mut run, why);
    refused(one_bolt!(ms(0), Window::tumbling(ms(0)).count()), "length must be more than zero");
    refused(one_bolt!(ms(0), Window::sliding(ms(5), ms(0)).count()), "slide must be more than zero");
    refused(one_bolt!(ms(0), Window::session(ms(0)).by_clock().count()), "gap must be more than zero");
    refused(one_bolt!(ms(0), Window::tumbling(Duration::MAX).count()), "past the limit of 1,000 years");
    refused(one_bolt!(ms(0), Window::tumbling(Duration::from_micros(1500)).count()), "whole milliseconds");
    refused(one_bolt!(ms(0), Window::sliding(ms(60 * MINUTE), ms(1)).count()), "choose a longer slide");
    refused(one_bolt!(ms(0), Window::tumbling_tuples(0).count()), "length must be from 1 to");
    refused(one_bolt!(ms(0), Window::sliding_tuples(5, u64::MAX).count()), "slide must be from 1 to");
}

#[test]
fn a_window_without_event_time_is_refused() {
    topology! {
        fn unmarked() {
            spout events = Fed;
            bolt window = Window::tumbling(ms(10)).count();
            events -> window: fields(key);
        }
    }
    let error = unmarked().run().unwrap_err().to_string();
    assert!(error.contains("add `event_time(FIELD) = DISORDER`"), "{error}");
}

#[test]
fn extreme_times_are_windowed_or_reported() {
    const FAR: i64 = 1 << 62;
    const AGE: i64 = 1000 * 365 * 24 * 60 * MINUTE;
    let sliding = one_bolt!(ms(0), Window::sliding(ms(AGE), ms(AGE / 2)).count());
    for (run, each) in [(sliding, 2), (one_bolt!(ms(0), Window::session(ms(AGE)).count()), 1)] {
        let mut run = run.tap("window.late");
        feed(&mut run, &[i64::MIN, i64::MIN, -FAR, FAR, i64::MAX, i64::MAX].map(|time| ("a", time, 0)));
        run.finish().unwrap();
        let late: Vec<_> = run.take::<(String, i64, ())>("window.late").iter().map(|late| late.1).collect();
        assert_eq!(late, [i64::MIN, i64::MIN, i64::MAX, i64::MAX]);
        let windows = run.take::<Row<u64>>("window");
        assert_eq!(windows.len(), 2 * each);
        for (windows, time) in windows.chunks(each).zip([-FAR, FAR]) {
            assert!(windows.iter().all(|window| (window.1..window.2).contains(&time) && window.4 == 1));
        }
    }
}

#[test]
fn state_kept_for_other_windows_is_refused() {
    topology! {
        fn sums(length: i64) {
            spout events = Iter::new([event("a", 1, 1)]), event_time(time) = ms(0);
            bolt window = Window::tumbling(ms(length)).sum();
            events -> window: fields(key);
        }
    }
    let mut run = TestRun::new(sums(10)).checkpoints();
    run.finish().unwrap();
    run.crash_and(|_| sums(20).state_dir("memory"));
    assert_fails(
        &mut run,
        "kept for a sum in windows of 10 every 10 ms of event time, and now it has a sum in windows of 20",
    );
}
