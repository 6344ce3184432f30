//! The separately ordered parts of a spout executor's input, each with its own event time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::tuple::TaskId;
use crate::tuple::tag::Tag;

/// A part of a spout's input within which event times are roughly in order: a file, a byte range,
/// a Kafka partition. The watermark waits for the slowest. See [`Out::open_partition`](super::Out::open_partition).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Partition(pub(crate) u32);

/// What is known of one partition's event time under one marked field.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub(crate) latest: i64,
    /// Its last time, if that was too far ahead to be believed alone.
    pub(crate) suspect: Option<i64>,
    /// The executor's listening time when its rows last reached the marking node.
    pub(crate) heard: Duration,
}

pub(crate) struct PartitionState {
    pub(crate) task: TaskId,
    /// It has unread data, so it is not idle however long it goes unread.
    pub(crate) backlog: bool,
    /// The executor's listening time when it was opened, or last had a backlog.
    pub(crate) since: Duration,
    /// By marking node.
    pub(crate) progress: BTreeMap<usize, Progress>,
}

#[derive(Default)]
pub(crate) struct Partitions {
    pub(crate) open: BTreeMap<u32, PartitionState>,
    pub(crate) ids: Arc<AtomicU32>,
    /// How long the executor has been free to read: time held back by its receivers is not silence.
    pub(crate) listening: Duration,
    /// The listening time when a partition last closed.
    pub(crate) last_closed: Duration,
}

impl Partitions {
    pub(crate) fn open(&mut self, task: TaskId) -> Partition {
        let id = self.ids.fetch_add(1, Relaxed) % Tag::PARTITIONS;
        let state = PartitionState { task, backlog: false, since: self.listening, progress: BTreeMap::new() };
        self.open.insert(id, state);
        Partition(id)
    }

    pub(crate) fn close(&mut self, partition: Partition) {
        self.open.remove(&partition.0);
        self.last_closed = self.listening;
    }

    pub(crate) fn set_backlog(&mut self, partition: Partition, backlog: bool) {
        if let Some(state) = self.open.get_mut(&partition.0).filter(|state| state.backlog != backlog) {
            (state.backlog, state.since) = (backlog, self.listening);
        }
    }
}
