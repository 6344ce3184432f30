//! Checkpoints, the state directory, upgrades, timers and `async` handlers.

#[cfg(feature = "tokio")]
mod asynchronous;
mod common;
