//! What handlers return, and what a spout is told when a tuple fails.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Next;
use crate::tuple::TaskId;

/// The text of an error that a handler or constructor returned. Any `Display` type converts to it.
#[derive(Debug)]
pub struct HandlerError(pub(crate) String);

impl<E: fmt::Display> From<E> for HandlerError {
    #[cold]
    fn from(error: E) -> Self {
        // The alternate form makes error-report types print their causes too.
        Self(format!("{error:#}"))
    }
}

/// What every handler's return value becomes.
pub type HandlerResult = Result<(), HandlerError>;

/// A handler's return type: `T`, or a `Result` of it whose error can be displayed.
#[diagnostic::on_unimplemented(
    message = "this handler cannot return `{Self}`",
    label = "expected `{T}`, or `Result<{T}, E>` with an `E` that implements `Display`"
)]
pub trait Outcome<T> {
    /// Converts it.
    fn into_result(self) -> Result<T, HandlerError>;
}

#[diagnostic::do_not_recommend]
impl Outcome<()> for () {
    #[inline(always)]
    fn into_result(self) -> HandlerResult {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl Outcome<Next> for Next {
    #[inline(always)]
    fn into_result(self) -> Result<Next, HandlerError> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T, E: Into<HandlerError>> Outcome<T> for Result<T, E> {
    #[inline(always)]
    fn into_result(self) -> Result<T, HandlerError> {
        self.map_err(Into::into)
    }
}

/// The ways in which a tuple fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FailureKind {
    /// A handler returned `Err`, or called [`Held::fail`](super::Held::fail).
    Error,
    /// A held input was dropped without being settled.
    Dropped,
    /// A bolt was still executing or holding it at the timeout.
    Timeout,
    /// A handler panicked.
    Panic,
    /// The topology went back to a checkpoint before it was settled.
    RolledBack,
}

/// What went wrong, and in which task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The component's name in the topology.
    pub component: String,
    /// Its task.
    pub task: TaskId,
    /// How it failed.
    pub kind: FailureKind,
    /// The error's or panic's text, or what was being waited for.
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { component, task, kind, message } = self;
        let verb = match kind {
            FailureKind::Error | FailureKind::Dropped => "failed",
            FailureKind::Timeout => "timed out",
            FailureKind::Panic => "panicked",
            FailureKind::RolledBack => "was rolled back",
        };
        write!(f, "`{component}` (task {task}) {verb}: {message}")
    }
}

impl std::error::Error for Failure {}
