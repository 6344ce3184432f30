//! The graph that `topology!` builds, its settings, and the plan of tasks and executors.

pub(crate) mod edge;
pub(crate) mod graph;
pub(crate) mod node;
mod options;
pub(crate) mod plan;
mod rewire;
pub(crate) mod upgrade;
mod validate;

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use node::Node;
pub use options::{EventTime, Retry};
pub use upgrade::Upgrade;

use crate::component::{Context, HandlerError};
use edge::Edge;

/// Builds one task's instance of the node at an index.
pub(crate) type Constructor =
    Arc<dyn Fn(usize, &Context) -> Result<Box<dyn Any>, HandlerError> + Send + Sync>;

/// What a run can set for the whole topology.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) workers: usize,
    pub(crate) max_pending: usize,
    pub(crate) tuple_timeout: Duration,
    pub(crate) drain_timeout: Duration,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) checkpoint_interval: Duration,
    pub(crate) rollbacks: Retry,
}

/// Spouts and bolts wired together, ready to run. A `topology!` function returns one.
///
/// Its methods override what the `topology!` set. A mistake in them is reported when it is run,
/// before any tuple flows.
#[derive(Clone)]
#[must_use = "a topology does nothing until it is run"]
pub struct Topology {
    pub(crate) name: String,
    pub(crate) nodes: Vec<Node>,
    /// For each node.
    pub(crate) constructors: Vec<Constructor>,
    pub(crate) edges: Vec<Edge>,
    pub(crate) settings: Settings,
    /// Ascending.
    pub(crate) upgrades: Vec<Upgrade>,
    pub(crate) mistakes: Vec<String>,
}

impl Topology {
    /// `construct` gets the index of a node in `nodes`, and returns its component, boxed.
    #[doc(hidden)]
    pub fn new(
        name: &str,
        nodes: Vec<Node>,
        edges: Vec<Edge>,
        construct: impl Fn(usize, &Context) -> Result<Box<dyn Any>, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        let construct: Constructor = Arc::new(construct);
        let settings = Settings {
            workers: 1,
            max_pending: usize::MAX,
            tuple_timeout: Duration::from_secs(30),
            drain_timeout: Duration::from_secs(30),
            state_dir: None,
            checkpoint_interval: Duration::from_secs(1),
            rollbacks: Retry::default(),
        };
        let constructors = vec![construct; nodes.len()];
        Self {
            name: name.to_owned(),
            nodes,
            constructors,
            edges,
            settings,
            upgrades: Vec::new(),
            mistakes: Vec::new(),
        }
    }

    /// The name of the `topology!` function.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives it another name. A state directory is tied to the name of the topology that wrote it.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// The number of processes that the command line or a `Cluster` runs it on. [`run`](Self::run) and
    /// [`start`](Self::start) keep all workers in this process, as Storm's local mode does.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers;
        self
    }

    /// The most tracked tuples that each spout task may have out. By default only full queues slow
    /// a spout.
    pub fn max_pending(mut self, tuples: usize) -> Self {
        self.settings.max_pending = tuples;
        self
    }

    /// How long bolts may spend executing or holding the tuples of one tree. The default is 30 s.
    pub fn tuple_timeout(mut self, timeout: Duration) -> Self {
        self.settings.tuple_timeout = timeout;
        self
    }

    /// How long a stop request may take to drain before the run is cut short. The default is 30 s.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = timeout;
        self
    }

    /// Takes checkpoints into this directory, and resumes from the last one there.
    pub fn state_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.settings.state_dir = Some(directory.into());
        self
    }

    /// The time from the end of one checkpoint to the start of the next. The default is 1 s.
    pub fn checkpoint_interval(mut self, interval: Duration) -> Self {
        self.settings.checkpoint_interval = interval;
        self
    }

    /// How often, and after what delays, the run may go back to the same checkpoint.
    pub fn rollbacks(mut self, policy: Retry) -> Self {
        self.settings.rollbacks = policy;
        self
    }

    /// Changes the options of the node called `name`: `.configure("count", |node| node.tasks(8))`.
    pub fn configure(mut self, name: &str, change: impl FnOnce(Node) -> Node) -> Self {
        match self.position(name) {
            Ok(index) => self.nodes[index] = change(self.nodes[index].clone()),
            Err(mistake) => self.mistakes.push(mistake),
        }
        self
    }

    pub(crate) fn position(&self, name: &str) -> Result<usize, String> {
        self.nodes.iter().position(|node| node.name == name).ok_or_else(|| {
            let names: Vec<_> = self.nodes.iter().map(|node| format!("`{}`", node.name)).collect();
            format!("there is no component `{name}`; the components are {}", names.join(", "))
        })
    }
}

impl std::fmt::Debug for Topology {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let nodes: Vec<_> = self.nodes.iter().map(|node| &node.name).collect();
        f.debug_struct("Topology").field("name", &self.name).field("nodes", &nodes).finish_non_exhaustive()
    }
}
