//! The spout that a test feeds, and the bolt that keeps tuples for it.
//!
//! What they record lives outside them, so it survives a crash. Each takes back, as it opens, what
//! a rollback is about to repeat.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Context, Failure, FailureKind, FieldError, Next, Out, OwnedTuple, Saved, TupleView, bolt, spout,
};

pub(super) enum Input {
    Tuple(Box<OwnedTuple>),
    Json(String),
}

pub(super) struct Fed {
    /// Its place among all that the test has fed, to any spout.
    pub(super) number: usize,
    pub(super) stream: Option<String>,
    pub(super) input: Input,
    pub(super) outcome: Option<Result<(), Failure>>,
}

#[derive(Default)]
pub(super) struct Script {
    pub(super) fed: Vec<Fed>,
    pub(super) ended: bool,
}

pub(super) struct Fake {
    pub(super) script: Arc<Mutex<Script>>,
    pub(super) next: usize,
}

#[spout(dynamic)]
impl Fake {
    fn open(&mut self) {
        let fed = &mut self.script.lock().fed;
        let (covered, repeated) = fed.split_at_mut(self.next);
        for fed in covered {
            fed.outcome.get_or_insert(Ok(()));
        }
        repeated.iter_mut().for_each(|fed| fed.outcome = None);
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Result<Next, FieldError> {
        let script = self.script.lock();
        let Some(Fed { stream, input, .. }) = script.fed.get(self.next) else {
            return Ok(if script.ended { Next::Done } else { Next::Idle });
        };
        let stream = stream.as_deref().unwrap_or_else(|| stream_for(input, out));
        let mut out = out.with_id(self.next);
        match input {
            Input::Tuple(tuple) => out.emit_view(stream, tuple.view())?,
            Input::Json(json) => drop(out.emit_json(stream, None, json)?),
        }
        self.next += 1;
        Ok(Next::More)
    }

    fn ack(&mut self, id: usize) {
        self.script.lock().fed[id].outcome = Some(Ok(()));
    }

    fn fail(&mut self, id: usize, why: Failure) {
        if why.kind != FailureKind::RolledBack {
            self.script.lock().fed[id].outcome = Some(Err(why));
        }
    }

    fn position(&self, id: &usize) -> String {
        format!("input {}", self.script.lock().fed[*id].number)
    }

    fn save(&mut self) -> usize {
        self.next
    }

    fn restore(&mut self, saved: Saved<usize>) {
        self.next = saved.all().sum();
    }
}

/// The first stream that carries this struct, or else the first whose fields it has.
fn stream_for(input: &Input, out: &Out<Fake>) -> &'static str {
    let Input::Tuple(tuple) = input else { return "default" };
    let own = tuple.view().schema();
    let fitting = out.streams().filter(|(_, schema)| own.covers(schema));
    fitting.min_by_key(|(_, schema)| schema.name() != own.name()).map_or("default", |(name, _)| name)
}

/// Each tuple with the number of the last checkpoint before it.
pub(super) type Captured = Arc<Mutex<Vec<(u64, OwnedTuple)>>>;

pub(super) struct Capture(pub(super) Captured);

#[bolt(dynamic, stateless)]
impl Capture {
    fn prepare(&mut self, task: &Context, out: &mut Out<Self>) {
        if task.checkpoints() {
            self.0.lock().retain(|&(after, _)| after < out.checkpoint());
        }
    }

    fn execute(&mut self, tuple: TupleView<'_>, out: &mut Out<Self>) {
        self.0.lock().push((out.checkpoint(), tuple.into()));
    }
}
