//! One spout or bolt in a topology, with its options.

use std::any::Any;
use std::time::Duration;

use super::{EventTime, Retry};
use crate::component::Component;
use crate::component::describe::{Description, Hook, StreamDescription};
use crate::component::emitter::Emitter;
use crate::component::stage::{Stage, new_stage};
use crate::tuple::{Field, codec};

/// The default `max_held` of a bolt with `async` inputs.
const CALLS_IN_FLIGHT: usize = 100;

/// The field of a stream that holds event time.
#[derive(Debug, Clone)]
pub(crate) struct TimeField {
    pub(crate) stream: String,
    pub(crate) field: String,
    pub(crate) bounds: EventTime,
}

/// Shows that a boxed instance may go to another thread.
pub(crate) type Mover = fn(Box<dyn Any>) -> Box<dyn Any + Send>;

/// A spout or bolt in a topology. Each method is also an option of its line in `topology!`.
#[derive(Clone)]
#[must_use]
pub struct Node {
    pub(crate) name: String,
    pub(crate) type_name: String,
    pub(crate) description: Description,
    pub(crate) new_stage: fn(Emitter, usize) -> Box<dyn Stage>,
    /// Set when the component is `Send`.
    pub(crate) mover: Option<Mover>,
    pub(crate) executors: Option<usize>,
    pub(crate) tasks: Option<usize>,
    pub(crate) retry: Option<Retry>,
    pub(crate) restart: Option<Retry>,
    pub(crate) max_held: usize,
    pub(crate) call_timeout: Option<Duration>,
    pub(crate) approximate: bool,
    pub(crate) event_time: Option<TimeField>,
}

impl Node {
    #[doc(hidden)]
    pub fn new<C: Component>(name: &str) -> Self {
        let mut description = C::describe();
        description.stateless |= !description.spout && size_of::<C>() == 0;
        let Some(stage) = description.own_stage else {
            return Self::described(name, codec::type_name::<C>(), description, new_stage::<C>);
        };
        description.hooks.push(Hook::Wake);
        Self::described(name, codec::type_name::<C>(), description, stage.0).max_held(CALLS_IN_FLIGHT)
    }

    fn described(
        name: &str,
        type_name: String,
        description: Description,
        new_stage: fn(Emitter, usize) -> Box<dyn Stage>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            type_name,
            description,
            new_stage,
            mover: None,
            executors: None,
            tasks: None,
            retry: None,
            restart: None,
            max_held: usize::MAX,
            call_timeout: None,
            approximate: false,
            event_time: None,
        }
    }

    /// How many threads run it. The default is one.
    pub fn executors(self, executors: usize) -> Self {
        Self { executors: Some(executors), ..self }
    }

    /// How many instances it has. The default is one per executor.
    pub fn tasks(self, tasks: usize) -> Self {
        Self { tasks: Some(tasks), ..self }
    }

    /// How often a bolt's `tick` runs. The default is every second.
    pub fn tick(mut self, interval: Duration) -> Self {
        self.description.tick = Some(interval);
        self
    }

    /// Has the runtime track all of a spout's tuples and emit failed ones again. One that runs out
    /// of tries goes to the spout's `failures` stream, or stops the run if that is not wired.
    pub fn retry(self, policy: Retry) -> Self {
        Self { retry: Some(policy), ..self }
    }

    /// Builds a task anew after it panics, instead of stopping the run.
    pub fn restart(self, policy: Retry) -> Self {
        Self { restart: Some(policy), ..self }
    }

    /// Gives each of a bolt's executors no more input while it holds this many. For `async`
    /// handlers that is the cap on calls in flight, and the default is 100.
    pub fn max_held(self, inputs: usize) -> Self {
        Self { max_held: inputs, ..self }
    }

    /// How long one call of an `async` handler may take. The default is the tuple timeout.
    pub fn call_timeout(self, timeout: Duration) -> Self {
        Self { call_timeout: Some(timeout), ..self }
    }

    /// Says that the component's own fields hold nothing that a resumed run needs.
    pub fn stateless(mut self) -> Self {
        self.description.stateless = true;
        self
    }

    /// Accepts that without checkpoints, replays count twice in this bolt's state and a crash loses it.
    pub fn approximate(self) -> Self {
        Self { approximate: true, ..self }
    }

    /// Marks a field of one of its streams as event time, in milliseconds since the Unix epoch.
    pub fn event_time(self, stream: &str, field: &str, bounds: impl Into<EventTime>) -> Self {
        let field = TimeField { stream: stream.to_owned(), field: field.to_owned(), bounds: bounds.into() };
        Self { event_time: Some(field), ..self }
    }

    /// Its component, `C`, can be moved by a rebalance.
    #[doc(hidden)]
    pub fn movable<C: Send + 'static>(self) -> Self {
        let mover: Mover = |any| any.downcast::<C>().expect("a node's constructor builds its component");
        Self { mover: Some(mover), ..self }
    }

    /// The node's constructor reads its task's index.
    #[doc(hidden)]
    pub fn sees_task(mut self) -> Self {
        self.description.sees_task = true;
        self
    }

    /// The schema of a dynamic bolt's input; `keys` index `fields`.
    #[doc(hidden)]
    pub fn reads(mut self, fields: Vec<Field>, keys: Vec<usize>) -> Self {
        if let Some(input) = self.description.inputs.first_mut() {
            input.keys.extend(keys.into_iter().map(|key| key + input.reads.len()));
            input.reads.extend(fields);
        }
        self
    }

    /// A stream of a dynamic component.
    #[doc(hidden)]
    pub fn emits(mut self, stream: StreamDescription) -> Self {
        self.description.streams.push(stream);
        self
    }
}
