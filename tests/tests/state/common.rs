//! Components and ways to run them that several topics use.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use storm_core::connectors::Collector;
use storm_core::prelude::*;
use storm_core::{Error, Simulation, Summary};

pub const MS: Duration = Duration::from_millis(1);
pub const KEYS: u64 = 7;

pub type Totals = Collector<(u64, u64)>;

/// What happened, in order, across tasks and runs.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Clone> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn get(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    pub fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut entries = self.get();
        entries.sort();
        entries
    }
}

/// Emits the numbers below `end`. Under a simulation that is one each `gap`.
pub struct Numbers {
    next: u64,
    end: u64,
    pub gap: Duration,
}

pub fn numbers(end: u64) -> Numbers {
    Numbers { next: 0, end, gap: MS }
}

#[spout(emits(Number { key: u64, n: u64 }))]
impl Numbers {
    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Next {
        if self.next >= self.end {
            return Next::Done;
        }
        out.emit(Number { key: self.next % KEYS, n: self.next });
        self.next += 1;
        if task.is_simulated() && !self.gap.is_zero() {
            out.wake_after(self.gap);
            return Next::Idle;
        }
        Next::More
    }

    fn save(&mut self) -> u64 {
        self.next
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.next = saved.mine().sum();
    }
}

pub struct Sum;

#[bolt(emits(Total { key: u64, sum: u64 }))]
impl Sum {
    fn execute(&mut self, #[key] _key: u64, n: u64, #[state] sum: &mut u64) {
        *sum += n;
    }

    fn finish(&mut self, #[key] key: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { key, sum: *sum });
    }
}

/// The sum of these numbers for each key.
pub fn sums(numbers: impl IntoIterator<Item = u64>) -> Vec<(u64, u64)> {
    let mut sums = BTreeMap::new();
    numbers.into_iter().for_each(|n| *sums.entry(n % KEYS).or_default() += n);
    sums.into_iter().collect()
}

/// With checkpoints, which a simulation keeps in memory.
pub fn checkpointed(topology: Topology) -> Topology {
    topology.state_dir("in memory").checkpoint_interval(5 * MS)
}

/// Takes a step, moving the clock on if there is none to take.
pub fn step(simulation: &mut Simulation) {
    if !simulation.step() && simulation.result().is_none() {
        assert!(simulation.deadline() < Duration::from_secs(3600), "the run is stuck");
        simulation.set_time(simulation.deadline());
    }
}

/// Does all that is due by `time`.
pub fn run_until(simulation: &mut Simulation, time: Duration) {
    loop {
        while simulation.step() {}
        if simulation.result().is_some() || simulation.now() >= time {
            return;
        }
        simulation.set_time(simulation.deadline().min(time));
    }
}

pub fn finish(simulation: &mut Simulation) -> Result<Summary, Error> {
    for _ in 0..5_000_000 {
        if let Some(result) = simulation.result() {
            return result.clone();
        }
        step(simulation);
    }
    panic!("the run does not end");
}

pub fn simulate(topology: Topology, seed: u64) -> Result<Summary, Error> {
    finish(&mut Simulation::new(topology, seed)?)
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, Error>, parts: &[&str]) {
    let Err(error) = result else { panic!("it ran") };
    let message = error.to_string();
    for part in parts {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}
