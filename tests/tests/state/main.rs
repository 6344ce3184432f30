//! Checkpoints, the state directory, upgrades, timers and `async` handlers.

#[cfg(feature = "tokio")]
mod asynchronous;
mod checkpoints;
mod common;
mod directory;
mod fixture;
mod refusals;
mod rollback;
mod timers;
mod upgrades;
