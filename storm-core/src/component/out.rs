//! What a handler can do besides a typed emit: anchor, reject, set timers, mark partitions.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use super::emitter::{Emitter, KeyOp};
use super::held::Lineage;
use super::{Component, Held, Partition, TimerKind, ledger};
use crate::tuple::tag::Tag;
use crate::tuple::{Failed, FieldError, Schema, TaskId, Tuple};

/// A handler's way to emit, and to ask things of the runtime.
///
/// What a bolt emits is anchored to the input that it is handling. Emits from its other handlers
/// have no anchor.
pub struct Out<C: Component> {
    pub(crate) raw: Emitter,
    /// A spout's message ids, by root slot.
    pub(crate) ids: Vec<Option<C::Id>>,
}

/// Names a stream of component `C`. Each stream is a constant on its component: `Self::ERRORS`.
pub struct Stream<C, const INDEX: usize>(PhantomData<fn() -> C>);

impl<C, const INDEX: usize> Stream<C, INDEX> {
    #[doc(hidden)]
    pub const NEW: Self = Self(PhantomData);
}

impl<C, const INDEX: usize> Clone for Stream<C, INDEX> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C, const INDEX: usize> Copy for Stream<C, INDEX> {}

/// An [`Out`] whose emits have other anchors for as long as it lives.
pub struct Anchored<'a, C: Component> {
    out: &'a mut Out<C>,
    before: Lineage,
    is_root: bool,
}

impl<C: Component> Deref for Anchored<'_, C> {
    type Target = Out<C>;

    fn deref(&self) -> &Out<C> {
        self.out
    }
}

impl<C: Component> DerefMut for Anchored<'_, C> {
    fn deref_mut(&mut self) -> &mut Out<C> {
        self.out
    }
}

impl<C: Component> Drop for Anchored<'_, C> {
    fn drop(&mut self) {
        let raw = &mut self.out.raw;
        let lineage = std::mem::replace(&mut raw.lineage, std::mem::take(&mut self.before));
        if self.is_root {
            // Has the root looked at even if nothing was emitted under it.
            ledger::enter(&mut raw.ledger.consumed, lineage.roots(), 0);
        }
    }
}

/// Anchors and failures.
impl<C: Component> Out<C> {
    fn anchored(&mut self, lineage: Lineage, is_root: bool) -> Anchored<'_, C> {
        let before = std::mem::replace(&mut self.raw.lineage, lineage);
        Anchored { out: self, before, is_root }
    }

    #[inline(always)]
    pub(crate) fn open_root(&mut self, id: C::Id) -> Tag {
        let tag = self.raw.open_root();
        if self.ids.len() <= tag.slot() {
            self.ids.resize_with(tag.slot() + 1, || None);
        }
        self.ids[tag.slot()] = Some(id);
        tag
    }

    /// In a spout, tracks all that is emitted through the result, of any kind, as one tree:
    /// `out.with_id(7).emit_direct(task, tuple)`.
    pub fn with_id(&mut self, id: C::Id) -> Anchored<'_, C> {
        let tag = self.open_root(id);
        self.anchored(Lineage { tag, set: None }, true)
    }

    /// Emits outside the input's tree, so that the spout does not wait for them or hear if they
    /// fail: `out.unanchored().emit(tuple)`.
    pub fn unanchored(&mut self) -> Anchored<'_, C> {
        let tag = self.raw.lineage.tag.unanchored();
        self.anchored(Lineage { tag, set: None }, false)
    }

    /// Emits in the trees of all these inputs and no others: `out.anchored_to([&a, &b]).emit(tuple)`.
    ///
    /// # Panics
    /// One of them was held by another executor.
    pub fn anchored_to<'h>(&mut self, inputs: impl IntoIterator<Item = &'h Held>) -> Anchored<'_, C> {
        let (mut origin, mut roots) = (None, Vec::new());
        for input in inputs {
            // One that has timed out is gone, and its slot may be another root's by now.
            if let Some(hold) = input.watch.holds.lock().live.get(&input.id) {
                let own = Arc::ptr_eq(&input.watch, &self.raw.watch);
                assert!(own, "only the bolt that holds an input can anchor to it");
                origin.get_or_insert(hold.lineage.tag);
                roots.extend(hold.lineage.roots().iter().map(|tag| tag.root()));
            }
        }
        roots.sort_unstable();
        roots.dedup();
        let origin = origin.unwrap_or_default();
        let lineage = match roots[..] {
            [] => Lineage { tag: origin.unanchored(), set: None },
            [only] if !origin.is_shared() && only == origin.root() => Lineage { tag: origin, set: None },
            _ => Lineage { tag: origin.shared(0), set: Some(roots.into()) },
        };
        self.anchored(lineage, false)
    }

    /// Stops the timeout of the input that is being handled for the next `time` of this call.
    pub fn extend_timeout(&mut self, time: Duration) {
        self.raw.watch.holds.lock().grace = (self.raw.watch.executing(), time);
    }

    /// Asks the whole run to stop, as [`Handle::stop`](crate::Handle::stop) does.
    pub fn request_stop(&mut self) {
        self.raw.stop_requested = true;
    }

    /// Has every failure from now on stop the run instead of rolling it back: for a spout that
    /// cannot read its input twice, or before returning an error that another try would repeat.
    pub fn forbid_rollback(&mut self) {
        self.raw.rollback_forbidden = true;
    }

    /// Sends a record that cannot be processed to this node's `failures` stream. If nothing
    /// subscribes to that, the run stops with the record's position and cause.
    pub fn reject(&mut self, record: Failed) {
        if self.raw.failures_are_wired() {
            self.raw.push(self.raw.failures(), |row| record.write(row));
            self.raw.rejected = Some(record);
        } else if record.position.is_empty() {
            self.raw.stop(record.cause);
        } else {
            self.raw.stop(format!("{}: {}", record.position, record.cause));
        }
    }
}

/// Streams whose schema is known only at run time.
impl<C: Component> Out<C> {
    /// Emits a tuple given as JSON, an array of its values or an object of them by name, and
    /// returns the tasks that receive it. `task` is for a direct stream.
    ///
    /// # Errors
    /// There is no such stream, or the JSON does not fit its schema. Nothing is emitted.
    pub fn emit_json(
        &mut self,
        stream: &str,
        task: Option<TaskId>,
        json: &str,
    ) -> Result<Vec<TaskId>, FieldError> {
        self.raw.push_json(stream, task, json).map_err(FieldError)
    }

    /// The name and schema of each of this node's streams.
    pub fn streams(&self) -> impl Iterator<Item = (&'static str, &Schema)> {
        self.raw.streams.iter().map(|stream| (stream.description.name, &stream.description.schema))
    }
}

/// Time, in milliseconds since the Unix epoch.
impl<C: Component> Out<C> {
    /// The topology's clock, which a test controls. It is read between handler calls, about every
    /// millisecond, and never goes back.
    pub fn now(&self) -> i64 {
        self.raw.now.as_millis() as i64
    }

    /// No more input with an event time before this is expected.
    pub fn watermark(&self) -> i64 {
        self.raw.watermark
    }

    /// Whether the input being handled, whose event time this is, broke the bound on disorder.
    pub fn is_late(&self, event_time: i64) -> bool {
        self.raw.lineage.tag.is_late() || event_time < self.raw.watermark
    }

    /// Runs a bolt's `wake` after `delay`. With no delay, that is as soon as the executor pauses, and
    /// before the inputs so far are acked: a sink can buffer in `execute` and write in `wake`.
    ///
    /// In a spout that returns `Idle`, it replaces polling: the next call comes after `delay`, or
    /// sooner on its waker, an `ack` or a `fail`.
    pub fn wake_after(&mut self, delay: Duration) {
        self.raw.wake_at = Some(self.raw.now.saturating_add(delay));
    }

    /// Sets how often this bolt's `tick` runs from now on.
    pub fn tick_every(&mut self, interval: Duration) {
        self.raw.tick_every = Some(interval);
    }

    /// In `save`, the number of the checkpoint being taken; in `commit` and `restore`, that of the
    /// one which is complete. Numbers ascend, across runs too.
    pub fn checkpoint(&self) -> u64 {
        self.raw.checkpoint
    }
}

/// The current key, in a handler that takes `#[state]`. Anywhere else these stop the run.
impl<C: Component> Out<C> {
    fn key_op(&mut self, op: KeyOp) {
        self.raw.key_ops.push((self.raw.at, op));
    }

    /// Removes the key's state and timers when the handler returns.
    pub fn remove_state(&mut self) {
        self.raw.removing = true;
        self.key_op(KeyOp::Remove);
    }

    /// Has `timer` run for the key at time `at`, replacing its timer of this kind.
    pub fn set_timer(&mut self, kind: TimerKind, at: i64) {
        self.key_op(KeyOp::Set(kind, at));
    }

    /// Unsets the key's timer of this kind.
    pub fn cancel_timer(&mut self, kind: TimerKind) {
        self.key_op(KeyOp::Cancel(kind));
    }

    /// Removes the key's state after `time`, unless this is called for it again.
    pub fn expire_after(&mut self, time: Duration) {
        let at = self.raw.now.saturating_add(time).as_millis();
        self.set_timer(TimerKind::Expiry, at.try_into().unwrap_or(i64::MAX));
    }
}

/// A spout's partitions. One that opens none is a single partition per task.
impl<C: Component> Out<C> {
    /// Declares a partition, which holds the watermark back until it is read, idle or closed.
    pub fn open_partition(&mut self) -> Partition {
        if let Some(implicit) = self.raw.implicit.get_mut(self.raw.local).and_then(Option::take) {
            self.raw.partitions.close(implicit);
        }
        self.raw.partitions.open(self.raw.task)
    }

    /// Says which partition this task's next tuples come from.
    #[inline]
    pub fn read_from(&mut self, partition: Partition) {
        if self.raw.timed {
            self.raw.lineage.tag = Tag::new(self.raw.executor, partition.0);
        }
    }

    /// Says whether a partition has unread data. While it has, it is never taken for idle.
    pub fn set_backlog(&mut self, partition: Partition, backlog: bool) {
        self.raw.partitions.set_backlog(partition, backlog);
    }

    /// Says that a partition has ended, or gone to another reader.
    pub fn close_partition(&mut self, partition: Partition) {
        self.raw.partitions.close(partition);
    }
}
