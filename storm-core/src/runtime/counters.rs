//! Exact counts for each task, and the summary that a run returns.

use std::ops::Index;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::Serialize;

use super::metrics::{Progress, RecentError};
use super::timeline::Timeline;
use crate::component::FailureKind;
use crate::component::instruments::Instruments;
use crate::topology::plan::Plan;
use crate::tuple::TaskId;

/// A number that one executor writes, once per batch, and anyone reads.
#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, value: usize) {
        self.0.store(value as u64, Relaxed);
    }

    pub(crate) fn add(&self, amount: usize) {
        self.0.store(self.get() + amount as u64, Relaxed);
    }
}

#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct TaskCounters {
    pub(crate) emitted: Counter,
    /// Copies sent to receivers, by all of an executor's tasks. Only its first task has it.
    pub(crate) transferred: Counter,
    pub(crate) executed: Counter,
    pub(crate) acked: Counter,
    /// By [`FailureKind`].
    failed: [Counter; 5],
    pub(crate) pending: Counter,
    /// Inputs executed, for each edge into its bolt.
    pub(crate) received: Vec<Counter>,
    pub(crate) timeline: Mutex<Timeline>,
    pub(crate) instruments: Arc<Instruments>,
    pub(crate) errors: Mutex<Vec<RecentError>>,
}

impl TaskCounters {
    pub(crate) fn failed(&self, kind: FailureKind) -> &Counter {
        &self.failed[kind as usize]
    }

    /// Those that a summary is made from, of which only the first can go down.
    #[cfg(feature = "cluster")]
    pub(crate) fn all(&self) -> impl Iterator<Item = &Counter> {
        [&self.pending, &self.emitted, &self.transferred, &self.executed, &self.acked]
            .into_iter()
            .chain(&self.failed)
    }

    fn read(&self) -> Counts {
        Counts {
            emitted: self.emitted.get(),
            executed: self.executed.get(),
            acked: self.acked.get(),
            failed: self.failed.iter().map(Counter::get).sum(),
            timed_out: self.failed(FailureKind::Timeout).get(),
            panicked: self.failed(FailureKind::Panic).get(),
            pending: self.pending.get(),
        }
    }
}

/// The counters of a run, which go on counting across rollbacks.
pub(crate) struct Counters {
    tasks: Vec<TaskCounters>,
    pub(crate) checkpoints: Counter,
    pub(crate) rollbacks: Counter,
    pub(crate) progress: Mutex<Progress>,
}

impl Counters {
    pub(crate) fn new(plan: &Plan) -> Self {
        let mut nodes: Vec<_> = plan.nodes.iter().collect();
        nodes.sort_by_key(|node| node.tasks.start);
        let tasks = nodes.into_iter().flat_map(|node| {
            let received = || node.inputs.iter().map(|_| Counter::default()).collect();
            node.tasks.clone().map(move |_| TaskCounters { received: received(), ..TaskCounters::default() })
        });
        let (checkpoints, rollbacks, progress) = Default::default();
        Self { tasks: tasks.collect(), checkpoints, rollbacks, progress }
    }

    pub(crate) fn task(&self, task: TaskId) -> &TaskCounters {
        &self.tasks[task - 1]
    }

    /// The tuples that have been sent and not executed, over all generations.
    pub(crate) fn undelivered(&self) -> u64 {
        let sum = |counter: fn(&TaskCounters) -> &Counter| {
            self.tasks.iter().map(|task| counter(task).get()).sum::<u64>()
        };
        sum(|task| &task.transferred).saturating_sub(sum(|task| &task.executed))
    }

    pub(crate) fn summary(&self, plan: &Plan, stopped: bool) -> Summary {
        let components = plan.nodes.iter().enumerate().map(|(index, node)| {
            let tasks: Vec<_> = node.tasks.clone().map(|task| (task, self.task(task).read())).collect();
            ComponentSummary {
                name: plan.node(index).name.clone(),
                spout: plan.node(index).description.spout,
                executors: node.executors.len(),
                total: tasks.iter().fold(Counts::default(), |total, (_, counts)| total.plus(counts)),
                tasks,
            }
        });
        let (checkpoints, rollbacks) = (self.checkpoints.get(), self.rollbacks.get());
        Summary { components: components.collect(), stopped, checkpoints, rollbacks }
    }
}

/// What a task or component has done. Work that a rollback repeats is counted again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Tuples emitted, on all streams.
    pub emitted: u64,
    /// Inputs that a bolt's handlers were called with.
    pub executed: u64,
    /// A bolt's inputs, or a spout's tracked tuples, that succeeded.
    pub acked: u64,
    /// Those that failed, for any reason.
    pub failed: u64,
    /// Those of `failed` that timed out.
    pub timed_out: u64,
    /// Those of `failed` that met a panic.
    pub panicked: u64,
    /// A spout's tracked tuples that are unsettled now, or the inputs that a bolt holds.
    pub pending: u64,
}

impl Counts {
    fn plus(self, other: &Self) -> Self {
        Self {
            emitted: self.emitted + other.emitted,
            executed: self.executed + other.executed,
            acked: self.acked + other.acked,
            failed: self.failed + other.failed,
            timed_out: self.timed_out + other.timed_out,
            panicked: self.panicked + other.panicked,
            pending: self.pending + other.pending,
        }
    }
}

/// One component's part of a [`Summary`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ComponentSummary {
    /// Its name in the topology.
    pub name: String,
    /// It is a spout.
    pub spout: bool,
    /// How many executors ran it.
    pub executors: usize,
    /// The sum over its tasks.
    pub total: Counts,
    /// Each task's id and counts.
    pub tasks: Vec<(TaskId, Counts)>,
}

/// What a run has done. `summary["count"]` gives one component's totals.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// In the order that they were declared.
    pub components: Vec<ComponentSummary>,
    /// It ended on a stop request, not at the end of its input.
    pub stopped: bool,
    /// How many checkpoints it completed.
    pub checkpoints: u64,
    /// How often it went back to one.
    pub rollbacks: u64,
}

impl Summary {
    /// The component called `name`.
    pub fn component(&self, name: &str) -> Option<&ComponentSummary> {
        self.components.iter().find(|component| component.name == name)
    }
}

impl Index<&str> for Summary {
    type Output = Counts;

    fn index(&self, name: &str) -> &Counts {
        &self.component(name).unwrap_or_else(|| panic!("there is no component `{name}`")).total
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = self.components.iter().map(|component| component.name.chars().count());
        let width = names.fold("component".len(), usize::max);
        write!(
            f,
            "{:width$} {:>12} {:>12} {:>12} {:>12}",
            "component", "emitted", "executed", "acked", "failed"
        )?;
        for ComponentSummary { name, total, .. } in &self.components {
            let Counts { emitted, executed, acked, failed, .. } = total;
            write!(f, "\n{name:width$} {emitted:>12} {executed:>12} {acked:>12} {failed:>12}")?;
        }
        Ok(())
    }
}
