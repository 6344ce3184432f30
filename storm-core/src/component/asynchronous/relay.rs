//! The `Out` of one call in flight, which passes each row straight on to its executor's.
//!
//! A future keeps its `Out` borrowed from its first poll to its last, so it cannot be the
//! executor's own. That one is lent to the relay for the length of each poll instead.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::component::emitter::{Emitter, Outlet, StreamOut};
use crate::tuple::batch::Batch;
use crate::tuple::{Kind, TaskId};

pub(super) struct Relay {
    /// The executor's emitter during a poll, and a stand-in for it between polls.
    main: RefCell<Emitter>,
    /// Of each stream's columns.
    kinds: Vec<Vec<Kind>>,
    blocked: Cell<Duration>,
}

/// The outlet of the stand-in, on which nothing is emitted.
struct Nowhere;

impl Outlet for Nowhere {
    fn make_room(&self, _: &mut Emitter, _: usize) {}

    fn route_last(&self, _: &mut Emitter, _: usize) -> Vec<TaskId> {
        Vec::new()
    }
}

/// An emitter with the streams of `main`, whose batches are full after one row.
fn like(main: &Emitter, outlet: Rc<dyn Outlet>) -> Emitter {
    let streams = main.streams.iter().map(|stream| StreamOut {
        description: stream.description.clone(),
        subscribers: stream.subscribers.clone(),
    });
    let batches = main.streams.iter().map(|stream| Batch::new(stream.description.schema.fields.len(), 1));
    Emitter::new(
        main.executor,
        streams.collect(),
        batches.collect(),
        outlet,
        Arc::clone(&main.watch),
        main.rng.clone(),
    )
}

/// Makes `call` the emitter of the input that `main` is at.
pub(super) fn begin(call: &mut Emitter, main: &Emitter) {
    call.lineage.clone_from(&main.lineage);
    (call.now, call.watermark, call.checkpoint) = (main.now, main.watermark, main.checkpoint);
}

/// Passes on what a call asked of the runtime.
pub(super) fn end(call: &mut Emitter, main: &mut Emitter) {
    if let Some(fault) = call.fault.take() {
        main.stop(fault);
    }
    main.stop_requested |= std::mem::take(&mut call.stop_requested);
    main.tick_every = call.tick_every.take().or(main.tick_every);
    main.rollback_forbidden |= std::mem::take(&mut call.rollback_forbidden);
    main.rejected = call.rejected.take().or(main.rejected.take());
    main.replies.append(&mut call.replies);
    main.key_ops.append(&mut call.key_ops);
}

impl Relay {
    pub(super) fn new(main: &Emitter) -> Self {
        let kinds = main.streams.iter().map(|stream| stream.description.schema.kinds()).collect();
        Self { main: like(main, Rc::new(Nowhere)).into(), kinds, blocked: Cell::default() }
    }

    /// A new emitter for a call.
    pub(super) fn emitter(self: &Rc<Self>, main: &Emitter) -> Emitter {
        like(main, self.clone())
    }

    /// Lends the executor's emitter, or takes it back.
    pub(super) fn swap(&self, main: &mut Emitter) {
        std::mem::swap(&mut *self.main.borrow_mut(), main);
    }

    /// How long calls have spent in `emit`, in all.
    pub(super) fn blocked(&self) -> Duration {
        self.blocked.get()
    }

    /// Moves the row of a call's batch to the executor's. With `routed`, returns its receivers.
    fn pass_on(&self, call: &mut Emitter, stream: usize, routed: bool) -> Vec<TaskId> {
        let (main, began) = (&mut *self.main.borrow_mut(), Instant::now());
        main.lineage.clone_from(&call.lineage);
        let (batch, kinds, mut receivers) = (call.batch(stream), &self.kinds[stream], Vec::new());
        if let Some(error) = batch.error.take() {
            main.stop(error);
        } else if batch.targets.last().is_none_or(|&task| main.aim(stream, task)) {
            if routed {
                receivers = main.push_routed(stream, |row| row.copy(batch, 0, kinds));
            } else {
                main.push(stream, |row| row.copy(batch, 0, kinds));
            }
        }
        batch.clear();
        batch.reserve(1);
        self.blocked.update(|blocked| blocked + began.elapsed());
        receivers
    }
}

impl Outlet for Relay {
    fn make_room(&self, call: &mut Emitter, stream: usize) {
        self.pass_on(call, stream, false);
    }

    fn route_last(&self, call: &mut Emitter, stream: usize) -> Vec<TaskId> {
        self.pass_on(call, stream, true)
    }
}
