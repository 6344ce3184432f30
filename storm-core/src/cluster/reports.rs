//! The numbers that workers exchange, so that each can show the whole topology.
//!
//! A task's numbers are written only on its own worker. The others keep a copy of the latest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::message::Note;
use super::session::Session;
use crate::Handle;
use crate::metrics::{Figures, Status};
use crate::runtime::generation::Run;
use crate::tuple::{TaskId, codec};

/// How often workers report.
pub(super) const PERIOD: Duration = Duration::from_millis(250);

fn tasks_of(run: &Run, worker: usize) -> Vec<TaskId> {
    let plan = run.plan();
    let executors = plan.executors.iter().filter(|executor| executor.worker == worker);
    executors.flat_map(|executor| executor.tasks.clone()).collect()
}

/// The counters of one worker's tasks, from which summaries are made.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Counts {
    worker: usize,
    values: Vec<u64>,
}

impl Counts {
    pub(super) fn of(run: &Run, worker: usize) -> Self {
        let counters = tasks_of(run, worker).into_iter().flat_map(|task| run.counters.task(task).all());
        Self { worker, values: counters.map(|counter| counter.get()).collect() }
    }

    /// Sets each counter to what `merge` makes of its value and the reported one.
    fn apply(self, run: &Run, merge: fn(u64, u64) -> u64) {
        let counters = tasks_of(run, self.worker).into_iter().flat_map(|task| run.counters.task(task).all());
        counters
            .zip(self.values)
            .for_each(|(counter, value)| counter.set(merge(counter.get(), value) as usize));
    }

    /// Takes the counts of another worker.
    pub(super) fn copy(self, run: &Run) {
        self.apply(run, |_, reported| reported);
    }

    /// Takes this worker's own, as the leader knows them, before a generation starts.
    pub(super) fn resume(self, run: &Run) {
        let tasks = tasks_of(run, self.worker);
        self.apply(run, u64::max);
        tasks.into_iter().for_each(|task| run.counters.task(task).pending.set(0));
    }
}

/// The metrics of one worker's tasks, in the self-describing encoding that their types need.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reading(Vec<u8>);

impl Reading {
    pub(super) fn of(run: &Arc<Run>, worker: usize) -> Self {
        let components = Handle { run: Arc::clone(run) }.metrics().components;
        let mut all: BTreeMap<_, _> = components.into_iter().flat_map(|component| component.tasks).collect();
        let own: Vec<_> = tasks_of(run, worker).iter().filter_map(|task| all.remove_entry(task)).collect();
        let mut bytes = Vec::new();
        codec::encode(&own, &mut bytes).expect("metrics can be encoded");
        Self(bytes)
    }

    pub(super) fn copy(self, run: &Run) {
        match codec::decode::<Vec<(TaskId, Figures)>>(&self.0) {
            Ok(tasks) => Arc::make_mut(&mut run.counters.progress.lock().remote).extend(tasks),
            Err(error) => tracing::warn!("cannot read another worker's metrics: {error}"),
        }
    }
}

/// What only the leader knows.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    pub(super) status: Status,
    checkpoints: u64,
    rollbacks: u64,
}

impl Standing {
    pub(super) fn of(run: &Arc<Run>) -> Self {
        let status = Handle { run: Arc::clone(run) }.status();
        Self { status, checkpoints: run.counters.checkpoints.get(), rollbacks: run.counters.rollbacks.get() }
    }

    pub(super) fn copy(self, run: &Run, now: Duration) {
        if self.checkpoints > run.counters.checkpoints.get() {
            run.counters.progress.lock().last_checkpoint = Some(now);
        }
        run.counters.checkpoints.set(self.checkpoints as usize);
        run.counters.rollbacks.set(self.rollbacks as usize);
    }
}

impl Session {
    /// Tells every other worker the numbers of `worker`'s tasks.
    pub(super) fn report(&self, run: &Arc<Run>, worker: usize) {
        let (counts, reading) = (Counts::of(run, worker), Reading::of(run, worker));
        for (_, link) in self.links.iter().filter(|(other, _)| **other != worker) {
            link.note(Note::Counts(counts.clone()));
            link.note(Note::Reading(reading.clone()));
        }
    }
}
