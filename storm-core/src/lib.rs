//! Apache Storm's model in Rust, with wiring checked by the compiler.

extern crate self as storm_core;

#[doc(hidden)]
mod check;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cluster")]
pub mod cluster;
mod component;
pub mod connectors;
pub mod graph;
#[cfg(any(feature = "ui", feature = "drpc"))]
mod http;
mod runtime;
pub mod testing;
mod topology;
mod tuple;
#[cfg(feature = "ui")]
pub mod ui;
pub mod window;

pub use component::{
    Anchored, Component, Context, Failure, FailureKind, HandlerError, Held, HeldGroup, Next, Once, Out,
    Partition, Saved, State, States, Stream, Timer, TimerKind,
};
pub use component::{Rows, Subscription, Tree};
pub use runtime::metrics;
pub use runtime::store::print_snapshot;
pub use runtime::{ComponentSummary, Counts, Error, Handle, Injection, Running, Simulation, Summary};
pub use storm_macros::{bolt, spout, topology, tuple};
/// The tokio that `async` handlers run in.
#[cfg(feature = "tokio")]
pub use tokio;
pub use topology::Upgrade;
pub use topology::{EventTime, Node, Retry, Topology};
pub use tuple::OwnedTuple;
pub use tuple::{Failed, Field, FieldError, FieldValue, Key, Kind, Schema, TaskId, Tuple, TupleView, Value};

/// What most programs need.
pub mod prelude {
    pub use storm_macros::{bolt, spout, topology, tuple};

    pub use crate::{
        Context, EventTime, Failed, Failure, FailureKind, Held, Next, Once, Out, Retry, Saved, States,
        TaskId, Timer, TimerKind, Topology, Tuple, TupleView,
    };
    pub use crate::{Rows, Upgrade};
}

/// What the macros' output refers to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub mod check {
        pub use crate::check::*;
    }

    #[cfg(feature = "tokio")]
    pub use crate::component::asynchronous::{AsyncBolt, async_stage};
    pub use crate::component::call::{Call, Inputs};
    pub use crate::component::describe::{
        Description, Hook, InputDescription, StreamDescription, state_name,
    };
    pub use crate::component::emit::{Emits, EmitsDirect};
    pub use crate::component::{HandlerResult, Outcome};
    pub use crate::topology::edge::{Edge, Grouping};
    pub use crate::tuple::row::{Column, RowReader, RowWriter};
}
