//! Times and lengths, kept so far inside `i64` that no sum of a few of them overflows.

use std::time::Duration;

use crate::{Component, Out, Value, tuple};

/// No usable event time is further than this from the Unix epoch: 146 million years.
const FURTHEST: i64 = 1 << 62;
/// A thousand years.
pub(super) const LONGEST: i64 = 1000 * 366 * 24 * 3_600_000;

/// The type of a `time` field: milliseconds since the Unix epoch.
#[diagnostic::on_unimplemented(
    message = "event time is an `i64` or `u64`, but this `time` has type `{Self}`",
    label = "not a time",
    note = "give the time in milliseconds since the Unix epoch"
)]
pub trait Timestamp: Value + Copy {
    /// The nearest `i64`.
    fn millis(self) -> i64;
}

#[diagnostic::do_not_recommend]
impl Timestamp for i64 {
    #[inline]
    fn millis(self) -> i64 {
        self
    }
}

#[diagnostic::do_not_recommend]
impl Timestamp for u64 {
    #[inline]
    fn millis(self) -> i64 {
        self.try_into().unwrap_or(i64::MAX)
    }
}

/// An input that broke the bound on disorder, or whose time is more than 2⁶² ms from the epoch.
#[tuple]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Late<K, T, V> {
    /// Its key.
    pub key: K,
    /// Its event time.
    pub time: T,
    /// Its value, or `()` for a count.
    pub value: V,
}

/// The time of the input being handled, unless it belongs on the stream of [`Late`].
#[inline(always)]
pub(super) fn on_time<C: Component>(time: impl Timestamp, out: &Out<C>) -> Option<i64> {
    Some(time.millis()).filter(|&time| (-FURTHEST..=FURTHEST).contains(&time) && !out.is_late(time))
}

/// A length in milliseconds, or why it is no use as `what`.
pub(super) fn millis(what: &str, length: Duration) -> Result<i64, String> {
    match i64::try_from(length.as_millis()) {
        Ok(millis @ ..=LONGEST) if length.subsec_nanos().is_multiple_of(1_000_000) => Ok(millis),
        Ok(..=LONGEST) => Err(format!("{what} must be whole milliseconds, and {length:?} is not")),
        _ => Err(format!("{what} of {length:?} is past the limit of 1,000 years")),
    }
}

/// Refuses state that was gathered under other settings, which would give wrong results.
pub(super) fn same_settings(mut saved: impl Iterator<Item = String>, now: &str) -> Result<(), String> {
    match saved.find(|saved| saved != now) {
        Some(saved) => Err(format!("its state was kept for {saved}, and now it has {now}")),
        None => Ok(()),
    }
}
