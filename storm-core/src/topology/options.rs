//! The values of node options that are more than a number.

use std::time::Duration;

/// How often to try again, and how long to wait first. The wait doubles each time.
///
/// The default is 5 more tries, after 100 ms, 200 ms and so on, and never more than 10 s.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Retry {
    times: u32,
    first: Duration,
    longest: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self::times(5)
    }
}

impl Retry {
    /// Tries up to this many times more after the first.
    pub const fn times(times: u32) -> Self {
        Self { times, first: Duration::from_millis(100), longest: Duration::from_secs(10) }
    }

    /// Waits `first` after the first failure, and never more than `longest`.
    pub const fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first, longest, ..self }
    }

    /// How long to wait after this many failures, or `None` when it is time to give up.
    pub fn delay(&self, failures: u32) -> Option<Duration> {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        (failures <= self.times).then_some(doubled.min(self.longest))
    }
}

/// How far a field marked with `event_time(field) = ..` can be trusted. A `Duration` converts to
/// one, as the bound on disorder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct EventTime {
    pub(crate) disorder: Duration,
    pub(crate) idle: Duration,
    pub(crate) max_jump: Duration,
}

impl EventTime {
    /// A tuple is late if it is more than `bound` older than one before it in its partition.
    pub const fn disorder(bound: Duration) -> Self {
        Self { disorder: bound, idle: Duration::from_secs(60), max_jump: Duration::from_secs(3600) }
    }

    /// The watermark stops waiting for a partition that has been silent this long, and follows the
    /// clock once all have. The default is a minute, and `Duration::MAX` waits for ever.
    pub const fn idle_after(self, idle: Duration) -> Self {
        Self { idle, ..self }
    }

    /// A time more than this ahead of its partition counts only if the next tuple's is too, so that
    /// one wrong timestamp cannot make all others late. The default is an hour.
    pub const fn max_jump(self, max_jump: Duration) -> Self {
        Self { max_jump, ..self }
    }
}

impl From<Duration> for EventTime {
    fn from(bound: Duration) -> Self {
        Self::disorder(bound)
    }
}
