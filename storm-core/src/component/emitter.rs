//! The untyped inside of `Out`: one open batch per stream, and what handlers ask of the runtime.
//!
//! `emit` only appends a row. Choosing receivers waits until the batch leaves, when it is done a
//! column at a time. Between calls, every open batch has room for one more row.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::value::RawValue;

use super::TimerKind;
use super::describe::StreamDescription;
use super::held::Lineage;
use super::ledger::Ledger;
use super::partitions::{Partition, Partitions};
use super::roots::Roots;
use super::watch::Watch;
use crate::tuple::batch::Batch;
use crate::tuple::row::RowWriter;
use crate::tuple::tag::Tag;
use crate::tuple::{Failed, TaskId};

/// Where full batches go. The runtime implements it.
pub(crate) trait Outlet {
    /// Makes room in the open batch of `stream`, waiting for its receivers if need be.
    fn make_room(&self, out: &mut Emitter, stream: usize);
    /// Chooses the receivers of the last row of `stream` now, and returns them.
    fn route_last(&self, out: &mut Emitter, stream: usize) -> Vec<TaskId>;
}

pub(crate) struct StreamOut {
    pub(crate) description: StreamDescription,
    /// The tasks of each subscriber.
    pub(crate) subscribers: Vec<Range<TaskId>>,
}

/// Something that a handler asked to be done to its key.
#[derive(Debug, Clone, Copy)]
pub(crate) enum KeyOp {
    Set(TimerKind, i64),
    Cancel(TimerKind),
    Remove,
}

#[allow(clippy::struct_excessive_bools)]
pub(crate) struct Emitter {
    /// The open batch of stream 0, kept apart to save the usual `emit` a pointer.
    first: Batch,
    rest: Vec<Batch>,
    /// The last is `failures`.
    pub(crate) streams: Vec<StreamOut>,
    outlet: Rc<dyn Outlet>,
    pub(crate) watch: Arc<Watch>,
    pub(crate) rng: Xoshiro256PlusPlus,

    /// What emitted rows inherit.
    pub(crate) lineage: Lineage,
    /// The running task's id, and its index in the executor.
    pub(crate) task: TaskId,
    pub(crate) local: usize,
    /// Which of the call's rows is being handled.
    pub(crate) at: usize,
    /// A mistake that stops the run as soon as the handler returns.
    pub(crate) fault: Option<String>,
    pub(crate) stop_requested: bool,
    /// The last record rejected in this call, for the task's recent errors.
    pub(crate) rejected: Option<Failed>,
    pub(crate) rollback_forbidden: bool,

    pub(crate) ledger: Ledger,
    pub(crate) roots: Roots,
    /// Sealed trees whose marker is to be sent, each with the weight that keeps it open until then.
    pub(crate) sealed: VecDeque<(Tag, u64)>,
    /// What a bolt has yet to send, and what a spout has received, by the slot of a sealed tree.
    pub(crate) replies: Vec<(Tag, String)>,
    pub(crate) replied: HashMap<usize, Vec<String>>,
    /// Every emit is a root, so that the runtime can retry it.
    pub(crate) retries: bool,
    /// The last hold made in this call, and the position of its row.
    pub(crate) holding: Option<(usize, u64)>,
    /// How many holds have been made, which is the id of the next, and how many seen settled.
    pub(crate) holds_made: u64,
    pub(crate) holds_settled: u64,
    pub(crate) max_held: usize,

    /// With the position in the call of the row that asked.
    pub(crate) key_ops: Vec<(usize, KeyOp)>,
    /// The last of `key_ops` may need the state reset before the next row.
    pub(crate) removing: bool,

    /// This executor's index, which is in the tags of a spout's rows.
    pub(crate) executor: usize,
    pub(crate) partitions: Partitions,
    /// By task: the partition that it has until it opens its own, if event time is marked downstream.
    pub(crate) implicit: Vec<Option<Partition>>,
    pub(crate) timed: bool,

    pub(crate) now: Duration,
    pub(crate) watermark: i64,
    pub(crate) wake_at: Option<Duration>,
    pub(crate) tick_every: Option<Duration>,
    /// The checkpoint that is being saved, or else the last one committed or restored.
    pub(crate) checkpoint: u64,
}

impl Emitter {
    pub(crate) fn new(
        executor: usize,
        streams: Vec<StreamOut>,
        mut batches: Vec<Batch>,
        outlet: Rc<dyn Outlet>,
        watch: Arc<Watch>,
        rng: Xoshiro256PlusPlus,
    ) -> Self {
        Self {
            first: batches.remove(0),
            rest: batches,
            streams,
            outlet,
            watch,
            rng,
            lineage: Lineage::default(),
            task: 0,
            local: 0,
            at: 0,
            fault: None,
            stop_requested: false,
            rejected: None,
            rollback_forbidden: false,
            ledger: Ledger::default(),
            roots: Roots::default(),
            sealed: VecDeque::new(),
            replies: Vec::new(),
            replied: HashMap::new(),
            retries: false,
            holding: None,
            holds_made: 0,
            holds_settled: 0,
            max_held: usize::MAX,
            key_ops: Vec::new(),
            removing: false,
            executor,
            partitions: Partitions::default(),
            implicit: Vec::new(),
            timed: false,
            now: Duration::ZERO,
            watermark: i64::MIN,
            wake_at: None,
            tick_every: None,
            checkpoint: 0,
        }
    }

    #[inline(always)]
    pub(crate) fn batch(&mut self, stream: usize) -> &mut Batch {
        if stream == 0 { &mut self.first } else { &mut self.rest[stream - 1] }
    }

    pub(crate) fn batch_and_ledger(&mut self, stream: usize) -> (&mut Batch, &mut Ledger) {
        (if stream == 0 { &mut self.first } else { &mut self.rest[stream - 1] }, &mut self.ledger)
    }

    pub(crate) fn failures(&self) -> usize {
        self.streams.len() - 1
    }

    pub(crate) fn failures_are_wired(&self) -> bool {
        !self.streams[self.failures()].subscribers.is_empty()
    }

    pub(crate) fn held(&self) -> usize {
        (self.holds_made - self.holds_settled) as usize
    }

    /// Undoes what a panic in the middle of an `emit` left behind.
    pub(crate) fn forget_half_rows(&mut self) {
        for batch in std::iter::once(&mut self.first).chain(&mut self.rest) {
            batch.targets.truncate(batch.len);
        }
    }

    pub(crate) fn new_weight(&mut self) -> u64 {
        self.rng.next_u64() | 1
    }

    /// Makes `task` the sender of what is emitted next.
    pub(crate) fn enter_task(&mut self, task: TaskId, local: usize) {
        if self.task != task {
            (self.task, self.local) = (task, local);
            self.watch.task.store(task, std::sync::atomic::Ordering::Relaxed);
            for batch in std::iter::once(&mut self.first).chain(&mut self.rest) {
                batch.sources.pop_if(|&mut (first, _)| first == batch.len);
                batch.sources.push((batch.len, task));
            }
        }
    }

    #[cold]
    pub(crate) fn inherit_set(&mut self, set: &Arc<[Tag]>) {
        self.lineage.set = Some(Arc::clone(set));
        self.watch.holds.lock().executing = Some(Arc::clone(set));
    }

    /// Appends a row that inherits the current lineage.
    #[inline(always)]
    pub(crate) fn push(&mut self, stream: usize, write: impl FnOnce(&mut RowWriter<'_>)) {
        self.append(stream, write);
        self.keep_room(stream);
    }

    #[inline(always)]
    fn append(&mut self, stream: usize, write: impl FnOnce(&mut RowWriter<'_>)) {
        self.batch(stream).push(write);
        let tag = self.lineage.tag;
        if tag != Tag::NONE {
            // Not rare, but this leaves the registers and the straight path to untracked rows.
            std::hint::cold_path();
            if tag.is_shared() || self.retries {
                self.stamp_specially(stream);
            } else {
                self.batch(stream).stamp(tag);
            }
        }
    }

    #[inline(always)]
    fn keep_room(&mut self, stream: usize) {
        let batch = self.batch(stream);
        if batch.len >= batch.limit {
            self.make_room(stream);
        }
    }

    #[cold]
    pub(crate) fn make_room(&mut self, stream: usize) {
        Rc::clone(&self.outlet).make_room(self, stream);
    }

    #[inline(never)]
    fn stamp_specially(&mut self, stream: usize) {
        let mut tag = self.lineage.tag;
        if let Some(set) = self.lineage.set.clone().filter(|_| tag.is_shared()) {
            let sets = &mut self.batch(stream).anchor_sets;
            if !sets.last().is_some_and(|last| Arc::ptr_eq(last, &set)) {
                sets.push(set);
            }
            tag = tag.shared(sets.len() - 1);
        } else if !tag.is_tracked() && stream != self.failures() {
            tag = self.open_root();
        }
        self.batch(stream).stamp(tag);
    }

    /// The tag of a new root of the running spout task.
    #[inline(always)]
    pub(crate) fn open_root(&mut self) -> Tag {
        let slot = self.roots.open(self.local);
        if self.roots.pending[self.local] >= self.roots.max_pending {
            self.watch.set_attention(true);
        }
        Tag(Tag::new(self.executor, 0).0 | self.lineage.tag.origin().0).with_slot(slot)
    }

    /// Appends a row with a tag of its own, which is not shared.
    #[inline(always)]
    pub(crate) fn push_tagged(&mut self, stream: usize, tag: Tag, write: impl FnOnce(&mut RowWriter<'_>)) {
        let batch = self.batch(stream);
        batch.push(write);
        batch.stamp(tag);
        self.keep_room(stream);
    }

    /// Appends a row and returns the tasks that will receive it.
    pub(crate) fn push_routed(
        &mut self,
        stream: usize,
        write: impl FnOnce(&mut RowWriter<'_>),
    ) -> Vec<TaskId> {
        self.append(stream, write);
        let tasks = Rc::clone(&self.outlet).route_last(self, stream);
        self.keep_room(stream);
        tasks
    }

    /// Names the receiver of the next row of a direct stream, and says whether that may be sent.
    #[inline]
    pub(crate) fn aim(&mut self, stream: usize, task: TaskId) -> bool {
        let subscribes = self.streams[stream].subscribers.iter().any(|tasks| tasks.contains(&task));
        if subscribes {
            self.batch(stream).targets.push(task);
        } else {
            self.refuse_target(stream, task);
        }
        subscribes
    }

    #[cold]
    fn refuse_target(&mut self, stream: usize, task: TaskId) {
        let StreamOut { description, subscribers } = &self.streams[stream];
        let those = if subscribers.is_empty() { "none".to_owned() } else { format!("{subscribers:?}") };
        self.stop(format!(
            "it emitted to task {task}, which does not subscribe to direct stream `{}` (tasks that do: {those})",
            description.name
        ));
    }

    /// Stops the run once the handler returns.
    #[cold]
    pub(crate) fn stop(&mut self, message: String) {
        self.fault.get_or_insert(message);
        self.watch.set_attention(true);
    }

    /// Appends a row given as a JSON array of values or an object of named ones.
    pub(crate) fn push_json(
        &mut self,
        stream: &str,
        task: Option<TaskId>,
        json: &str,
    ) -> Result<Vec<TaskId>, String> {
        let index = self.streams.iter().position(|out| out.description.name == stream);
        let index = index.ok_or_else(|| format!("it emitted on stream `{stream}`, which is not declared"))?;
        let StreamDescription { schema, direct, .. } = &self.streams[index].description;
        let refuse = |problem: &dyn std::fmt::Display| {
            format!("`{json}` does not fit stream `{stream}`, which carries `{schema}`: {problem}")
        };
        if *direct != task.is_some() {
            let problem =
                if *direct { "is direct, so it needs a task" } else { "is not direct, so it takes no task" };
            return Err(format!("stream `{stream}` {problem}"));
        }
        let values: Vec<&RawValue> = if json.trim_start().starts_with('{') {
            let named: HashMap<String, &RawValue> =
                serde_json::from_str(json).map_err(|error| refuse(&error))?;
            schema
                .fields
                .iter()
                .map(|field| named.get(field.name).copied().unwrap_or(RawValue::NULL))
                .collect()
        } else {
            serde_json::from_str(json).map_err(|error| refuse(&error))?
        };
        if values.len() != schema.fields.len() {
            return Err(refuse(&format_args!("it has {} values", values.len())));
        }
        // Written aside first, so that a value of the wrong type leaves no half row behind.
        let mut row = Batch::new(values.len(), 1);
        let mut written = Ok(());
        row.push(|writer| {
            written =
                schema.fields.iter().zip(values).enumerate().try_for_each(|(column, (field, value))| {
                    (field.from_json)(value.get(), writer, column)
                        .map_err(|error| refuse(&format_args!("field `{}`: {error}", field.name)))
                });
        });
        written.and(row.error.take().map_or(Ok(()), Err))?;
        let kinds = schema.kinds();
        if task.is_some_and(|task| !self.aim(index, task)) {
            return Ok(Vec::new());
        }
        Ok(self.push_routed(index, |writer| writer.copy(&row, 0, &kinds)))
    }
}
