//! The trait that `#[spout]` and `#[bolt]` implement, and a component's account of itself.

use std::time::Duration;

use super::call::Call;
use super::emitter::Emitter;
use super::stage::Stage;
use super::{Context, Failure, HandlerError, HandlerResult, Out, State};
use crate::tuple::{Field, Schema, codec};

/// What a spout says after each call of `next_tuple`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// Call again at once.
    More,
    /// There is nothing to read now: call again soon, or as [`Out::wake_after`] says.
    Idle,
    /// The input has ended. Only a `fail` has the spout called again.
    Done,
}

/// A spout or a bolt. `#[spout]` and `#[bolt]` implement it.
pub trait Component: Sized + 'static {
    /// The type of its `#[state]`, or `()`.
    #[doc(hidden)]
    type State: State;
    /// The type of a spout's message ids, or `()`.
    #[doc(hidden)]
    type Id: 'static;
    /// Keeps what only spouts need from being compiled for a bolt.
    #[doc(hidden)]
    const MAY_BE_SPOUT: bool = true;

    #[doc(hidden)]
    fn describe() -> Description;

    /// Runs the handler for `hook`, which the description lists.
    #[doc(hidden)]
    fn handle(&mut self, hook: Hook, call: Call<'_, Self>) -> HandlerResult;

    #[doc(hidden)]
    fn next_tuple(&mut self, _: &Context, _: &mut Out<Self>) -> Result<Next, HandlerError> {
        Ok(Next::Done)
    }

    #[doc(hidden)]
    fn ack(&mut self, _: Self::Id, _: &Context, _: &mut Out<Self>) -> HandlerResult {
        Ok(())
    }

    #[doc(hidden)]
    fn fail(&mut self, _: Self::Id, _: Failure, _: &Context, _: &mut Out<Self>) -> HandlerResult {
        Ok(())
    }

    #[doc(hidden)]
    fn position(&mut self, _: &Self::Id) -> String {
        String::new()
    }
}

/// Names a handler.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    /// The input handler at this index of [`Description::inputs`].
    Input(usize),
    /// `open` or `prepare`.
    Open,
    /// `activate`.
    Activate,
    /// `deactivate`.
    Deactivate,
    /// `tick`.
    Tick,
    /// `timer`.
    Timer,
    /// `wake`.
    Wake,
    /// `gathered`.
    Gathered,
    /// `flush`.
    Flush,
    /// `finish`.
    Finish,
    /// `save`.
    Save,
    /// `restore`.
    Restore,
    /// `commit`.
    Commit,
    /// `close` or `cleanup`.
    Close,
}

/// One stream that a component emits.
#[derive(Debug, Clone)]
pub struct StreamDescription {
    /// `default`, or the name that it was given.
    pub name: &'static str,
    /// Its fields.
    pub schema: Schema,
    /// The sender names each tuple's task.
    pub direct: bool,
    /// Emitting on it without a subscriber stops the run.
    pub required: bool,
}

/// One input handler of a bolt.
#[derive(Debug, Clone, Default)]
pub struct InputDescription {
    /// `default` for `execute`, otherwise the method's name.
    pub name: &'static str,
    /// The fields that it reads. A name may repeat.
    pub reads: Vec<Field>,
    /// The indices in `reads` of its `#[key]` parameters, in order.
    pub keys: Vec<usize>,
    /// It takes `#[state]`.
    pub stateful: bool,
    /// It takes a `TupleView`, so it needs every column.
    pub any: bool,
    /// It returns `Result` or takes `Held`.
    pub fallible: bool,
    /// It takes `Held`, so its bolt may emit in another order than it reads.
    pub holds: bool,
}

/// Builds what runs the tasks of a bolt with `async` inputs.
#[derive(Debug, Clone, Copy)]
pub struct OwnStage(pub(crate) fn(Emitter, usize) -> Box<dyn Stage>);

/// Everything that the planner knows about a component's type.
#[derive(Debug, Clone, Default)]
#[allow(clippy::struct_excessive_bools)]
pub struct Description {
    /// It is a spout.
    pub spout: bool,
    /// Its streams, without `failures`.
    pub streams: Vec<StreamDescription>,
    /// Its input handlers.
    pub inputs: Vec<InputDescription>,
    /// Its other handlers.
    pub hooks: Vec<Hook>,
    /// Those of `hooks` that take the key or `#[state]`, and so run once per key.
    pub per_key: Vec<Hook>,
    /// The type of its `#[state]`, from [`state_name`].
    pub keyed_state: Option<String>,
    /// The type that `save` returns, from [`state_name`].
    pub task_state: Option<String>,
    /// It has a `fail` handler.
    pub hears_failures: bool,
    /// It has an `ack` handler.
    pub hears_acks: bool,
    /// How often `tick` runs unless the node says otherwise.
    pub tick: Option<Duration>,
    /// Its own fields hold nothing that a resumed run needs.
    pub stateless: bool,
    /// A spout whose tuples are retried by default where a bolt can fail them and none sums them.
    pub retries: bool,
    /// A spout that moves its source's position on, so that a rerun does not read the same again.
    pub commits: bool,
    /// No bolt may be fused onto its thread.
    pub own_thread: bool,
    /// It shares memory with the code that started the run, so all its tasks are in the first worker.
    pub first_worker: bool,
    /// A bolt that is of no use without watermarks.
    pub needs_event_time: bool,
    /// Its schemas are given on the node.
    pub dynamic: bool,
    /// A spout whose tasks share the input between them.
    pub sees_task: bool,
    /// Set when its inputs are `async`.
    pub own_stage: Option<OwnStage>,
}

impl Description {
    pub(crate) fn has(&self, hook: Hook) -> bool {
        self.hooks.contains(&hook)
    }

    /// Whether a checkpoint holds anything of it.
    pub(crate) fn is_stateful(&self) -> bool {
        self.keyed_state.is_some() || self.task_state.is_some()
    }

    /// The fields of its key, as its first keyed input names them.
    pub(crate) fn key(&self) -> Vec<&Field> {
        let input = self.inputs.iter().find(|input| !input.keys.is_empty());
        input.map_or_else(Vec::new, |input| input.keys.iter().map(|&key| &input.reads[key]).collect())
    }
}

/// The name under which snapshots record a state type.
pub fn state_name<S: State>() -> String {
    codec::type_name::<S>()
}
