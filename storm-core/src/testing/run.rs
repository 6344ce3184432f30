//! A whole topology under test: what is swapped, what is fed, and what came out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::de::DeserializeOwned;

use super::doubles::{Capture, Captured, Fake, Fed, Input, Script};
use crate::{
    Error, Failure, Handle, Injection, Node, OwnedTuple, Simulation, Summary, Topology, Tuple, TupleView,
};

/// A topology run on the test's thread, with a seed and a clock of its own.
///
/// Set it up with the methods that take `self`. It starts when it is first used. Whatever reads its
/// results first runs all that can be run at the present time, and panics if the run has failed and
/// the test has not been handed that error by [`finish`](Self::finish), [`stop`](Self::stop) or
/// [`error`](Self::error).
#[must_use]
pub struct TestRun {
    pub(super) topology: Topology,
    seed: u64,
    start: Duration,
    pub(super) limit: u64,
    pub(super) background: Vec<String>,
    pub(super) scripts: BTreeMap<String, Arc<Mutex<Script>>>,
    pub(super) captures: BTreeMap<String, Captured>,

    pub(super) simulation: Option<Simulation>,
    pub(super) dice: Xoshiro256PlusPlus,
    fed: usize,
    /// What the structs that were last handed out borrow from.
    lent: Vec<OwnedTuple>,
    pub(super) error_seen: bool,
    pub(super) crashes_left: usize,
    pub(super) crashed: usize,
    /// The steps until the next crash.
    pub(super) fuse: Option<u32>,
}

/// Setting up.
impl TestRun {
    /// A test of `topology` as it stands, with seed 0 and its clock at the Unix epoch. If it has a
    /// state directory, checkpoints are kept in memory instead.
    pub fn new(topology: Topology) -> Self {
        Self {
            topology,
            seed: 0,
            start: Duration::ZERO,
            limit: 2_000_000,
            background: Vec::new(),
            scripts: BTreeMap::new(),
            captures: BTreeMap::new(),
            simulation: None,
            dice: Xoshiro256PlusPlus::seed_from_u64(u64::MAX),
            fed: 0,
            lent: Vec::new(),
            error_seen: false,
            crashes_left: 0,
            crashed: 0,
            fuse: None,
        }
    }

    #[track_caller]
    fn expect_unstarted(&self) {
        assert!(self.simulation.is_none(), "set a test up before it is first used");
    }

    #[track_caller]
    pub(super) fn rewire(&mut self, change: impl FnOnce(Topology) -> Topology) {
        self.expect_unstarted();
        self.topology = change(self.topology.clone());
    }

    /// Fixes the order of steps, the shuffles, and the moments of random faults and crashes.
    #[track_caller]
    pub fn seed(mut self, seed: u64) -> Self {
        self.expect_unstarted();
        (self.seed, self.dice) = (seed, Xoshiro256PlusPlus::seed_from_u64(!seed));
        self
    }

    /// Starts the clock this long after the Unix epoch.
    #[track_caller]
    pub fn starting_at(mut self, time: Duration) -> Self {
        self.expect_unstarted();
        self.start = time;
        self
    }

    /// Swaps a spout for one task that emits and tracks what the test [feeds](Self::feed) it. It has
    /// the real spout's streams, event time and retries, and hears of failures that are not retried.
    #[track_caller]
    pub fn fake_spout(mut self, name: &str) -> Self {
        let script = Arc::clone(self.scripts.entry(name.to_owned()).or_default());
        let make = move || Fake { script: Arc::clone(&script), next: 0 };
        self.rewire(|topology| topology.replace(name, make).configure(name, Node::movable::<Fake>));
        self
    }

    /// Swaps a bolt for one that keeps its inputs for the test to [`take`](Self::take).
    #[track_caller]
    pub fn fake_sink(mut self, name: &str) -> Self {
        let make = self.capture(name);
        self.rewire(|topology| topology.replace(name, make).configure(name, Node::movable::<Capture>));
        self
    }

    /// Keeps a copy of a stream, `split` or `parse.errors`, for the test to [`take`](Self::take).
    /// A tap is a subscriber like any other, so tapping `parse.failures` wires those failures.
    #[track_caller]
    pub fn tap(mut self, stream: &str) -> Self {
        let make = self.capture(stream);
        // This name sorts last, so the real tasks keep their ids.
        let name = format!("~{stream}");
        self.rewire(|topology| topology.tap(stream, &name, make).configure(&name, Node::movable::<Capture>));
        self
    }

    fn capture(&mut self, name: &str) -> impl Fn() -> Capture + use<> {
        let captured = Arc::clone(self.captures.entry(name.to_owned()).or_default());
        move || Capture(Arc::clone(&captured))
    }

    /// Takes checkpoints, in memory.
    #[track_caller]
    pub fn checkpoints(mut self) -> Self {
        self.rewire(|topology| topology.state_dir("memory"));
        self
    }

    /// Takes checkpoints, and [crashes](Self::crash) up to this many times, all at moments that the
    /// seed picks: in mid-checkpoint and mid-recovery too.
    #[track_caller]
    pub fn crashes(mut self, times: usize) -> Self {
        self.crashes_left = times;
        self.checkpoints()
    }

    /// Says that other threads settle the inputs which this bolt holds. The test then waits for them
    /// in real time, and its clock does not run on to their timeout.
    pub fn background(mut self, bolt: &str) -> Self {
        self.background.push(bolt.to_owned());
        self
    }

    /// How many steps and tuples together may pass before the run goes idle or ends. Past that the
    /// test panics rather than hang. The default is 2 million.
    pub fn limit(mut self, work: u64) -> Self {
        self.limit = work;
        self
    }

    #[track_caller]
    pub(super) fn simulation(&mut self) -> &mut Simulation {
        if self.simulation.is_none() {
            match Simulation::new(self.topology.clone(), self.seed) {
                Ok(simulation) => self.simulation.insert(simulation).set_time(self.start),
                Err(error) => panic!("the topology cannot run: {error}"),
            }
        }
        self.simulation.as_mut().expect("it has just been started")
    }
}

#[track_caller]
fn named<'a, T>(all: &'a BTreeMap<String, T>, name: &str, what: &str) -> &'a T {
    let Some(found) = all.get(name) else {
        panic!("this test has no {what} called `{name}`; it has {:?}", all.keys().collect::<Vec<_>>())
    };
    found
}

#[track_caller]
fn expect<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Input and faults.
impl TestRun {
    /// Queues a tuple at a fake spout, and returns its number: all that a test feeds counts from 0.
    /// Any struct with the stream's fields will do. `orders.refunds` names one of several streams.
    ///
    /// # Panics
    /// There is no such fake spout, or the run has ended.
    #[track_caller]
    #[allow(clippy::needless_pass_by_value)]
    pub fn feed<T: Tuple>(&mut self, spout: &str, tuple: T) -> usize {
        self.queue(spout, Input::Tuple(Box::new(expect(OwnedTuple::new(&tuple)))))
    }

    /// [Feeds](Self::feed) each of these.
    #[track_caller]
    pub fn feed_all<T: Tuple>(&mut self, spout: &str, tuples: impl IntoIterator<Item = T>) {
        for tuple in tuples {
            self.feed(spout, tuple);
        }
    }

    /// As [`feed`](Self::feed), from a JSON array of values or object of named ones, such as the
    /// `tuple` of a dead letter.
    #[track_caller]
    pub fn feed_json(&mut self, spout: &str, json: &str) -> usize {
        self.queue(spout, Input::Json(json.to_owned()))
    }

    #[track_caller]
    fn queue(&mut self, spout: &str, input: Input) -> usize {
        self.expect_running("before this tuple was fed");
        let (spout, stream) = spout.split_once('.').map_or((spout, None), |(a, b)| (a, Some(b.to_owned())));
        let mut script = named(&self.scripts, spout, "fake spout").lock();
        script.fed.push(Fed { number: self.fed, stream, input, outcome: None });
        script.ended = false;
        self.fed += 1;
        self.fed - 1
    }

    /// Shows `decide` each input of a bolt from now on, and does what it says. Of several that are
    /// given for one bolt, the first to name a fault has its way.
    ///
    /// # Panics
    /// There is no such bolt.
    #[track_caller]
    pub fn inject(&mut self, bolt: &str, decide: impl FnMut(TupleView<'_>) -> Option<Injection> + 'static) {
        expect(self.simulation().inject(bolt, decide));
    }

    /// Puts a fault in the way of the next input that the bolt takes.
    #[track_caller]
    pub fn inject_once(&mut self, bolt: &str, fault: Injection) {
        let mut fault = Some(fault);
        self.inject(bolt, move |_| fault.take());
    }

    /// Puts a fault in the way of this share of the bolt's inputs, from 0 to 1, picked by the seed.
    #[track_caller]
    pub fn inject_randomly(&mut self, bolt: &str, share: f64, fault: Injection) {
        assert!((0.0..=1.0).contains(&share), "a share is between 0 and 1, not {share}");
        let mut dice = Xoshiro256PlusPlus::from_rng(&mut self.dice);
        self.inject(bolt, move |_| dice.random_bool(share).then(|| fault.clone()));
    }

    /// What stops, aborts, deactivates and activates the run, until it next crashes.
    #[track_caller]
    pub fn handle(&mut self) -> Handle {
        self.simulation().handle()
    }

    /// As [`Handle::rebalance`], running the topology until that is done.
    ///
    /// # Errors
    /// As [`Handle::rebalance`].
    #[track_caller]
    pub fn rebalance(&mut self, component: &str, executors: usize) -> Result<(), Error> {
        self.simulation().rebalance(component, executors)
    }
}

/// Results.
impl TestRun {
    #[track_caller]
    pub(super) fn expect_running(&mut self, when: &str) {
        match self.simulation().result() {
            Some(Ok(_)) => panic!("the run ended {when}"),
            Some(Err(error)) => panic!("the run failed {when}: {error}"),
            None => {}
        }
    }

    #[track_caller]
    fn observe(&mut self) {
        if !self.error_seen
            && let Some(error) = self.error()
        {
            panic!("the run failed: {error}");
        }
        self.settle();
    }

    /// The error that has ended the run, if one has.
    #[track_caller]
    pub fn error(&mut self) -> Option<Error> {
        self.settle();
        let error = self.simulation().result()?.clone().err()?;
        self.error_seen = true;
        Some(error)
    }

    /// The time on the run's clock, since the Unix epoch.
    pub fn now(&self) -> Duration {
        self.simulation.as_ref().map_or(self.start, Simulation::now)
    }

    /// What each component has done since the run started or last crashed.
    #[track_caller]
    pub fn summary(&mut self) -> Summary {
        self.observe();
        self.handle().summary()
    }

    /// Removes and returns what a fake sink or tap has kept, in the order that it arrived.
    ///
    /// # Panics
    /// There is none of that name.
    #[track_caller]
    pub fn take_tuples(&mut self, name: &str) -> Vec<OwnedTuple> {
        self.observe();
        named(&self.captures, name, "fake sink or tap").lock().drain(..).map(|(_, tuple)| tuple).collect()
    }

    /// As [`take_tuples`](Self::take_tuples), reading each as [`TupleView::decode`] does: as a Rust
    /// tuple of all its fields, a serde struct of some, or the value of its only one.
    #[track_caller]
    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Vec<T> {
        expect(self.take_tuples(name).iter().map(|tuple| tuple.view().decode()).collect())
    }

    /// As [`take`](Self::take), sorted, for results that come in no set order.
    #[track_caller]
    pub fn take_sorted<T: DeserializeOwned + Ord>(&mut self, name: &str) -> Vec<T> {
        let mut values = self.take(name);
        values.sort();
        values
    }

    /// As [`take_tuples`](Self::take_tuples), reading each as the struct that was emitted.
    #[track_caller]
    pub fn take_structs<T: Tuple>(&mut self, name: &str) -> Vec<T::At<'_>> {
        self.lent = self.take_tuples(name);
        expect(self.lent.iter().map(OwnedTuple::read::<T>).collect())
    }

    #[track_caller]
    fn outcomes(&mut self) -> impl Iterator<Item = (usize, Option<Result<(), Failure>>)> {
        self.observe();
        let mut outcomes = BTreeMap::new();
        for script in self.scripts.values() {
            outcomes.extend(script.lock().fed.iter().map(|fed| (fed.number, fed.outcome.clone())));
        }
        outcomes.into_iter()
    }

    /// The numbers of the fed tuples that have been acked, ascending.
    #[track_caller]
    pub fn acked(&mut self) -> Vec<usize> {
        self.outcomes().filter_map(|(number, outcome)| outcome?.ok().map(|()| number)).collect()
    }

    /// The numbers of the fed tuples that have failed, ascending, each with why.
    #[track_caller]
    pub fn failed(&mut self) -> Vec<(usize, Failure)> {
        self.outcomes().filter_map(|(number, outcome)| Some((number, outcome?.err()?))).collect()
    }

    /// The numbers of the fed tuples that have been neither acked nor failed, ascending.
    #[track_caller]
    pub fn pending(&mut self) -> Vec<usize> {
        self.outcomes().filter(|(_, outcome)| outcome.is_none()).map(|(number, _)| number).collect()
    }
}

impl Drop for TestRun {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("`{}` was run with seed {}", self.topology.name(), self.seed);
        }
    }
}
