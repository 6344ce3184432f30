//! What an executor needs from whatever runs it: threads, or a test's scheduler.

use std::time::Duration;

use super::rebalance::Shelf;
use crate::tuple::TupleView;

/// A fault that a test puts in the way of one input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Injection {
    /// The input fails with this error, and its handler is not called.
    Fail(String),
    /// The task panics with this message, and its handler is not called.
    Panic(String),
    /// The handler takes this long on the test's clock.
    Delay(Duration),
    /// The handler is called twice.
    Duplicate,
}

pub(crate) trait Driver {
    /// The time since the Unix epoch. It never goes back.
    fn now(&self) -> Duration;

    /// Lets others work while `executor` is blocked in `emit`. `false` says that waiting cannot
    /// help, and that it should send without credit.
    fn wait(&self, executor: usize) -> bool;

    /// Where instances wait on this thread during a rebalance.
    fn shelf(&self) -> &Shelf;

    /// Whether [`inject`](Self::inject) wants to see the inputs of `node`.
    fn injects(&self, _node: usize) -> bool {
        false
    }

    fn inject(&self, _node: usize, _input: TupleView<'_>) -> Option<Injection> {
        None
    }
}
