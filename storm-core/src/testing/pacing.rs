//! How a [`TestRun`] moves: its steps, its clock, its crashes, and the limits that keep it from hanging.

use std::time::{Duration, Instant};

use rand::RngExt;

use super::TestRun;
use crate::{Error, Summary, Topology};

/// How long other threads may take, in real time, over what a test waits for.
const PATIENCE: Duration = Duration::from_secs(60);
/// The counters are read once in this many steps.
const STRIDE: u64 = 256;

/// What one call has used of the test's limit.
#[derive(Default)]
struct Budget {
    steps: u64,
    emitted: u64,
    /// The counters as they were last read, and how many steps ago they or the clock last changed.
    last: Option<Summary>,
    unchanged: u64,
}

fn emitted(summary: &Summary) -> u64 {
    summary.components.iter().map(|component| component.total.emitted).sum()
}

impl TestRun {
    /// Takes at most this many steps, to stop the run in mid-flight, and says whether it took all.
    pub fn step(&mut self, steps: usize) -> bool {
        (0..steps).all(|_| self.step_once())
    }

    /// Runs until nothing more can happen at the present time. Whatever reads results does this first.
    ///
    /// # Panics
    /// That takes more than the [`limit`](Self::limit), as with a spout that never runs dry.
    #[track_caller]
    pub fn settle(&mut self) {
        self.settle_within(&mut Budget::default());
    }

    /// Lets `time` pass. The clock stops at each tick, timer, back-off and timeout on the way.
    ///
    /// # Panics
    /// As [`settle`](Self::settle).
    #[track_caller]
    pub fn advance(&mut self, time: Duration) {
        let until = self.now().saturating_add(time);
        self.settle();
        while self.now() < until {
            let next = self.next_time().min(until);
            self.simulation().set_time(next);
            self.settle();
        }
    }

    /// Ends the input of the fake spouts, and runs to the end, moving the clock as far as that needs.
    ///
    /// # Errors
    /// As [`Topology::run`].
    ///
    /// # Panics
    /// The run cannot end, or does not within the [`limit`](Self::limit).
    #[track_caller]
    pub fn finish(&mut self) -> Result<Summary, Error> {
        self.scripts.values().for_each(|script| script.lock().ended = true);
        self.run_out()
    }

    /// Runs what can be run now, asks for a [stop](crate::Handle::stop), and runs to the end.
    /// To stop in mid-flight, call `stop` on the [`handle`](Self::handle) first.
    ///
    /// # Errors
    /// As [`Running::wait`](crate::Running::wait).
    ///
    /// # Panics
    /// As [`finish`](Self::finish).
    #[track_caller]
    pub fn stop(&mut self) -> Result<Summary, Error> {
        self.settle();
        // A crash would forget the request.
        self.crashes_left = 0;
        self.handle().stop();
        self.run_out()
    }

    /// Takes a checkpoint now, if the run takes them, rather than at the end of its interval.
    ///
    /// # Panics
    /// As [`settle`](Self::settle).
    #[track_caller]
    pub fn checkpoint(&mut self) {
        self.settle();
        self.simulation().request_checkpoint();
        self.settle();
    }

    /// Drops every task as a kill would, and starts again from the last checkpoint, if there is one.
    /// Fake spouts go back to where that left them, and fake sinks and taps forget what came after.
    #[track_caller]
    pub fn crash(&mut self) {
        self.crash_and(|topology| topology);
    }

    /// As [`crash`](Self::crash), changing the topology meanwhile:
    /// `run.crash_and(|topology| topology.configure("count", |node| node.tasks(7)))`.
    ///
    /// # Panics
    /// The changed topology has a mistake.
    #[track_caller]
    pub fn crash_and(&mut self, change: impl FnOnce(Topology) -> Topology) {
        let topology = change(self.topology.clone());
        if let Err(error) = self.simulation().crash(topology.clone()) {
            panic!("the topology cannot run: {error}");
        }
        if !self.simulation().takes_checkpoints() {
            self.captures.values().for_each(|captured| captured.lock().clear());
        }
        (self.topology, self.error_seen, self.crashed) = (topology, false, self.crashed + 1);
    }

    /// How many times it has crashed.
    pub fn crashed(&self) -> usize {
        self.crashed
    }

    /// Waits in real time, with the clock stopped, until other threads have made `done` true by
    /// settling held inputs or waking tasks.
    ///
    /// # Panics
    /// That has not happened after a minute, or the run has ended.
    #[track_caller]
    pub fn wait_until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let began = Instant::now();
        self.settle();
        while !done(self) {
            self.expect_running("before what the test waits for");
            self.wait_for_threads(began, "what the test waits for has not happened");
            self.settle();
        }
    }

    #[track_caller]
    fn wait_for_threads(&mut self, began: Instant, problem: &str) {
        assert!(began.elapsed() < PATIENCE, "after {PATIENCE:?} of real time, {problem}{}", self.report());
        // Not everything that a spout polls can wake it.
        self.simulation().wait_for_wake(Duration::from_millis(5));
    }

    fn step_once(&mut self) -> bool {
        let stepped = self.simulation().step();
        if stepped && self.crashes_left > 0 {
            if self.dice.random_ratio(1, 16) {
                self.simulation().request_checkpoint();
            }
            // Runs of any length are to be hit early, midway and late.
            let fuse = self.fuse.get_or_insert_with(|| self.dice.random_range(2.0..9.0f64).exp2() as u32);
            *fuse -= 1;
            if *fuse == 0 {
                (self.fuse, self.crashes_left) = (None, self.crashes_left - 1);
                self.crash();
            }
        }
        stepped
    }

    #[track_caller]
    fn settle_within(&mut self, budget: &mut Budget) {
        let began = Instant::now();
        budget.unchanged = 0;
        loop {
            while self.step_once() {
                self.spend(budget);
            }
            let Some(bolt) = self.busy_in_background() else { return };
            self.wait_for_threads(began, &format!("`{bolt}` still holds inputs"));
        }
    }

    fn busy_in_background(&mut self) -> Option<String> {
        if self.background.is_empty() || self.simulation().result().is_some() {
            return None;
        }
        let summary = self.handle().summary();
        self.background.iter().find(|bolt| summary[bolt.as_str()].pending > 0).cloned()
    }

    #[track_caller]
    fn spend(&mut self, budget: &mut Budget) {
        budget.steps += 1;
        if !budget.steps.is_multiple_of(STRIDE) {
            return;
        }
        let summary = self.handle().summary();
        if let Some(last) = &budget.last {
            budget.emitted += emitted(&summary).saturating_sub(emitted(last));
            budget.unchanged = if *last == summary { budget.unchanged + STRIDE } else { 0 };
        }
        budget.last = Some(summary);
        let problem = if budget.unchanged > self.limit / 100 {
            "goes round without emitting or executing anything. A spout with nothing to emit must return \
             `Next::Idle`, and a `wake` must not always ask to be woken at once"
        } else if budget.steps + budget.emitted > self.limit {
            "neither goes idle nor ends. Swap a spout that never ends with `fake_spout`, or call `stop` on \
             the run's `handle`; if it is only long, raise the `limit`"
        } else {
            return;
        };
        let Budget { steps, emitted, .. } = budget;
        panic!("after {steps} steps and {emitted} tuples, the run {problem}{}", self.report());
    }

    /// When something is next due.
    fn next_time(&mut self) -> Duration {
        let (now, deadline) = (self.now(), self.simulation().deadline());
        if deadline > now { deadline } else { now + Duration::from_millis(1) }
    }

    #[track_caller]
    fn run_out(&mut self) -> Result<Summary, Error> {
        let mut budget = Budget::default();
        loop {
            self.settle_within(&mut budget);
            if let Some(result) = self.simulation().result().cloned() {
                self.error_seen = true;
                return result;
            }
            let next = self.next_time();
            assert!(
                next < Duration::MAX,
                "the run can never end: nothing is left to do or due, but a spout has not said `Next::Done`, \
                 or is deactivated. Swap it with `fake_spout`, or end with `stop`{}",
                self.report()
            );
            self.simulation().set_time(next);
            // A stop of the clock costs about as much as this many steps.
            (0..8).for_each(|_| self.spend(&mut budget));
        }
    }

    fn report(&mut self) -> String {
        format!("\nat {:?} on its clock:\n{}", self.now(), self.handle().summary())
    }
}
