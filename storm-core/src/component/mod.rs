//! What a spout or bolt is, and what it can do while one of its handlers runs.
//!
//! The macros implement [`Component`] with calls to the user's handlers and nothing else. All
//! that needs a component's type (the loop over rows, its ids, its state) is in this layer, behind
//! [`stage::Stage`], so the runtime is compiled once however many components there are.

#[cfg(feature = "tokio")]
pub(crate) mod asynchronous;
pub(crate) mod call;
mod context;
pub(crate) mod describe;
mod distribution;
pub(crate) mod emit;
pub(crate) mod emitter;
mod failure;
mod forward;
pub(crate) mod held;
mod held_group;
pub(crate) mod instruments;
pub(crate) mod keys;
pub(crate) mod ledger;
mod out;
pub(crate) mod partitions;
mod request;
pub(crate) mod roots;
mod rows;
pub(crate) mod stage;
pub(crate) mod state;
pub(crate) mod table;
pub(crate) mod timers;
pub(crate) mod watch;

pub(crate) use context::RunInfo;
pub use context::{Context, Once, Subscription};
pub use describe::{Component, Next};
pub use distribution::Distribution;
pub use failure::{Failure, FailureKind, HandlerError, HandlerResult, Outcome};
pub use held::Held;
pub use held_group::HeldGroup;
pub use instruments::{Counter, Gauge, Histogram};
pub use out::{Anchored, Out, Stream};
pub use partitions::Partition;
pub use request::Tree;
pub use rows::Rows;
pub use state::{Saved, State, States};
pub use timers::{Timer, TimerKind};
