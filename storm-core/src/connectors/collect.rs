//! A sink into memory.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use crate::{Context, FieldError, Out, TupleView, bolt};

/// Gathers tuples as values of `T`, which are read as [`TupleView::decode`] says. Clones share them.
///
/// Pass one to the topology, write `bolt sink = collector.sink();`, and [`take`](Self::take) the
/// values afterwards. A rollback takes back those that it will repeat.
pub struct Collector<T> {
    /// Each with the number of the last checkpoint before it.
    values: Arc<Mutex<Vec<(u64, T)>>>,
}

impl<T> Collector<T> {
    /// An empty collector.
    pub fn new() -> Self {
        Self { values: Arc::default() }
    }

    /// A bolt that adds every tuple that it receives.
    pub fn sink(&self) -> Collect<T> {
        Collect(self.clone())
    }

    /// Removes and returns the values, in the order that they arrived.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut *self.values.lock()).into_iter().map(|(_, value)| value).collect()
    }

    /// Removes and returns the values, sorted.
    pub fn take_sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut values = self.take();
        values.sort();
        values
    }
}

impl<T> Clone for Collector<T> {
    fn clone(&self) -> Self {
        Self { values: Arc::clone(&self.values) }
    }
}

impl<T> Default for Collector<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// The bolt that fills a [`Collector`].
pub struct Collect<T>(Collector<T>);

#[bolt(stateless, first_worker)]
impl<T: DeserializeOwned + 'static> Collect<T> {
    fn prepare(&mut self, task: &Context, out: &mut Out<Self>) {
        if task.checkpoints() {
            self.0.values.lock().retain(|&(after, _)| after < out.checkpoint());
        }
    }

    fn execute(&mut self, tuple: TupleView<'_>, out: &mut Out<Self>) {
        // A type that does not fit will not fit on a retry either.
        let value = tuple.decode().unwrap_or_else(|error: FieldError| panic!("{error}"));
        self.0.values.lock().push((out.checkpoint(), value));
    }
}
