//! A spout over an iterator.

use std::iter::Map;
use std::marker::PhantomData;

use crate::{Context, Next, Out, Saved, Tuple, Value, spout, tuple};

/// A tuple of one field, for streams of plain values.
#[tuple]
pub struct Item<V: Value> {
    /// The value.
    pub value: V,
}

/// Emits an iterator's tuples, then ends.
///
/// It resumes from a checkpoint by skipping as many as it had emitted, so the iterator must give
/// the same tuples in every run. For several tasks, build each its share with `|task| ..`.
pub struct Iter<I, T> {
    items: I,
    taken: u64,
    tuple: PhantomData<fn() -> T>,
}

impl<I: Iterator<Item = T>, T: Tuple> Iter<I, T> {
    /// Emits these tuples.
    pub fn new(tuples: impl IntoIterator<IntoIter = I>) -> Self {
        Self { items: tuples.into_iter(), taken: 0, tuple: PhantomData }
    }
}

impl<J: Iterator<Item = V>, V: Value> Iter<Map<J, fn(V) -> Item<V>>, Item<V>> {
    /// Emits each value as an [`Item`], in a field called `value`.
    pub fn values(values: impl IntoIterator<IntoIter = J>) -> Self {
        Self::new(values.into_iter().map((|value| Item { value }) as fn(V) -> Item<V>))
    }
}

#[spout(emits(T), retries)]
impl<I: Iterator<Item = T> + 'static, T: Tuple + 'static> Iter<I, T> {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(tuple) = self.items.next() else { return Next::Done };
        self.taken += 1;
        out.emit(tuple);
        Next::More
    }

    fn save(&mut self) -> u64 {
        self.taken
    }

    fn restore(&mut self, saved: Saved<u64>, task: &Context) -> Result<(), String> {
        let saved: Vec<_> = saved.all().collect();
        if saved.len() != task.count() {
            return Err(format!(
                "each task has an iterator of its own, so it must keep its {} tasks",
                saved.len()
            ));
        }
        self.taken = saved[task.index()];
        match self.taken.checked_sub(1) {
            Some(last) if self.items.nth(last as usize).is_none() => {
                Err(format!("it had emitted {} tuples, and its iterator now has fewer", self.taken))
            }
            _ => Ok(()),
        }
    }
}
