//! What a task knows about itself and its topology.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use super::instruments::Instruments;
use crate::tuple::{Schema, TaskId};

/// What every task of a run is told.
#[derive(Debug)]
pub(crate) struct RunInfo {
    pub(crate) topology: String,
    pub(crate) tasks: BTreeMap<String, Range<TaskId>>,
    /// By bolt.
    pub(crate) subscriptions: BTreeMap<String, Vec<Subscription>>,
    pub(crate) checkpoints: bool,
    pub(crate) tuple_timeout: Duration,
}

/// One edge into a bolt.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Subscription {
    /// The sender.
    pub component: String,
    /// Its stream.
    pub stream: &'static str,
    /// The stream's fields, as the bolt sees them.
    pub schema: Schema,
    /// The names of those that the bolt reads, in its order.
    pub reads: Vec<&'static str>,
}

/// A task's place in the running topology. Any handler may take it, as may a node's constructor.
#[derive(Debug, Clone)]
pub struct Context {
    pub(crate) run: Arc<RunInfo>,
    pub(crate) component: String,
    pub(crate) index: usize,
    pub(crate) tasks: Range<TaskId>,
    pub(crate) executor: usize,
    pub(crate) retries: bool,
    pub(crate) simulated: bool,
    pub(crate) call_timeout: Duration,
    pub(crate) waker: Waker,
    pub(crate) instruments: Arc<Instruments>,
}

impl Context {
    /// This task's id in the topology.
    pub fn task_id(&self) -> TaskId {
        self.tasks.start + self.index
    }

    /// This task's place among its component's tasks, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many tasks its component has.
    pub fn count(&self) -> usize {
        self.tasks.len()
    }

    /// Which of its component's executors runs it, from 0.
    pub fn executor(&self) -> usize {
        self.executor
    }

    /// Its component's name in the topology.
    pub fn component(&self) -> &str {
        &self.component
    }

    /// The topology's name.
    pub fn topology(&self) -> &str {
        &self.run.topology
    }

    /// The task ids of any component, or `None` if there is none of that name.
    pub fn tasks(&self, component: &str) -> Option<Range<TaskId>> {
        self.run.tasks.get(component).cloned()
    }

    /// Every component with its task ids, by name.
    pub fn components(&self) -> impl Iterator<Item = (&str, Range<TaskId>)> {
        self.run.tasks.iter().map(|(name, tasks)| (name.as_str(), tasks.clone()))
    }

    /// The edges into this bolt.
    pub fn subscriptions(&self) -> &[Subscription] {
        self.run.subscriptions.get(&self.component).map_or(&[], Vec::as_slice)
    }

    /// Whether this run takes checkpoints.
    pub fn checkpoints(&self) -> bool {
        self.run.checkpoints
    }

    /// Whether the runtime retries this spout's failed tuples, so that it hears only `ack`.
    pub fn retries(&self) -> bool {
        self.retries
    }

    /// Whether a test drives this run on one thread, with a clock of its own.
    pub fn is_simulated(&self) -> bool {
        self.simulated
    }

    /// How long bolts may spend on one tuple tree.
    pub fn tuple_timeout(&self) -> Duration {
        self.run.tuple_timeout
    }

    /// How long one call of this bolt's `async` handlers may take.
    pub fn call_timeout(&self) -> Duration {
        self.call_timeout
    }

    /// Wakes this task from any thread: an idle spout is polled, and a bolt's `wake` runs.
    pub fn waker(&self) -> &Waker {
        &self.waker
    }
}

/// Carries a one-off resource, such as a receiver or a socket, into a single task.
///
/// A node's constructor only borrows the topology's parameters, so pass `Once::new(socket)` and
/// write `Reader(socket.take()?)`.
#[derive(Debug)]
pub struct Once<T>(Mutex<Option<T>>);

impl<T> Once<T> {
    /// Wraps a resource.
    pub fn new(resource: T) -> Self {
        Self(Mutex::new(Some(resource)))
    }

    /// Takes the resource.
    ///
    /// # Errors
    /// It has been taken already.
    pub fn take(&self) -> Result<T, &'static str> {
        self.0.lock().take().ok_or(
            "its `Once` has been taken already: only one task can have it, and not again after a restart",
        )
    }
}

impl<T> From<T> for Once<T> {
    fn from(resource: T) -> Self {
        Self::new(resource)
    }
}
