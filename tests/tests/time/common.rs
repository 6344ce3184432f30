//! Events, a spout with partitions, and ways to run a topology.

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use storm_core::Partition;
use storm_core::prelude::*;
use storm_core::testing::TestRun;

pub type Dice = Xoshiro256PlusPlus;

/// A `Windowed`: key, start, end, time and value.
pub type Row<R> = (String, i64, i64, i64, R);

pub fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap())
}

pub fn row<R>(key: &str, start: i64, end: i64, value: R) -> Row<R> {
    (key.to_owned(), start, end, end - 1, value)
}

#[tuple]
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub key: String,
    pub time: i64,
    pub value: i64,
}

pub fn event(key: &str, time: i64, value: i64) -> Event {
    Event { key: key.to_owned(), time, value }
}

/// Each partition's events, with the time at which each can be read.
pub type Log = Arc<[Vec<(i64, Event)>]>;

pub fn events(log: &Log) -> Vec<Event> {
    log.iter().flatten().map(|(_, event)| event.clone()).collect()
}

/// The bound that [`random_log`] mostly keeps.
pub const DISORDER: i64 = 20;

/// Every value is different. One event in 12 may break the bound, but no partition's first.
pub fn random_log(dice: &mut Dice, each: usize) -> Log {
    let (first, keys) = (dice.random_range(-500..500), dice.random_range(1..5));
    let mut values = dice.random_range(0..1 << 20) << 20..;
    let partition = |_| {
        let mut now = 0;
        let events = (0..each).map(|index| {
            now += if dice.random_ratio(1, 20) { dice.random_range(0..150) } else { dice.random_range(0..8) };
            let behind = if dice.random_ratio(1, 12) { 200 } else { DISORDER };
            let behind = if index == 0 { 0 } else { dice.random_range(0..=behind) };
            let key = format!("k{}", dice.random_range(0..keys));
            (now, Event { key, time: first + now - behind, value: values.next().unwrap() })
        });
        events.collect()
    };
    (0..3).map(partition).collect()
}

/// Reads its task's share of a log's partitions, in bursts from one at a time.
pub struct Reader {
    log: Log,
    /// Events wait for their time, and it never ends.
    live: bool,
    dice: Dice,
    /// By partition.
    next: Vec<usize>,
    open: Vec<(usize, Partition)>,
    turn: usize,
}

impl Reader {
    pub fn new(log: &Log, live: bool) -> Self {
        let dice = Dice::seed_from_u64(log.iter().flatten().map(|(at, _)| *at as u64).sum());
        Self { log: Arc::clone(log), live, dice, next: vec![0; log.len()], open: Vec::new(), turn: 0 }
    }
}

#[spout(emits(Event))]
impl Reader {
    fn open(&mut self, task: &Context, out: &mut Out<Self>) {
        let mine = (0..self.log.len()).skip(task.index()).step_by(task.count());
        self.open = mine.map(|index| (index, out.open_partition())).collect();
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let now = if self.live { out.now() } else { i64::MAX - 1 };
        let due = |index: usize| self.log[index].get(self.next[index]).map_or(i64::MAX, |(at, _)| *at);
        self.open.iter().for_each(|&(index, partition)| out.set_backlog(partition, due(index) <= now));
        let ready: Vec<_> = self.open.iter().filter(|(index, _)| due(*index) <= now).collect();
        if ready.is_empty() {
            if let Some(at) = self.open.iter().map(|(index, _)| due(*index)).min().filter(|&at| at < i64::MAX)
            {
                out.wake_after(ms(at - now));
            }
            return if self.live { Next::Idle } else { Next::Done };
        }
        self.turn += usize::from(self.dice.random_ratio(1, 4));
        let &(index, partition) = ready[self.turn % ready.len()];
        out.read_from(partition);
        out.emit(self.log[index][self.next[index]].1.clone());
        self.next[index] += 1;
        // A simulated spout that says `More` can run to its end before anything else has a turn.
        if self.dice.random_ratio(1, 3) { Next::Idle } else { Next::More }
    }

    fn save(&mut self) -> Vec<(usize, usize)> {
        self.open.iter().map(|&(index, _)| (index, self.next[index])).collect()
    }

    fn restore(&mut self, saved: Saved<Vec<(usize, usize)>>) {
        saved.all().flatten().for_each(|(index, next)| self.next[index] = next);
    }
}

pub struct Pass;

#[bolt(emits(Event))]
impl Pass {
    fn execute(&mut self, #[whole] event: Event, out: &mut Out<Self>) {
        out.emit(event);
    }
}

/// Stands where a test puts a fake spout.
pub struct Fed;

#[spout(emits(Event), stateless)]
impl Fed {
    fn next_tuple(&mut self) -> Next {
        Next::Done
    }
}

pub fn tapped(topology: Topology, streams: &[&str]) -> TestRun {
    streams.iter().fold(TestRun::new(topology), |run, stream| run.tap(stream))
}

/// Feeds spout `events` one at a time, so that each moves the watermark before the next.
pub fn feed(run: &mut TestRun, events: &[(&str, i64, i64)]) {
    for &(key, time, value) in events {
        run.feed("events", event(key, time, value));
        run.settle();
    }
}

/// Declares a function for a test of one bolt, `window`, with the fake spout `events`.
macro_rules! one_bolt {
    ($disorder:expr, $bolt:expr) => {{
        storm_core::topology! {
            fn one_bolt() {
                spout events = $crate::common::Fed, event_time(time) = $disorder;
                bolt window = $bolt, executors = 2;
                events -> window: fields(key);
            }
        }
        storm_core::testing::TestRun::new(one_bolt()).fake_spout("events").tap("window")
    }};
}
pub(crate) use one_bolt;

#[track_caller]
pub fn assert_fails(run: &mut TestRun, expected: &str) {
    let error = run.finish().expect_err("the run must fail").to_string();
    assert!(error.contains(expected), "{error}");
}
