//! The metrics that a task keeps for itself.
//!
//! They belong to the task and not to its instance, so they last through restarts, rollbacks and
//! rebalances. A handle's `Default` is attached to nothing, so a struct can have one before `open`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::{Context, Distribution};

/// A number that only grows, from [`Context::counter`].
#[derive(Debug, Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Adds to it.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A number that goes up and down, from [`Context::gauge`]. It is left out until it is set.
#[derive(Debug, Clone)]
pub struct Gauge(Arc<AtomicU64>);

impl Default for Gauge {
    fn default() -> Self {
        Self(Arc::new(f64::NAN.to_bits().into()))
    }
}

impl Gauge {
    /// Replaces its value. One that is not finite leaves it out again.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }

    pub(crate) fn get(&self) -> Option<f64> {
        Some(f64::from_bits(self.0.load(Relaxed))).filter(|value| value.is_finite())
    }
}

/// Values whose percentiles are wanted, from [`Context::histogram`].
#[derive(Debug, Clone, Default)]
pub struct Histogram(Arc<Mutex<Distribution>>);

impl Histogram {
    /// Counts a value, if it is finite.
    pub fn record(&self, value: f64) {
        self.0.lock().record(value, 1);
    }

    pub(crate) fn get(&self) -> Distribution {
        self.0.lock().clone()
    }
}

/// All of one task's.
#[derive(Debug, Default)]
pub(crate) struct Instruments {
    pub(crate) counters: Mutex<BTreeMap<String, Counter>>,
    pub(crate) gauges: Mutex<BTreeMap<String, Gauge>>,
    pub(crate) histograms: Mutex<BTreeMap<String, Histogram>>,
    pub(crate) source_lag: Gauge,
}

fn named<T: Clone + Default>(all: &Mutex<BTreeMap<String, T>>, name: &str) -> T {
    let all = &mut *all.lock();
    all.get(name).cloned().unwrap_or_else(|| all.entry(name.to_owned()).or_default().clone())
}

/// The task's own metrics. Each call looks the name up, so keep the handle that it returns. A name
/// is kept for the whole run: do not make one per key.
impl Context {
    /// This task's counter of that name.
    pub fn counter(&self, name: &str) -> Counter {
        named(&self.instruments.counters, name)
    }

    /// This task's gauge of that name.
    pub fn gauge(&self, name: &str) -> Gauge {
        named(&self.instruments.gauges, name)
    }

    /// This task's histogram of that name.
    pub fn histogram(&self, name: &str) -> Histogram {
        named(&self.instruments.histograms, name)
    }

    /// The gauge in which a spout says how many records its source has that this task has not read.
    pub fn source_lag(&self) -> Gauge {
        self.instruments.source_lag.clone()
    }
}
