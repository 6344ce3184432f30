//! What the executors of one run share. A rollback or a rebalance ends their generation and starts another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use crossbeam_utils::sync::Unparker;
use parking_lot::Mutex;

use super::counters::Counters;
use super::mail::{CREDITS, Events, Inbox, Port};
use super::rebalance::Luggage;
use super::remote::Remote;
use super::resume::Restored;
use crate::component::watch::Watch;
use crate::topology::plan::Plan;
use crate::tuple::TaskId;
use crate::tuple::tag::Tag;

/// What lasts for a whole run.
pub(crate) struct Run {
    /// A rebalance replaces it, with the same nodes and tasks.
    pub(crate) plan: Mutex<Arc<Plan>>,
    pub(crate) counters: Counters,
    pub(crate) events: Events,
    /// The nodes that had no part in the `finish` of the snapshot that it resumed from.
    pub(crate) newcomers: Mutex<std::collections::BTreeSet<usize>>,
    /// The tasks that are on their way to the next generation.
    pub(crate) luggage: Mutex<BTreeMap<TaskId, Luggage>>,
    /// Gives out partition ids, which stay valid when their task moves.
    pub(crate) partition_ids: Arc<AtomicU32>,
    /// By worker, the way to each one that is another process. Empty unless the run is a cluster's.
    pub(crate) remotes: Mutex<Vec<Option<Arc<dyn Remote>>>>,
    /// The clock is a test's, so nothing polls by it.
    pub(crate) simulated: bool,
}

impl Run {
    pub(crate) fn plan(&self) -> Arc<Plan> {
        Arc::clone(&self.plan.lock())
    }
}

/// Why a generation is ending at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Halt {
    Abort = 1,
    Rollback = 2,
}

pub(crate) struct Generation {
    pub(crate) run: Arc<Run>,
    plan: Arc<Plan>,
    /// By executor.
    pub(crate) ports: Vec<Port>,
    pub(crate) seed: u64,
    halt: AtomicU8,
    /// Something has happened since the last checkpoint began.
    pub(crate) changed: AtomicBool,
    /// It resumed a run that had finished, and no spout has emitted since. What flows is then only
    /// what `finish` repeats, which the bolts that commit have written already.
    pub(crate) repeating: AtomicBool,
    /// What the sweeps of other workers have found since the last one here.
    pub(crate) charged: Mutex<BTreeMap<Tag, TaskId>>,
}

/// What one executor starts from.
pub(crate) struct Start {
    pub(crate) index: usize,
    pub(crate) inbox: Inbox,
    pub(crate) restored: Restored,
}

impl Generation {
    /// `bell` gives what wakes each thread of the plan.
    pub(crate) fn new(
        run: &Arc<Run>,
        restored: Vec<Restored>,
        seed: u64,
        bell: &dyn Fn(usize) -> Unparker,
    ) -> (Arc<Self>, Vec<Start>) {
        let (plan, remotes) = (run.plan(), run.remotes.lock().clone());
        let repeating = restored.iter().any(|restored| restored.finished);
        let (ports, starts) = (restored.into_iter().enumerate())
            .map(|(index, restored)| {
                let executor = &plan.executors[index];
                // Beyond its credits, a sender may have one batch per edge in the making when it
                // runs out, and one more per edge with the marker itself for a barrier and the end.
                let room = CREDITS + 3 * plan.nodes[executor.node].inputs.len() + 2;
                let data = if run.simulated {
                    crossbeam_channel::unbounded()
                } else {
                    crossbeam_channel::bounded(1 + room * plan.senders(index).len())
                };
                let control = crossbeam_channel::unbounded();
                let watch = Arc::new(Watch::new(bell(executor.thread)));
                let inbox = Inbox { data: data.1, control: control.1 };
                let remote = remotes.get(executor.worker).cloned().flatten().map(|remote| (remote, index));
                (Port { data: data.0, control: control.0, watch, remote }, Start { index, inbox, restored })
            })
            .unzip();
        let generation = Self {
            run: Arc::clone(run),
            plan,
            ports,
            seed,
            halt: AtomicU8::new(0),
            changed: AtomicBool::new(true),
            repeating: AtomicBool::new(repeating),
            charged: Mutex::default(),
        };
        let generation = Arc::new(generation);
        run.counters.progress.lock().generation = Arc::downgrade(&generation);
        remotes.iter().flatten().for_each(|remote| remote.attach(&generation));
        (generation, starts)
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.plan
    }

    pub(crate) fn halt(&self, why: Halt) {
        self.halt.store(why as u8, Release);
        for port in &self.ports {
            port.watch.set_attention(true);
            port.watch.ring();
        }
    }

    pub(crate) fn halted(&self) -> Option<Halt> {
        [None, Some(Halt::Abort), Some(Halt::Rollback)][usize::from(self.halt.load(Acquire))]
    }

    pub(crate) fn note_change(&self) {
        if !self.changed.load(Acquire) {
            self.changed.store(true, Release);
        }
    }

    /// The ports of all spout executors.
    pub(crate) fn spouts(&self) -> impl Iterator<Item = &Port> {
        self.plan().spouts().flat_map(|node| &self.ports[self.plan().nodes[node].executors.clone()])
    }
}
