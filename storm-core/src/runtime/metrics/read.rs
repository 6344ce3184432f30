//! Takes a reading of a live run. Executors are never paused for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::figures::ERRORS;
use super::{ComponentMetrics, Failures, Figures, Metrics, RecentError, Status};
use crate::component::{Context, Failure, FailureKind};
use crate::runtime::counters::{Counters, TaskCounters};
use crate::runtime::generation::Generation;
use crate::runtime::mail::CREDITS;
use crate::runtime::threads::Clock;
use crate::runtime::{Error, Handle};
use crate::topology::Topology;
use crate::topology::graph::Graph;
use crate::topology::plan::Plan;
use crate::tuple::Failed;
use crate::tuple::TaskId;

/// What the supervisor last said of the run.
#[derive(Default, Clone)]
pub(crate) struct Progress {
    /// `None` in a simulation, and once the run has ended.
    pub(crate) clock: Option<Clock>,
    pub(crate) generation: Weak<Generation>,
    pub(crate) last_checkpoint: Option<Duration>,
    /// What other workers last said of their tasks.
    pub(crate) remote: Arc<BTreeMap<TaskId, Figures>>,
    started: Option<Duration>,
    now: Duration,
    status: Status,
}

impl Progress {
    pub(crate) fn note(&mut self, status: Status, now: Duration) {
        self.started.get_or_insert(now);
        (self.status, self.now) = (status, now);
        self.clock.take_if(|_| matches!(status, Status::Finished | Status::Failed));
    }

    /// Moves a simulation's clock.
    pub(crate) fn set_time(&mut self, now: Duration) {
        self.now = now;
    }
}

impl Counters {
    /// Keeps a record that went to the `failures` stream among a task's recent errors.
    #[cold]
    pub(crate) fn note_rejection(&self, task: &Context, record: Failed, now: Duration) {
        let Failed { position, cause, .. } = record;
        let message = if position.is_empty() { cause } else { format!("{position}: {cause}") };
        let (component, task) = (task.component.clone(), task.task_id());
        self.note_error(&Failure { component, task, kind: FailureKind::Error, message }, now);
    }

    /// Keeps a failure among its task's recent errors.
    pub(crate) fn note_error(&self, failure: &Failure, now: Duration) {
        const LONGEST: usize = 2000;
        let Failure { component, task, kind, message } = failure;
        let end = message.floor_char_boundary(LONGEST);
        let message = [&message[..end], if end < message.len() { "…" } else { "" }].concat();
        let failure = Failure { component: component.clone(), task: *task, kind: *kind, message };
        let errors = &mut *self.task(*task).errors.lock();
        errors.retain(|error| error.failure != failure);
        errors.truncate(ERRORS - 1);
        errors.insert(0, RecentError { time: now.as_millis() as i64, failure });
    }
}

fn figures(task: &TaskCounters, edges: &[usize], started: Duration, now: Duration) -> Figures {
    let (own, failed) = (&task.instruments, |kind| task.failed(kind).get());
    let mut timeline = task.timeline.lock();
    timeline.advance(now);
    let timed = Figures {
        busy: timeline.busy.as_secs_f64(),
        blocked: timeline.blocked.as_secs_f64(),
        capacity: timeline.capacity(started),
        execute_latency: timeline.execute_latency.clone(),
        complete_latency: timeline.complete_latency.clone(),
        watermark: timeline.watermark,
        ..Figures::default()
    };
    drop(timeline);
    Figures {
        emitted: task.emitted.get(),
        executed: task.executed.get(),
        received: edges.iter().zip(&task.received).map(|(&edge, count)| (edge, count.get())).collect(),
        acked: task.acked.get(),
        failed: Failures {
            error: failed(FailureKind::Error),
            dropped: failed(FailureKind::Dropped),
            timeout: failed(FailureKind::Timeout),
            panic: failed(FailureKind::Panic),
            rolled_back: failed(FailureKind::RolledBack),
        },
        pending: task.pending.get(),
        source_lag: own.source_lag.get(),
        counters: own.counters.lock().iter().map(|(name, counter)| (name.clone(), counter.get())).collect(),
        gauges: (own.gauges.lock().iter())
            .filter_map(|(name, gauge)| Some((name.clone(), gauge.get()?)))
            .collect(),
        histograms: own.histograms.lock().iter().map(|(name, values)| (name.clone(), values.get())).collect(),
        errors: task.errors.lock().clone(),
        ..timed
    }
}

fn queue_fill(generation: &Generation, executor: usize) -> f64 {
    match generation.ports[executor].data.len() {
        0 => 0.0,
        waiting => (waiting as f64 / (CREDITS * generation.plan().senders(executor).len()) as f64).min(1.0),
    }
}

impl Handle {
    /// What the run is doing.
    pub fn status(&self) -> Status {
        self.run.counters.progress.lock().status
    }

    /// The run's graph, with its tasks where they are now.
    pub fn graph(&self) -> Graph {
        self.run.plan().graph()
    }

    /// Reads every metric. After the run it gives the final ones.
    pub fn metrics(&self) -> Metrics {
        let (counters, latest) = (&self.run.counters, self.run.plan());
        let progress = counters.progress.lock().clone();
        let now = progress.clock.map_or(progress.now, Clock::now);
        let (started, generation) = (progress.started.unwrap_or(now), progress.generation.upgrade());
        let plan = generation.as_deref().map_or(&*latest, Generation::plan);

        let components = plan.nodes.iter().enumerate().map(|(index, node)| {
            let tasks = node.executors.clone().flat_map(|executor| {
                let read = |id| (id, figures(counters.task(id), &node.inputs, started, now));
                let tasks: Vec<_> = plan.executors[executor].tasks.clone().map(read).collect();
                // These two are the executor's.
                let watermark = tasks.iter().filter_map(|(_, task)| task.watermark).max();
                let queue_fill =
                    generation.as_ref().map_or(0.0, |generation| queue_fill(generation, executor));
                tasks.into_iter().map(move |(id, task)| (id, Figures { watermark, queue_fill, ..task }))
            });
            let tasks = tasks.map(|(id, task)| (id, progress.remote.get(&id).cloned().unwrap_or(task)));
            let mut component = ComponentMetrics {
                name: plan.node(index).name.clone(),
                spout: plan.node(index).description.spout,
                executors: plan.placements(index),
                total: Figures::default(),
                tasks: tasks.collect(),
            };
            component.add_up();
            component
        });
        let age = |then: Duration| now.saturating_sub(then).as_secs_f64();
        Metrics {
            topology: plan.topology.name.clone(),
            status: progress.status,
            time: now.as_millis() as i64,
            seconds: age(started),
            checkpoints: counters.checkpoints.get(),
            rollbacks: counters.rollbacks.get(),
            checkpoint_age: plan.info.checkpoints.then(|| age(progress.last_checkpoint.unwrap_or(started))),
            components: components.collect(),
        }
    }
}

impl Topology {
    /// Plans a run without starting it.
    ///
    /// # Errors
    /// The topology has a mistake.
    pub fn graph(&self) -> Result<Graph, Error> {
        Ok(Plan::new(self.clone(), self.settings.state_dir.is_some()).map_err(Error::Invalid)?.graph())
    }
}
