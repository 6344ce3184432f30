//! What tumbling, sliding and session windows have in common.

use std::fmt::Display;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::{State, Value};

/// Where windows start and end: [`Sliding`](super::Sliding) or [`Sessions`](super::Sessions).
pub trait Shape: Display + 'static {
    /// One key's open windows.
    #[doc(hidden)]
    type Open<P: Value>: State;

    /// Adds a value. Says `false` if it joined a window that was open already.
    #[doc(hidden)]
    fn add<V, A: Aggregate<V>>(
        &self,
        open: &mut Self::Open<A::Partial>,
        with: &A,
        time: i64,
        value: &V,
    ) -> bool;

    /// The end of the first open window.
    #[doc(hidden)]
    fn due<P: Value>(&self, open: &Self::Open<P>) -> Option<i64>;

    /// Closes the first open window, if it ends by `now`.
    #[doc(hidden)]
    fn close<V, A: Aggregate<V>>(
        &self,
        open: &mut Self::Open<A::Partial>,
        with: &A,
        now: i64,
    ) -> Option<(Range<i64>, A::Partial)>;
}

/// The values of a stretch of time, which is filed under its start.
#[derive(Serialize, Deserialize)]
pub(super) struct Span<P> {
    pub(super) end: i64,
    pub(super) partial: P,
}
