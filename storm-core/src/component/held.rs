//! Inputs that a bolt settles after its handler has returned.
//!
//! A hold adds a weight of its own to the input's roots. Settling only queues a verdict: the
//! bolt's executor takes the weight off, after it has reported everything anchored to the hold.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::emitter::Emitter;
use super::watch::Watch;
use super::{FailureKind, ledger};
use crate::tuple::TaskId;
use crate::tuple::tag::Tag;

/// An input that is not acked until you say so. A handler gets one by taking it as a parameter.
///
/// It can be sent to any thread. Settling consumes it, so it cannot be settled twice, and dropping
/// it fails the input at once. Watermarks and the end of input wait for it, and so does a checkpoint
/// unless its spout could replay it.
#[must_use = "dropping a held input fails it: call `ack` or `fail`, or keep it"]
pub struct Held {
    pub(crate) watch: Arc<Watch>,
    pub(crate) id: u64,
    settled: bool,
}

/// The roots of one tuple.
#[derive(Clone, Default)]
pub(crate) struct Lineage {
    pub(crate) tag: Tag,
    /// Set when the tag is shared.
    pub(crate) set: Option<Arc<[Tag]>>,
}

impl Lineage {
    pub(crate) fn roots(&self) -> &[Tag] {
        match &self.set {
            Some(set) if self.tag.is_shared() => set,
            _ if self.tag.is_tracked() => std::slice::from_ref(&self.tag),
            _ => &[],
        }
    }
}

pub(crate) struct Hold {
    pub(crate) task: TaskId,
    pub(crate) lineage: Lineage,
    pub(crate) weight: u64,
    /// The input as JSON, when the bolt's failures are wired.
    pub(crate) tuple: Option<Result<String, String>>,
    /// Time that does not count toward the timeout.
    pub(crate) grace: Duration,
    /// How many sweeps of the timeout have counted it.
    pub(crate) charges: u8,
}

pub(crate) type Verdict = Result<(), (FailureKind, String)>;

/// The held inputs of one executor.
#[derive(Default)]
pub(crate) struct Holds {
    /// Ids ascend, so the first live one is the oldest.
    pub(crate) next: u64,
    pub(crate) live: BTreeMap<u64, Hold>,
    pub(crate) settled: Vec<(u64, Hold, Verdict)>,
    /// The roots of the executing input, when its tag is shared.
    pub(crate) executing: Option<Arc<[Tag]>>,
    /// Time that does not count toward the timeout of the executing input with this tag.
    pub(crate) grace: (Tag, Duration),
}

impl Holds {
    pub(crate) fn settle(&mut self, id: u64, verdict: Verdict) {
        // A hold that timed out, or whose handler failed, is gone already.
        if let Some(hold) = self.live.remove(&id) {
            self.settled.push((id, hold, verdict));
        }
    }
}

impl Emitter {
    /// Holds the input that is being handled. `tuple` is as [`Hold`] has it.
    pub(crate) fn hold(&mut self, tuple: Option<Result<String, String>>) -> Held {
        let weight = self.new_weight();
        ledger::enter(&mut self.ledger.produced, self.lineage.roots(), weight);
        let lineage = self.lineage.clone();
        let hold = Hold { task: self.task, lineage, weight, tuple, grace: Duration::ZERO, charges: 0 };
        let held = Held::new(&self.watch, hold);
        self.holds_made += 1;
        self.holding = Some((self.at, held.id));
        if self.held() >= self.max_held {
            self.watch.set_attention(true);
        }
        held
    }
}

impl Held {
    pub(crate) fn new(watch: &Arc<Watch>, hold: Hold) -> Self {
        let mut holds = watch.holds.lock();
        let id = holds.next;
        holds.next += 1;
        holds.live.insert(id, hold);
        Self { watch: Arc::clone(watch), id, settled: false }
    }

    /// The input has been dealt with.
    pub fn ack(mut self) {
        self.settle(Ok(()));
    }

    /// The input fails, as if its handler had returned this error.
    pub fn fail(mut self, error: impl fmt::Display) {
        self.settle(Err((FailureKind::Error, format!("{error:#}"))));
    }

    /// Stops the input's timeout for the next `time` that it is held.
    pub fn extend(&self, time: Duration) {
        if let Some(hold) = self.watch.holds.lock().live.get_mut(&self.id) {
            hold.grace = hold.grace.saturating_add(time);
        }
    }

    pub(crate) fn settle(&mut self, verdict: Verdict) {
        self.settled = true;
        self.watch.holds.lock().settle(self.id, verdict);
        self.watch.tell();
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !self.settled {
            let message = "it dropped a held input without calling `ack` or `fail`";
            self.settle(Err((FailureKind::Dropped, message.to_owned())));
        }
    }
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Held").field(&self.id).finish()
    }
}
