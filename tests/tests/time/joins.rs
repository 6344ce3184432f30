//! A join's bounds, its late tuples, and the state that it lets go.

use std::time::Duration;

use storm_core::prelude::*;
use storm_core::testing::TestRun;
use storm_core::window::Join;

use crate::batch::Pair;
use crate::common::*;

topology! {
    fn left_join(before: Duration, after: Duration) {
        spout events = Fed, event_time(time) = ms(0);
        spout others = Fed, event_time(time) = ms(0);
        bolt join = Join::between(before, after).or_unmatched(), tasks = 2;
        events -> join.left: fields(key);
        others -> join.right: fields(key);
    }
}

fn start(before: Duration, after: Duration) -> TestRun {
    let taps = ["join", "join.late_left", "join.late_right"];
    tapped(left_join(before, after), &taps).fake_spout("events").fake_spout("others")
}

#[test]
fn both_bounds_are_inclusive_and_a_pair_comes_at_once() {
    let mut run = start(ms(2), ms(5));
    run.feed("events", event("a", 10, 1));
    run.feed_all("others", [7, 8, 15, 16].map(|time| event("a", time, -time)));
    let pairs = [("a".into(), 10, 10, 1, Some(8), Some(-8)), ("a".into(), 15, 10, 1, Some(15), Some(-15))];
    assert_eq!(run.take_sorted::<Pair>("join"), pairs);
}

#[test]
fn an_unmatched_tuple_comes_once_both_sides_are_past_its_bound() {
    let mut run = start(ms(2), ms(5));
    feed(&mut run, &[("a", 10, 1), ("b", 100, 2)]);
    run.feed_all("others", [event("c", 0, 0), event("c", 15, 0)]);
    assert_eq!(run.take::<Pair>("join"), []);
    run.feed("others", event("c", 16, 0));
    assert_eq!(run.take::<Pair>("join"), [("a".into(), 15, 10, 1, None, None)]);
    run.feed("others", event("a", 12, 3));
    assert_eq!(run.take::<(String, i64, i64)>("join.late_right"), [("a".into(), 12, 3)]);
    assert_eq!(run.acked().len(), 6);
}

#[test]
fn extreme_times_are_joined_or_reported() {
    const FAR: i64 = 1 << 62;
    let mut run = start(ms(1 << 44), ms(1 << 44));
    for spout in ["events", "others"] {
        run.feed_all(spout, [i64::MIN, -FAR, FAR, i64::MAX].map(|time| event("a", time, 0)));
    }
    run.finish().unwrap();
    assert_eq!(
        run.take_sorted::<Pair>("join"),
        [-FAR, FAR].map(|time| ("a".into(), time, time, 0, Some(time), Some(0)))
    );
    assert_eq!(run.take_tuples("join.late_left").len(), 2);
}

#[test]
fn a_nonsense_bound_is_refused() {
    assert_fails(&mut start(ms(0), Duration::MAX), "a join's bound of");
}
