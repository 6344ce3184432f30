//! Executors, queues, acking, checkpoints, the clock and counters.
//!
//! An [`executor::Executor`] and the [`supervisor::Supervisor`] are step functions over queues and a
//! clock. [`threads`] drives them in production and [`simulation`] in tests, and neither holds any
//! logic of its own about tuples. `docs/architecture.md` argues why nothing deadlocks.

mod bolt;
mod coordinator;
pub(crate) mod counters;
mod driver;
mod error;
mod executor;
mod gather;
pub(crate) mod generation;
mod grouper;
mod handle;
mod keyed;
pub(crate) mod mail;
pub mod metrics;
mod pace;
mod rebalance;
#[cfg_attr(not(feature = "cluster"), allow(dead_code))]
pub(crate) mod remote;
pub(crate) mod resume;
mod retry;
mod router;
mod settle;
mod simulation;
pub(crate) mod snapshot;
mod spout;
mod spout_clock;
pub(crate) mod store;
pub(crate) mod supervisor;
mod tasks;
pub(crate) mod threads;
mod timeline;
pub(crate) mod timeout;
mod trees;
mod upgrade;
mod watermark;

pub use counters::{ComponentSummary, Counts, Summary};
pub use driver::Injection;
pub use error::Error;
pub use handle::{Handle, Running};
pub use simulation::Simulation;
