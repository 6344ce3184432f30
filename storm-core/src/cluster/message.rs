//! What workers tell each other during a session.
//!
//! Both ends are the same build, so the encoding, postcard, need not describe itself. A message
//! starts with a byte that is 1 once its sender's generation is no longer
//! [`repeating`](crate::runtime::generation::Generation::repeating), which carries that news ahead
//! of all that follows from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::reports::{Counts, Reading, Standing};
use super::rows::Head;
use crate::runtime::generation::Halt;
use crate::runtime::mail::{Control, Fault, Marker, Request};
use crate::runtime::resume::Restored;
use crate::runtime::snapshot::TaskState;
use crate::tuple::TaskId;
use crate::tuple::tag::Tag;
use crate::{Error, Failure};

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    /// Its sender is alive.
    Beat,
    /// An envelope between two executors. The cells of rows follow the message.
    Envelope {
        id: u64,
        from: usize,
        to: usize,
        content: Content,
    },
    /// That envelope has been dropped, after this many microseconds of work.
    Receipt {
        id: u64,
        took: u32,
    },
    Control(usize, Control),
    Note(Note),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Content {
    Marker(Marker),
    Rows(Head),
}

/// A message for the thread that oversees a worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Note {
    // Between any two workers.
    Counts(Counts),
    Reading(Reading),

    // From the leader.
    Launch(Launch),
    Standing(Standing),
    Halt(Halt),
    /// With whether it was stopped.
    End(Result<bool, Verdict>),

    // To the leader. The first seven are its supervisor's events.
    Request(Request),
    Ready,
    Quiet,
    Saved {
        executor: usize,
        tasks: Vec<TaskState>,
    },
    Ended,
    Fault(Box<Fault>),
    Closed,
    /// Something has happened that a checkpoint should cover.
    Changed,
    /// What a sweep of the timeout found.
    Charges(BTreeMap<Tag, TaskId>),
    /// Its connection to another follower broke.
    Lost(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    /// By executor, and empty for those of other workers.
    pub(super) restored: Vec<Restored>,
    pub(super) newcomers: BTreeSet<usize>,
    /// So that a worker which replaces another counts on from where that left off.
    pub(super) counts: Counts,
}

/// An [`Error`] on its way to the followers.
#[derive(Serialize, Deserialize)]
pub(super) enum Verdict {
    Failed(Failure),
    Unfinished(u64, u64),
    State(String),
    Other(String),
}

impl From<Error> for Verdict {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed(failure) => Self::Failed(failure),
            Error::Unfinished { unconfirmed, unprocessed } => Self::Unfinished(unconfirmed, unprocessed),
            Error::State(text) => Self::State(text),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<Verdict> for Error {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Failed(failure) => Self::Failed(failure),
            Verdict::Unfinished(unconfirmed, unprocessed) => Self::Unfinished { unconfirmed, unprocessed },
            Verdict::State(text) => Self::State(text),
            Verdict::Other(text) => Self::Cluster(text),
        }
    }
}
