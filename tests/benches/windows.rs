//! Times each window bolt at a usual size and at ten times that, with the spout that feeds it.
//!
//! `cargo bench -p storm-tests --bench windows [-- PART_OF_A_NAME]`. A bolt scales if both sizes
//! cost about the same for each tuple.

use std::alloc::System;
use std::time::{Duration, Instant};

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::window::{Combine, Join, Sum, TopN, Window};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TUPLES: u64 = 2_000_000;
const ROUNDS: usize = 3;

#[tuple]
struct Event {
    key: u64,
    time: u64,
    value: u64,
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn scatter(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

/// A tuple each millisecond, over so many keys.
fn in_order(number: u64, keys: u64) -> Event {
    Event { key: scatter(number) % keys, time: number, value: number }
}

/// Ten keys, whose tuples fall anywhere in so many seconds.
fn backfill(number: u64, seconds: u64) -> Event {
    Event { key: number % 10, time: scatter(number) % seconds * 1000, value: number }
}

struct Discard;

#[bolt]
impl Discard {
    fn execute(&mut self, key: u64) {
        std::hint::black_box(key);
    }
}

/// `n` is the size, and `i` a tuple's number.
macro_rules! case {
    (|$n:ident, $i:ident| $event:expr, $disorder:expr, $bolt:expr, $($grouping:tt)*) => {{
        topology! {
            fn case($n: u64) {
                spout events = Iter::new((0..TUPLES).map(move |$i| $event)), event_time(time) = ms($disorder);
                bolt timed = $bolt;
                bolt discard = Discard;
                events -> timed: $($grouping)*;
                timed -> discard: none;
            }
        }
        case
    }};
}

topology! {
    /// Every left tuple has one match, and a key holds `n` tuples of each side.
    fn join(n: u64, keys: u64) {
        spout events = Iter::new((0..TUPLES / 2).map(move |i| in_order(i, keys))), event_time(time) = ms(n * 10);
        bolt timed = Join::within(ms(0)).or_unmatched();
        bolt discard = Discard;
        events -> timed.left: fields(key);
        events -> timed.right: fields(key);
        timed -> discard: none;
    }
}

topology! {
    fn top_per_window(n: u64) {
        spout events = Iter::new((0..TUPLES).map(|i| in_order(i, 20_000))), event_time(time) = ms(0);
        bolt sums = Window::tumbling(ms(20_000)).sum();
        bolt timed = TopN::new(n as usize).per_window();
        bolt discard = Discard;
        events -> sums: fields(key);
        sums -> timed: fields(end);
        timed -> discard: none;
    }
}

topology! {
    fn two_stages(n: u64) {
        spout events = Iter::new((0..TUPLES).map(move |i| in_order(i, n))), event_time(time) = ms(0);
        bolt first = Window::tumbling(ms(500_000)).sum().combiner();
        bolt timed = Window::tumbling(ms(500_000)).sum().merger();
        events -> first: none;
        first -> timed: fields(key);
    }
}

/// The median nanoseconds for each tuple, and the allocations for each in that round.
fn measure(topology: &Topology) -> (f64, f64) {
    let mut rounds: Vec<_> = (0..ROUNDS)
        .map(|_| {
            let (allocations, start) = (Region::new(ALLOCATOR), Instant::now());
            let summary = topology.clone().run().expect("the run succeeds");
            assert!(summary["timed"].emitted > 0);
            (start.elapsed(), allocations.change().allocations)
        })
        .collect();
    rounds.sort();
    let (time, allocations) = rounds[ROUNDS / 2];
    (time.as_nanos() as f64 / TUPLES as f64, allocations as f64 / TUPLES as f64)
}

type Case = (&'static str, u64, fn(u64) -> Topology);

#[rustfmt::skip]
fn cases() -> Vec<Case> {
    vec![
        ("tumbling count: keys", 1000, case!(|n, i| in_order(i, n), 0, Window::tumbling(ms(500_000)).count(), fields(key))),
        ("tumbling sum: open windows a key", 1000, case!(|n, i| backfill(i, n), n * 1000, Window::tumbling(ms(1000)).sum(), fields(key))),
        ("sliding max: windows a tuple", 60, case!(|n, i| in_order(i, 10), 0, Window::sliding(ms(n * 100), ms(100)).max(), fields(key))),
        ("session count: keys", 1000, case!(|n, i| in_order(i, n), 0, Window::session(ms(n * 3)).count(), fields(key))),
        ("session count: open sessions a key", 1000, case!(|n, i| backfill(i, n), n * 1000, Window::session(ms(500)).count(), fields(key))),
        ("clock mean: keys", 1000, case!(|n, i| in_order(i, n), 0, Window::tumbling(ms(100)).by_clock().mean(), fields(key))),
        ("last tuples sum: length", 100, case!(|n, i| in_order(i, 10), 0, Window::sliding_tuples(n, 1).sum(), fields(key))),
        ("join: tuples held a key", 1000, |n| join(n, 10)),
        ("join: keys held, a tuple each", 1000, |n| join(n, 1 << 32)),
        ("top, every tuple a new best: places", 10, case!(|n, i| in_order(i, 1000), 0, TopN::new(n as usize), global)),
        ("top of window sums: places", 10, top_per_window),
        ("combine sum: keys", 1000, case!(|n, i| in_order(i, n), 0, Combine::new(Sum), none)),
        ("window in two stages: keys", 1000, two_stages),
    ]
}

fn main() {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    println!(
        "{:<38} {:>6} {:>9} {:>9} {:>6} {:>13}",
        "", "size", "ns/tuple", "at 10x", "ratio", "allocs/tuple"
    );
    for (name, size, case) in cases().into_iter().filter(|(name, ..)| name.contains(&filter)) {
        let ((usual, allocations), (larger, more)) = (measure(&case(size)), measure(&case(10 * size)));
        println!(
            "{name:<38} {size:>6} {usual:>9.1} {larger:>9.1} {:>6.2} {allocations:>6.3} {more:>6.3}",
            larger / usual
        );
    }
}
