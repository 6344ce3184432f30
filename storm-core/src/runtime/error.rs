//! Why a run did not end well.

use std::fmt;

use crate::component::Failure;

/// Why a run did not start or did not finish. Its `Debug` form is its message, so `main` can
/// return it.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The topology or its settings have these mistakes. No tuple has flowed.
    #[error("{}", .0.join("\n"))]
    Invalid(Vec<String>),
    /// A task failed or panicked, and nothing could take the tuple back.
    #[error(transparent)]
    Failed(Failure),
    /// The run was cut short, by [`Handle::abort`](super::Handle::abort) or the drain timeout.
    #[error(
        "stopped before the drain finished: {unconfirmed} tracked tuples are unconfirmed, and {unprocessed} tuples were queued or held"
    )]
    Unfinished {
        /// The tracked spout tuples that were neither acked nor failed.
        unconfirmed: u64,
        /// The tuples, tracked or not, that bolts had yet to execute or settle.
        unprocessed: u64,
    },
    /// The state directory cannot be used, or holds state that this topology cannot resume from.
    #[error("{0}")]
    State(String),
    /// A worker is missing, lost or refused, or the cluster could not do what was asked.
    #[error("{0}")]
    Cluster(String),
    /// The operating system refused something, such as a thread.
    #[error("{0}")]
    System(String),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
