//! What executors send each other and their coordinator.
//!
//! Each executor has two queues. Rows and markers share one, so they keep their order from each
//! sender, and credits bound it. [`Control`] has the other, so that it never waits behind data; it
//! is bounded by the tuples in flight, which are all that it reports on.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crossbeam_channel::{Receiver, Sender};
use crossbeam_utils::sync::Unparker;
use serde::{Deserialize, Serialize};

use super::Error;
use super::rebalance::Rebalance;
use super::remote::Remote;
use super::snapshot::TaskState;
use super::spout_clock::{ClockId, Standing};
use super::watermark::Clock;
use crate::component::Failure;
use crate::component::ledger::Ledger;
use crate::component::watch::Watch;
use crate::tuple::batch::{ALL_ROWS, Batch};
use crate::tuple::tag::Tag;
use crate::tuple::{TaskId, raw};

/// How many messages one executor may have waiting at another.
pub(crate) const CREDITS: usize = 8;

/// The rows of a batch that go to one task, ascending.
#[derive(Debug, Default, Clone)]
pub(crate) struct Selection {
    /// Empty once `list` is in use.
    run: Range<usize>,
    list: Vec<u16>,
}

impl Selection {
    pub(crate) fn rows(&self) -> &[u16] {
        if self.list.is_empty() { &ALL_ROWS[self.run.clone()] } else { &self.list }
    }

    pub(crate) fn add_run(&mut self, run: Range<usize>) {
        if self.rows().is_empty() {
            self.run = run;
        } else if self.list.is_empty() && self.run.end == run.start {
            self.run.end = run.end;
        } else {
            self.list.extend_from_slice(&ALL_ROWS[std::mem::take(&mut self.run)]);
            self.list.extend_from_slice(&ALL_ROWS[run]);
        }
    }

    /// Adds a row. A grouping uses either this or runs, never both.
    #[inline(always)]
    pub(crate) fn add(&mut self, row: usize) {
        self.list.push(row as u16);
    }

    pub(crate) fn add_all(&mut self, rows: &[u16]) {
        for line in (0..rows.len()).step_by(32) {
            raw::claim_ahead(&self.list, self.list.len() + line);
        }
        self.list.extend_from_slice(rows);
    }

    pub(crate) fn clear(&mut self) {
        self.run = 0..0;
        self.list.clear();
    }
}

/// A batch on its way. All receivers read the one copy, so a sender's memory does not grow with
/// their number, and the sender refills it when they have all let go.
#[derive(Default)]
pub(crate) struct Shipment {
    pub(crate) batch: Batch,
    /// For each of the stream's subscriptions, for each of its bolt's tasks.
    pub(crate) picks: Vec<Vec<Selection>>,
    /// The longest that a receiver took over its share, in microseconds.
    pub(crate) slowest: AtomicU32,
}

/// What every task of a bolt must see in its place among the rows.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Marker {
    Watermark(Clock, i64),
    /// A spout is waiting for its roots: let go of what is buffered.
    Flush,
    Barrier(u64),
    /// This root has no more tuples from this sender. The marker has this weight in its sum.
    Sealed(Tag, u64),
    /// Nothing follows. With `finish`, the input is over rather than paused.
    End {
        finish: bool,
    },
}

pub(crate) enum Body {
    Rows { edge: usize, subscription: usize, shipment: Arc<Shipment> },
    Marker(Marker),
}

pub(crate) struct Envelope {
    /// The sending executor.
    pub(crate) from: usize,
    pub(crate) body: Body,
    /// Dropped after the body, so that a sender which it wakes finds the shipment free.
    pub(crate) _credit: Credit,
}

/// The messages that one executor has waiting at another.
pub(crate) struct Window {
    in_flight: AtomicUsize,
    sender: Arc<Watch>,
}

impl Window {
    pub(crate) fn new(sender: Arc<Watch>) -> Arc<Self> {
        Arc::new(Self { in_flight: AtomicUsize::new(0), sender })
    }

    pub(crate) fn is_open(&self) -> bool {
        self.in_flight.load(Acquire) < CREDITS
    }

    pub(crate) fn take(self: &Arc<Self>) -> Credit {
        self.in_flight.fetch_add(1, AcqRel);
        Credit::Local(Arc::clone(self))
    }
}

/// A place in a [`Window`], given back on drop. A receiver pauses a sender by keeping its envelopes.
pub(crate) enum Credit {
    Local(Arc<Window>),
    /// The window is in another process, which dropping this tells.
    #[allow(dead_code)]
    Remote(Box<dyn Send>),
}

impl Drop for Credit {
    fn drop(&mut self) {
        // Waking the sender halfway lets it send several batches for one context switch.
        if let Self::Local(window) = self
            && window.in_flight.fetch_sub(1, AcqRel) == CREDITS / 2 + 1
        {
            window.sender.ring();
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Control {
    /// To a spout: start or stop being polled.
    Activate(bool),
    /// To a spout: read no more.
    Stop,
    /// To a spout: save, and send this barrier.
    Checkpoint(u64),
    /// To a spout: send the end marker.
    End {
        finish: bool,
    },
    /// To a spout: changes to its roots' sums, from a bolt whose state is or is not checkpointed.
    Report {
        ledger: Ledger,
        into_state: bool,
    },
    /// To a spout: this root has failed.
    Failed(Tag, Box<Failure>),
    /// To a spout: a bolt's reply to this root.
    Reply(Tag, String),
    /// To a spout: a sweep found these roots being executed or held, each by this task.
    Charges(Vec<(Tag, TaskId)>),
    /// To a spout: the latest event time that the marking node has seen from one of its partitions.
    Progress {
        node: usize,
        partition: u32,
        latest: i64,
        suspect: Option<i64>,
    },
    /// To a spout: the latest event time that the marking node had seen before this generation.
    Resumed {
        node: usize,
        latest: i64,
    },
    /// To a spout: how far another has come, whose event time meets that of marking node `to`.
    Standing {
        to: usize,
        from: ClockId,
        standing: Standing,
    },
    /// This checkpoint is durable.
    Committed(u64),
    Close,
    /// Leave the tasks for the next generation.
    Pack,
}

/// Where an executor's mail is sent.
pub(crate) struct Port {
    pub(crate) data: Sender<Envelope>,
    pub(crate) control: Sender<Control>,
    pub(crate) watch: Arc<Watch>,
    /// If the executor is in another process: the way there, and its index.
    pub(crate) remote: Option<(Arc<dyn Remote>, usize)>,
}

impl Port {
    // An executor that has closed needs no more mail, so neither method minds a refusal.
    pub(crate) fn deliver(&self, envelope: Envelope) {
        if let Some((remote, to)) = &self.remote {
            return remote.deliver(*to, envelope);
        }
        let _ = self.data.send(envelope);
        self.watch.ring();
    }

    pub(crate) fn tell(&self, control: Control) {
        if let Some((remote, to)) = &self.remote {
            return remote.tell(*to, control);
        }
        let _ = self.control.send(control);
        self.watch.ring();
    }
}

pub(crate) struct Inbox {
    pub(crate) data: Receiver<Envelope>,
    pub(crate) control: Receiver<Control>,
}

/// Something that stops an executor.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub(crate) failure: Failure,
    /// Going back to a checkpoint may get past it.
    pub(crate) recoverable: bool,
}

/// What a user can ask of a running topology.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Request {
    Activate(bool),
    Stop,
    Abort,
    ForbidRollback,
}

pub(crate) enum Event {
    Request(Request),
    Rebalance(Rebalance),
    /// An executor's tasks are open.
    Ready,
    /// A spout executor has nothing more to emit, and no root that could still fail.
    Quiet,
    /// An executor's part of the checkpoint being taken.
    Saved {
        executor: usize,
        tasks: Vec<TaskState>,
    },
    /// The checkpoint is durable, or cannot be.
    Written(Result<(), Error>),
    /// An executor has passed the end marker on.
    Ended,
    Fault(Box<Fault>),
    /// An executor has dropped or packed its tasks.
    Closed,
}

/// Where events are sent.
#[derive(Clone)]
pub(crate) struct Events {
    pub(crate) queue: Sender<Event>,
    pub(crate) bell: Unparker,
}

impl Events {
    pub(crate) fn send(&self, event: Event) {
        // After the run nobody listens, and nobody needs to.
        let _ = self.queue.send(event);
        self.bell.unpark();
    }
}
