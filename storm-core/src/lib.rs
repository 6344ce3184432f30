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

/// The manual's examples, as doctests.
#[cfg(doctest)]
mod docs {
    #[cfg(feature = "cli")]
    #[doc = include_str!("../../docs/operating.md")]
    struct Operating;
    #[cfg(feature = "drpc")]
    #[doc = include_str!("../../docs/drpc.md")]
    struct Drpc;
    #[cfg(feature = "multilang")]
    #[doc = include_str!("../../docs/multilang.md")]
    struct Multilang;
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/dsl.md")]
    struct Dsl;
    #[doc = include_str!("../../docs/state.md")]
    struct State;
    #[cfg(feature = "tokio")]
    #[doc = include_str!("../../docs/async.md")]
    struct Async;
    #[cfg(feature = "kafka")]
    #[doc = include_str!("../../docs/kafka.md")]
    struct Kafka;
    #[cfg(feature = "redis")]
    #[doc = include_str!("../../docs/redis.md")]
    struct Redis;
    #[doc = include_str!("../../docs/files.md")]
    struct Files;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/time.md")]
    struct Time;
    #[doc = include_str!("../../docs/guarantees.md")]
    struct Guarantees;
    #[doc = include_str!("../../docs/tutorial.md")]
    struct Tutorial;
    #[doc = include_str!("../../docs/connectors.md")]
    struct Connectors;
    #[cfg(feature = "nimbus")]
    #[doc = include_str!("../../docs/clusters.md")]
    struct Clusters;
}
