//! Components and ways to run them that several topics use.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use storm_core::connectors::Collector;
use storm_core::prelude::*;
use storm_core::{Error, Simulation, Summary};
use tempfile::TempDir;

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

/// A transactional sink: it publishes `key, value` rows once the checkpoint after them is durable.
pub struct Publish {
    published: Published,
    open: Vec<(u64, u64)>,
    sealed: (u64, Vec<(u64, u64)>),
}

/// Each commit's checkpoint and rows.
pub type Published = Log<(u64, Vec<(u64, u64)>)>;

pub fn publish(published: &Published) -> Publish {
    Publish { published: published.clone(), open: Vec::new(), sealed: Default::default() }
}

pub fn rows(published: &Published) -> Vec<(u64, u64)> {
    let mut rows: Vec<_> = published.get().into_iter().flat_map(|(_, rows)| rows).collect();
    rows.sort_unstable();
    rows
}

#[bolt]
impl Publish {
    fn execute(&mut self, key: u64, sum: u64) {
        self.open.push((key, sum));
    }

    fn save(&mut self, out: &mut Out<Self>) -> (u64, Vec<(u64, u64)>) {
        self.sealed = (out.checkpoint(), std::mem::take(&mut self.open));
        self.sealed.clone()
    }

    fn commit(&mut self) {
        if !self.published.get().contains(&self.sealed) {
            self.published.push(self.sealed.clone());
        }
    }

    fn restore(&mut self, saved: Saved<(u64, Vec<(u64, u64)>)>) {
        for sealed in saved.mine() {
            self.sealed = sealed;
            self.commit();
        }
    }
}

topology! {
    pub fn summing(end: u64, totals: Totals) {
        spout source = numbers(end);
        bolt sum = Sum, executors = 2, tasks = 4;
        bolt sink = totals.sink();

        source -> sum: fields(key);
        sum -> sink: global;
    }
}

topology! {
    /// Publishes every number as it comes, and the totals at the end.
    pub fn publishing(end: u64, each: Published, totals: Published) {
        spout source = numbers(end);
        bolt sum = Sum, executors = 2, tasks = 4;
        bolt numbers_out = publish(&each);
        bolt totals_out = publish(&totals);

        source -> sum: fields(key);
        source { sum: n } -> numbers_out: global;
        sum -> totals_out: global;
    }
}

/// Runs with no checkpoint but the last.
pub fn run_in(directory: &Path, topology: Topology) -> Result<Summary, Error> {
    topology.state_dir(directory).checkpoint_interval(Duration::MAX).run()
}

pub fn printed(directory: &Path) -> Result<serde_json::Value, Error> {
    let mut json = Vec::new();
    storm_core::print_snapshot(directory, &mut json)?;
    Ok(serde_json::from_slice(&json).unwrap())
}

/// The snapshot files with this extension, oldest first.
pub fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect();
    paths.sort();
    paths
}

pub fn copy_of(directory: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in std::fs::read_dir(directory).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}
