//! What a run has done and is doing, by component and task.
//!
//! [`Handle::metrics`](crate::Handle::metrics) takes a reading. It is plain data: two can be
//! subtracted to get rates, and those of several workers can be merged. Times are in seconds, and
//! instants in milliseconds since the Unix epoch.

mod bottleneck;
mod figures;
mod prometheus;
mod read;

use std::collections::BTreeMap;
use std::ops::Index;

use serde::{Deserialize, Serialize};

pub use bottleneck::Bottleneck;
pub use figures::{Failures, Figures, RecentError};
pub(crate) use read::Progress;

pub use crate::component::{Counter, Distribution, Gauge, Histogram};
use crate::topology::graph::Placement;
use crate::tuple::TaskId;

/// What a run is doing as a whole.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// Its tasks are opening.
    #[default]
    Starting,
    /// Its spouts are polled.
    Active,
    /// It has been deactivated.
    Inactive,
    /// It is draining to change a component's executors.
    Rebalancing,
    /// It is going back to a checkpoint.
    Recovering,
    /// It is draining to stop.
    Stopping,
    /// It ended well.
    Finished,
    /// It ended with an error.
    Failed,
}

impl Status {
    /// Whether it is running as it was asked to.
    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Active | Self::Inactive | Self::Rebalancing)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One reading of a run. `metrics["count"]` gives a component's totals.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The topology's name.
    pub topology: String,
    /// What the run is doing.
    pub status: Status,
    /// When the reading was taken.
    pub time: i64,
    /// How long a time it covers: since the run began, or since an earlier reading.
    pub seconds: f64,
    /// Checkpoints completed.
    pub checkpoints: u64,
    /// How often the run went back to one.
    pub rollbacks: u64,
    /// The time since the last checkpoint, or since the run began. `None` if it takes none.
    pub checkpoint_age: Option<f64>,
    /// In the order that they were declared.
    pub components: Vec<ComponentMetrics>,
}

/// One component's part of [`Metrics`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ComponentMetrics {
    /// Its name in the topology.
    pub name: String,
    /// It is a spout.
    pub spout: bool,
    /// Its executors.
    pub executors: Vec<Placement>,
    /// The sum over its tasks, but with the capacity and queue of its worst executor, and the
    /// watermark that is furthest behind.
    pub total: Figures,
    /// By task id.
    pub tasks: BTreeMap<TaskId, Figures>,
}

impl ComponentMetrics {
    /// The sum of one figure over an executor's tasks.
    fn sum(&self, executor: &Placement, figure: impl Fn(&Figures) -> f64) -> f64 {
        self.tasks.range(executor.tasks.clone()).map(|(_, task)| figure(task)).sum()
    }

    fn add_up(&mut self) {
        self.total = Figures::default();
        self.tasks.values().for_each(|task| self.total.add(task));
        let capacities = self.executors.iter().map(|executor| self.sum(executor, |task| task.capacity));
        self.total.capacity = capacities.fold(0.0, f64::max).min(1.0);
    }

    /// The task that executed the most, or of a spout emitted the most, and how many times the
    /// mean that was. `None` if it has one task or did nothing.
    pub fn skew(&self) -> Option<(TaskId, f64)> {
        let work = |figures: &Figures| if self.spout { figures.emitted } else { figures.executed };
        let (&task, most) = self.tasks.iter().max_by_key(|(_, task)| work(task))?;
        let mean = work(&self.total) as f64 / self.tasks.len() as f64;
        (self.tasks.len() > 1 && mean > 0.0).then(|| (task, work(most) as f64 / mean))
    }
}

impl Metrics {
    /// The component called `name`.
    pub fn component(&self, name: &str) -> Option<&ComponentMetrics> {
        self.components.iter().find(|component| component.name == name)
    }

    /// What happened after an `earlier` reading of the same run. Counts, times, latencies and
    /// capacity cover that interval alone; the rest is as it is now.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut interval = self.clone();
        let seconds = (self.seconds - earlier.seconds).max(0.0);
        interval.seconds = seconds;
        interval.checkpoints = self.checkpoints.saturating_sub(earlier.checkpoints);
        interval.rollbacks = self.rollbacks.saturating_sub(earlier.rollbacks);
        interval.combine(earlier, |task, earlier| task.subtract(earlier, seconds));
        interval
    }

    /// Adds another worker's reading of the same run, task by task.
    pub fn merge(&mut self, other: &Self) {
        self.combine(other, Figures::add);
    }

    fn combine(&mut self, other: &Self, change: impl Fn(&mut Figures, &Figures)) {
        for (component, other) in self.components.iter_mut().zip(&other.components) {
            component
                .tasks
                .values_mut()
                .zip(other.tasks.values())
                .for_each(|(task, other)| change(task, other));
            component.add_up();
        }
    }
}

impl Index<&str> for Metrics {
    type Output = Figures;

    fn index(&self, name: &str) -> &Figures {
        &self.component(name).unwrap_or_else(|| panic!("there is no component `{name}`")).total
    }
}
