//! What the connectors to servers share: a reading thread, and proof of who owns a consumer group.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::Thread;
use std::time::Duration;

use crossbeam_channel::Receiver;
use serde::{Deserialize, Serialize};

use crate::Context;

/// How long a spout that closes waits for its server to confirm what was processed.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// A random number that is not negative.
pub(super) fn token() -> i64 {
    (RandomState::new().hash_one(0) >> 1) as i64
}

/// The marks that the runs of one state directory leave on a consumer group.
///
/// State and read position belong together, so a run with checkpoints shares its group with no
/// other. It leaves a mark only once a checkpoint holds it, so it always knows its own.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Marks(BTreeSet<i64>);

impl Marks {
    pub(super) fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// The mark to leave, which is new if none was restored.
    pub(super) fn own(&mut self) -> i64 {
        let own = self.0.first().copied().unwrap_or_else(token);
        self.0.insert(own);
        own
    }

    pub(super) fn check(&self, found: i64, group: &str) -> Result<(), String> {
        if self.0.contains(&found) {
            return Ok(());
        }
        Err(format!(
            "group `{group}` belongs to a run with another state directory, whose state covers what the \
             group has read: use that directory, or another group"
        ))
    }
}

/// A thread that talks to a server, so that its spout need not be polled to stay in its group.
/// Dropping this asks the thread to end.
pub(super) struct Background {
    closing: Arc<AtomicBool>,
    ended: Receiver<()>,
    thread: Thread,
}

impl Background {
    /// `work` is given a flag that says when to end.
    pub(super) fn spawn(
        task: &Context,
        work: impl FnOnce(&AtomicBool) + Send + 'static,
    ) -> Result<Self, String> {
        let (alive, ended) = crossbeam_channel::bounded::<()>(0);
        let closing = Arc::new(AtomicBool::new(false));
        let (flag, waker) = (Arc::clone(&closing), task.waker().clone());
        let thread = std::thread::Builder::new().name(format!("{}-reader", task.component()));
        let spawned = thread.spawn(move || {
            work(&flag);
            drop(alive);
            waker.wake();
        });
        let thread = spawned.map_err(|error| format!("it cannot start a thread: {error}"))?.thread().clone();
        Ok(Self { closing, ended, thread })
    }

    pub(super) fn unpark(&self) {
        self.thread.unpark();
    }

    /// Asks the thread to end, and waits a limited time for it.
    pub(super) fn close(self) {
        self.closing.store(true, Relaxed);
        self.unpark();
        // The thread gives up by itself, on a count that starts later, so only a stuck one outlives
        // this wait. The caller finds out what was left undone.
        let _ = self.ended.recv_timeout(2 * CLOSE_TIMEOUT);
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.closing.store(true, Relaxed);
    }
}
