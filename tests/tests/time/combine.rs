//! Two-stage aggregation: what it saves, and that it neither loses nor repeats.

use storm_core::Injection;
use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::window::{Combine, Sum, Window};

use crate::common::*;

struct Total;

#[bolt(emits(KeyTotal { key: &str, total: u64 }))]
impl Total {
    fn execute(&mut self, #[key] _key: &str, value: u64, #[state] total: &mut u64) {
        *total += value;
    }

    fn finish(&mut self, #[key] key: &str, #[state] total: &mut u64, out: &mut Out<Self>) {
        out.emit(KeyTotal { key, total: *total });
    }
}

/// Half of them have one key, and the rest share twenty.
fn skewed(count: i64) -> impl Iterator<Item = Event> {
    (0..count).map(|time| {
        event(&if time % 2 == 0 { "hot".to_owned() } else { format!("k{:02}", time / 2 % 20) }, time, 1)
    })
}

fn totals(count: u64) -> Vec<(String, u64)> {
    [("hot".to_owned(), count / 2)]
        .into_iter()
        .chain((0..20).map(|key| (format!("k{key:02}"), count / 40)))
        .collect()
}

topology! {
    fn hot_key(count: i64) {
        spout events = Iter::new(skewed(count)), event_time(time) = ms(0);
        bolt work = Pass, executors = 2;
        bolt direct = Window::tumbling(ms(count)).count(), executors = 4;
        bolt combine = Combine::count();
        bolt total = Total, executors = 4;
        events -> work: shuffle;
        work -> direct: fields(key);
        work -> combine: none;
        combine -> total: fields(key);
    }
}

#[test]
fn a_hot_key_shows_per_task_and_a_combiner_evens_it_out() {
    let mut run = tapped(hot_key(4000), &["total"]);
    let summary = run.finish().unwrap();
    let busiest = |bolt: &str| {
        let component = summary.components.iter().find(|component| component.name == bolt).unwrap();
        component.tasks.iter().map(|task| task.1.executed).max().unwrap()
    };
    assert!(busiest("direct") >= 2000);
    assert!(busiest("total") <= 42, "{summary}");
    assert_eq!(run.take_sorted::<(String, u64)>("total"), totals(4000));
}

#[test]
fn totals_are_exact_across_crashes_failures_and_a_rescale() {
    for seed in 0..8 {
        let mut run = tapped(hot_key(400), &["total"]).seed(seed).crashes(4);
        run.inject_once("total", Injection::Fail("once".to_owned()));
        run.step(150);
        run.crash_and(|topology| topology.configure("total", |node| node.tasks(7)));
        run.finish().unwrap();
        assert_eq!(run.take_sorted::<(String, u64)>("total"), totals(400));
    }
}

topology! {
    fn acked() {
        spout events = Fed;
        bolt combine = Combine::new(Sum);
        bolt sink = storm_core::connectors::Print::values();
        events -> combine: none;
        combine -> sink: fields(key);
    }
}

#[test]
fn inputs_are_acked_only_with_their_partial_results_and_fail_with_them() {
    let mut run = tapped(acked(), &[]).fake_spout("events").fake_sink("sink");
    feed(&mut run, &[("a", 0, 1), ("a", 0, 2), ("b", 0, 4)]);
    assert_eq!(run.pending(), [0, 1, 2]);
    run.advance(ms(20));
    assert_eq!(run.take_sorted::<(String, i64)>("sink"), [("a".into(), 3), ("b".into(), 4)]);
    assert_eq!(run.acked(), [0, 1, 2]);

    run.inject_once("sink", Injection::Fail("down".to_owned()));
    feed(&mut run, &[("a", 0, 8), ("a", 0, 16)]);
    run.advance(ms(20));
    assert_eq!(run.failed().iter().map(|(number, _)| *number).collect::<Vec<_>>(), [3, 4]);
}

#[test]
fn with_checkpoints_inputs_are_acked_once_one_covers_them() {
    let mut run = tapped(acked(), &[]).fake_spout("events").fake_sink("sink").checkpoints();
    feed(&mut run, &[("a", 0, 1), ("a", 0, 2)]);
    assert_eq!(run.pending(), [0, 1]);
    run.checkpoint();
    assert_eq!((run.acked(), run.take("sink")), (vec![0, 1], vec![("a".to_owned(), 3)]));
}

topology! {
    fn two_stages(first: i64, second: i64) {
        spout events = Iter::new(skewed(40)), event_time(time) = ms(0);
        bolt combiner = Window::tumbling(ms(first)).count().combiner();
        bolt merger = Window::tumbling(ms(second)).count().merger();
        bolt partial_means = Window::tumbling(ms(second)).mean().combiner();
        bolt means = Window::tumbling(ms(second)).mean().merger();
        events -> combiner: none;
        combiner -> merger: fields(key);
        events { value: time } -> partial_means: none;
        partial_means -> means: fields(key);
    }
}

#[test]
fn a_window_in_two_stages_counts_and_takes_means() {
    let mut run = tapped(two_stages(20, 20), &["merger", "means"]);
    run.finish().unwrap();
    assert_eq!(run.take_sorted::<Row<u64>>("merger")[..2], [row("hot", 0, 20, 10), row("hot", 20, 40, 10)]);
    let mut means = run.take::<Row<f64>>("means");
    means.retain(|row| row.0 == "hot");
    assert_eq!(means, [row("hot", 0, 20, 9.0), row("hot", 20, 40, 29.0)]);
}

#[test]
fn stages_with_different_windows_are_refused() {
    assert_fails(&mut tapped(two_stages(20, 10), &[]), "give both the same window");
}
