//! The flags, and what they change in a topology.
//!
//! Every id begins with `storm`, so a program's own arguments can have any field names. The structs
//! have no doc comments, which clap would take for the program's description.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use humantime::parse_duration;
use tracing_subscriber::filter::Targets;

use crate::Topology;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Dot,
    Mermaid,
    Svg,
}

#[derive(Debug, Args)]
#[group(skip)]
#[command(next_help_heading = "Topology options")]
pub(super) struct Options {
    /// Threads for a component; may be repeated
    #[arg(id = "storm-executors", long = "executors", env = "STORM_EXECUTORS", value_name = "NAME=N")]
    #[arg(value_parser = count, value_delimiter = ',')]
    executors: Vec<(String, usize)>,

    /// Instances of a component; may be repeated
    #[arg(id = "storm-tasks", long = "tasks", env = "STORM_TASKS", value_name = "NAME=N")]
    #[arg(value_parser = count, value_delimiter = ',')]
    tasks: Vec<(String, usize)>,

    /// The most tracked tuples that each spout task may have out
    #[arg(id = "storm-max-pending", long = "max-pending", env = "STORM_MAX_PENDING", value_name = "N")]
    max_pending: Option<usize>,

    /// How long bolts may spend on one tuple tree, such as 30s
    #[arg(id = "storm-tuple-timeout", long = "tuple-timeout", env = "STORM_TUPLE_TIMEOUT")]
    #[arg(value_name = "TIME", value_parser = parse_duration)]
    tuple_timeout: Option<Duration>,

    /// How long a stop may take to drain before it is cut short
    #[arg(id = "storm-drain-timeout", long = "drain-timeout", env = "STORM_DRAIN_TIMEOUT")]
    #[arg(value_name = "TIME", value_parser = parse_duration)]
    drain_timeout: Option<Duration>,

    /// Take checkpoints into this directory, and resume from the last one there
    #[arg(id = "storm-state-dir", long = "state-dir", env = "STORM_STATE_DIR", value_name = "DIR")]
    pub(super) state_dir: Option<PathBuf>,

    /// The time between checkpoints, such as 500ms
    #[arg(id = "storm-checkpoint-interval", long = "checkpoint-interval", env = "STORM_CHECKPOINT_INTERVAL")]
    #[arg(value_name = "TIME", value_parser = parse_duration)]
    checkpoint_interval: Option<Duration>,

    /// What to log to standard error: a level, or a list such as warn,storm_core=debug
    #[arg(id = "storm-log", long = "log", env = "STORM_LOG", value_name = "FILTER", default_value = "info")]
    pub(super) log: Targets,

    /// Print each component's counts to standard error after the run
    #[arg(id = "storm-summary", long = "summary", env = "STORM_SUMMARY")]
    #[arg(value_parser = clap::builder::FalseyValueParser::new())]
    pub(super) summary: bool,

    /// Print the tasks on each executor, and exit
    #[arg(id = "storm-plan", long = "plan", group = "storm-instead")]
    pub(super) plan: bool,

    /// Print the graph, and exit
    #[arg(
        id = "storm-graph",
        long = "graph",
        value_name = "FORMAT",
        group = "storm-instead",
        ignore_case = true
    )]
    pub(super) graph: Option<Format>,

    /// Print the newest checkpoint in --state-dir as JSON, and exit
    #[arg(id = "storm-print-state", long = "print-state", group = "storm-instead")]
    pub(super) print_state: bool,

    #[cfg(feature = "ui")]
    #[command(flatten)]
    pub(super) remote: super::remote::Remote,

    #[cfg(feature = "cluster")]
    #[command(flatten)]
    pub(super) workers: super::workers::Workers,
}

pub(super) fn count(text: &str) -> Result<(String, usize), String> {
    let (name, count) = text.split_once('=').ok_or("expected a component and a number, such as count=4")?;
    let number = count.trim().parse().map_err(|_| format!("`{count}` is not a whole number"))?;
    Ok((name.trim().to_owned(), number))
}

impl Options {
    pub(super) fn apply(&self, mut topology: Topology) -> Topology {
        fn set<T>(topology: Topology, value: Option<T>, setter: fn(Topology, T) -> Topology) -> Topology {
            value.into_iter().fold(topology, setter)
        }
        for (name, executors) in &self.executors {
            topology = topology.configure(name, |node| node.executors(*executors));
        }
        for (name, tasks) in &self.tasks {
            topology = topology.configure(name, |node| node.tasks(*tasks));
        }
        #[cfg(feature = "cluster")]
        let mut topology = self.workers.apply(topology);
        topology = set(topology, self.max_pending, Topology::max_pending);
        topology = set(topology, self.tuple_timeout, Topology::tuple_timeout);
        topology = set(topology, self.drain_timeout, Topology::drain_timeout);
        topology = set(topology, self.checkpoint_interval, Topology::checkpoint_interval);
        set(topology, self.state_dir.clone(), Topology::state_dir)
    }
}
