//! The numbers of one task, and their arithmetic.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::component::{Distribution, Failure};

/// How many different errors are kept for a task, and for a component.
pub(super) const ERRORS: usize = 5;

/// Tuples that failed, by [cause](crate::FailureKind).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failures {
    /// A handler returned an error.
    pub error: u64,
    /// A held input was dropped.
    pub dropped: u64,
    /// They timed out.
    pub timeout: u64,
    /// A handler panicked.
    pub panic: u64,
    /// The run went back to a checkpoint.
    pub rolled_back: u64,
}

impl Failures {
    /// For any cause.
    pub fn total(&self) -> u64 {
        self.by_cause().iter().map(|(_, count)| count).sum()
    }

    pub(super) fn by_cause(&self) -> [(&'static str, u64); 5] {
        let Self { error, dropped, timeout, panic, rolled_back } = *self;
        [
            ("error", error),
            ("dropped", dropped),
            ("timeout", timeout),
            ("panic", panic),
            ("rolled_back", rolled_back),
        ]
    }
}

/// Something that went wrong in a task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecentError {
    /// When it last happened.
    pub time: i64,
    /// What, with a long message cut short.
    pub failure: Failure,
}

/// The metrics of a task or a component. Work that a rollback repeats is counted again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Figures {
    /// Tuples emitted, on all streams.
    pub emitted: u64,
    /// Inputs that a bolt's handlers were called with.
    pub executed: u64,
    /// Those inputs by the edge that they came on, which is an index of [`Graph::edges`](crate::graph::Graph).
    pub received: BTreeMap<usize, u64>,
    /// A bolt's inputs, or a spout's tracked tuples, that succeeded.
    pub acked: u64,
    /// Those that failed.
    pub failed: Failures,
    /// A spout's tracked tuples that are unsettled now, or the inputs that a bolt holds.
    pub pending: u64,
    /// The batches waiting for its executor, as a share of all that its senders may send.
    pub queue_fill: f64,
    /// Time spent working.
    pub busy: f64,
    /// Time spent waiting for receivers to have room.
    pub blocked: f64,
    /// The share of the last ten minutes that it was busy. Near 1, it needs more executors.
    pub capacity: f64,
    /// A bolt's busy time per input. Inputs that ran together, for at most about a millisecond or
    /// one slow call, each count with their mean.
    pub execute_latency: Distribution,
    /// A spout's time from the step that emitted a tracked tuple to its ack.
    pub complete_latency: Distribution,
    /// The event time that a bolt's input has reached.
    pub watermark: Option<i64>,
    /// The records that a spout [says](crate::Context::source_lag) it has yet to read.
    pub source_lag: Option<f64>,
    /// Its own [counters](crate::Context::counter).
    pub counters: BTreeMap<String, u64>,
    /// Its own [gauges](crate::Context::gauge).
    pub gauges: BTreeMap<String, f64>,
    /// Its own [histograms](crate::Context::histogram).
    pub histograms: BTreeMap<String, Distribution>,
    /// Its last few different errors, newest first.
    pub errors: Vec<RecentError>,
}

fn pair<K: Ord + Clone, V: Default>(
    all: &mut BTreeMap<K, V>,
    other: &BTreeMap<K, V>,
    f: impl Fn(&mut V, &V),
) {
    other.iter().for_each(|(key, value)| f(all.entry(key.clone()).or_default(), value));
}

impl Figures {
    /// Combines every count that only grows with `other`'s.
    fn count(
        &mut self,
        other: &Self,
        with: fn(u64, u64) -> u64,
        spread: fn(&mut Distribution, &Distribution),
    ) {
        let count = |count: &mut u64, other: &u64| *count = with(*count, *other);
        count(&mut self.emitted, &other.emitted);
        count(&mut self.executed, &other.executed);
        count(&mut self.acked, &other.acked);
        count(&mut self.failed.error, &other.failed.error);
        count(&mut self.failed.dropped, &other.failed.dropped);
        count(&mut self.failed.timeout, &other.failed.timeout);
        count(&mut self.failed.panic, &other.failed.panic);
        count(&mut self.failed.rolled_back, &other.failed.rolled_back);
        pair(&mut self.received, &other.received, count);
        pair(&mut self.counters, &other.counters, count);
        spread(&mut self.execute_latency, &other.execute_latency);
        spread(&mut self.complete_latency, &other.complete_latency);
        pair(&mut self.histograms, &other.histograms, spread);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.count(other, u64::wrapping_add, Distribution::add);
        self.pending += other.pending;
        self.queue_fill = self.queue_fill.max(other.queue_fill);
        self.busy += other.busy;
        self.blocked += other.blocked;
        self.capacity += other.capacity;
        self.watermark = self.watermark.into_iter().chain(other.watermark).min();
        self.source_lag = self.source_lag.into_iter().chain(other.source_lag).reduce(|a, b| a + b);
        pair(&mut self.gauges, &other.gauges, |gauge, other| *gauge += other);
        self.errors.extend_from_slice(&other.errors);
        self.errors.sort_by_key(|error| std::cmp::Reverse(error.time));
        self.errors.truncate(ERRORS);
    }

    /// Leaves what happened in the `seconds` since `earlier`.
    pub(super) fn subtract(&mut self, earlier: &Self, seconds: f64) {
        self.count(earlier, u64::saturating_sub, Distribution::subtract);
        self.busy -= earlier.busy;
        self.blocked -= earlier.blocked;
        self.capacity = if seconds > 0.0 { (self.busy / seconds).min(1.0) } else { 0.0 };
    }
}
