//! Aggregating before an exchange, so that a hot key sends few tuples to its one task.
//!
//! A combiner holds the inputs that it has buffered, so no watermark, barrier or ack passes them,
//! and its partial results are anchored to them. It is empty whenever a checkpoint is taken.

use std::marker::PhantomData;
use std::time::Duration;

use indexmap::IndexMap;

use super::bolts::Windows;
use super::sliding::Panes;
use super::time::{on_time, same_settings};
use super::{Aggregate, Count, EventCount, EventWindow, Late, Shape, Sliding, Timestamp, Windowed};
use crate::{Component, Context, Failed, HeldGroup, Key, Out, Saved, Timer, TimerKind, Value, bolt, tuple};

/// The longest that an input waits in a combiner.
const LINGER: Duration = Duration::from_millis(20);
/// A combiner that has this many keys, or holds this many tuple trees, emits at once.
const MOST_KEYS: usize = 1 << 17;
const MOST_TREES: usize = 1 << 12;

/// What a [`Combine`] has made of some of a key's values.
#[tuple]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Partial<K, P> {
    /// Whose values they were.
    pub key: K,
    /// Their partial result: a count, sum, minimum, maximum, list or fold, or a mean's sum and count.
    pub value: P,
}

/// What the combiner of a window sends to its [`Merger`].
#[tuple]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WindowPartial<K, V, P> {
    /// Whose values they were.
    pub key: K,
    /// None of them was before this time.
    pub start: i64,
    /// None of them was after this time.
    pub time: i64,
    /// Their partial result.
    pub partial: P,
    /// Tells the merger their type.
    pub values: PhantomData<V>,
}

/// A combiner's keys, and the inputs that went into them.
struct Buffer<K, E> {
    entries: IndexMap<K, E, foldhash::fast::RandomState>,
    inputs: HeldGroup,
    /// Acks wait for a checkpoint in any case, so the first input can stand for all.
    checkpoints: bool,
}

impl<K: Key, E> Buffer<K, E> {
    fn new() -> Self {
        Self { entries: IndexMap::default(), inputs: HeldGroup::default(), checkpoints: false }
    }

    /// Holds the input, and says whether the buffer is full.
    #[inline(always)]
    fn hold<C: Component>(&mut self, out: &mut Out<C>) -> bool {
        if self.inputs.held().is_empty() {
            out.wake_after(LINGER);
            out.hold_in(&mut self.inputs);
        } else if !self.checkpoints {
            out.hold_in(&mut self.inputs);
        }
        self.entries.len() >= MOST_KEYS || self.inputs.held().len() >= MOST_TREES
    }

    fn empty<C: Component>(&mut self, out: &mut Out<C>, mut emit: impl FnMut(K, E, &mut Out<C>)) {
        let mut anchored = out.anchored_to(self.inputs.held());
        self.entries.drain(..).for_each(|(key, entry)| emit(key, entry, &mut anchored));
        self.inputs.ack();
    }
}

/// Declares the two combiners that read a `value`, or the two that count.
macro_rules! combiners {
    (
        $(#[$doc:meta])* $plain:ident, $windowed:ident,
        types: [$($types:ident),*], bounds: [$($bounds:tt)*], of: $V:ty, with: $A:ty, keeping: $P:ty,
        reads: [$($reads:tt)*], value: $value:expr
    ) => {
        $(#[$doc])*
        pub struct $plain<K, $($types),*> where $($bounds)* {
            with: $A,
            buffer: Buffer<K, $P>,
        }

        #[bolt(emits(Partial<K, $P>))]
        impl<K: Key, $($bounds)*> $plain<K, $($types),*> {
            fn prepare(&mut self, task: &Context) {
                self.buffer.checkpoints = task.checkpoints();
            }

            fn execute(&mut self, key: &K, $($reads)* out: &mut Out<Self>) {
                match self.buffer.entries.get_mut(key) {
                    Some(partial) => self.with.add(partial, $value),
                    None => _ = self.buffer.entries.insert(key.clone(), self.with.first($value)),
                }
                if self.buffer.hold(out) {
                    self.flush(out);
                }
            }

            fn wake(&mut self, out: &mut Out<Self>) {
                self.flush(out);
            }

            fn flush(&mut self, out: &mut Out<Self>) {
                self.buffer.empty(out, |key, value, out| out.emit(Partial { key, value }));
            }

            // Having saved state is what makes its inputs' acks wait for a checkpoint.
            fn save(&mut self) -> bool {
                true
            }

            fn restore(&mut self, _: Saved<bool>) {}
        }

        /// The first stage of a window. A window's `combiner` makes one.
        pub struct $windowed<K, T, $($types),*> where $($bounds)* {
            windows: Windows<Sliding, $A>,
            buffer: Buffer<K, Panes<$P>>,
            time: PhantomData<fn(T)>,
        }

        #[bolt(emits(WindowPartial<K, $V, $P>), needs_event_time)]
        impl<K: Key, T: Timestamp, $($bounds)*> $windowed<K, T, $($types),*> {
            fn prepare(&mut self, task: &Context) -> Result<(), String> {
                self.buffer.checkpoints = task.checkpoints();
                self.windows.check()
            }

            fn execute(&mut self, key: &K, time: T, $($reads)* out: &mut Out<Self>) {
                let Windows { shape, with, .. } = &self.windows;
                let Some(time) = on_time(time, out) else {
                    // It goes on alone, for the merger to report.
                    let (key, time, partial) = (key.clone(), time.millis(), with.first($value));
                    return out.emit(WindowPartial { key, start: time, time, partial, values: PhantomData });
                };
                let panes = match self.buffer.entries.get_mut(key) {
                    Some(panes) => panes,
                    None => self.buffer.entries.entry(key.clone()).or_default(),
                };
                shape.add::<$V, $A>(panes, with, time, $value);
                if self.buffer.hold(out) {
                    self.flush(out);
                }
            }

            fn wake(&mut self, out: &mut Out<Self>) {
                self.flush(out);
            }

            fn flush(&mut self, out: &mut Out<Self>) {
                self.buffer.empty(out, |key, panes, out| {
                    for (pane, partial) in panes.into_open() {
                        let (key, start, time) = (key.clone(), pane.start, pane.end - 1);
                        out.emit(WindowPartial { key, start, time, partial, values: PhantomData });
                    }
                });
            }

            fn save(&mut self) -> bool {
                true
            }

            fn restore(&mut self, _: Saved<bool>) {}
        }
    };
}

combiners! {
    /// Aggregates each `key`'s `value` for up to 20 ms, and emits a [`Partial`] for the next bolt to
    /// merge. Wire it with `none`, so that it runs on its sender's thread.
    Combine, WindowCombiner,
    types: [V, A], bounds: [V: Value, A: Aggregate<V>,], of: V, with: A, keeping: A::Partial,
    reads: [value: &V,], value: value
}

combiners! {
    /// A [`Combine`] that counts, and so reads only `key`.
    CombineCount, CountCombiner,
    types: [], bounds: [], of: (), with: Count, keeping: u64,
    reads: [], value: &()
}

impl<K: Key, V: Value, A: Aggregate<V>> Combine<K, V, A> {
    /// Combines with this aggregate.
    pub fn new(aggregate: A) -> Self {
        Self { with: aggregate, buffer: Buffer::new() }
    }
}

impl<K: Key> Combine<K, (), Count> {
    /// Counts each key's tuples.
    pub fn count() -> CombineCount<K> {
        CombineCount { with: Count, buffer: Buffer::new() }
    }
}

impl<K: Key, T, V: Value, A: Aggregate<V>> EventWindow<K, T, V, A, Sliding> {
    /// The first of two stages that give this window's results. It takes any grouping; `none` is best.
    pub fn combiner(self) -> WindowCombiner<K, T, V, A> {
        WindowCombiner { windows: self.0, buffer: Buffer::new(), time: PhantomData }
    }
}

impl<K, V, A> EventWindow<K, i64, V, A, Sliding> {
    /// The second stage, which its [`combiner`](Self::combiner) feeds by `fields(key)`.
    pub fn merger(self) -> Merger<K, V, A> {
        Merger(self.0.map(Merge), PhantomData)
    }
}

impl<K: Key, T> EventCount<K, T, Sliding> {
    /// The first of two stages that give this window's results. It takes any grouping; `none` is best.
    pub fn combiner(self) -> CountCombiner<K, T> {
        CountCombiner { windows: self.0, buffer: Buffer::new(), time: PhantomData }
    }
}

impl<K> EventCount<K, i64, Sliding> {
    /// The second stage, which its [`combiner`](Self::combiner) feeds by `fields(key)`.
    pub fn merger(self) -> Merger<K, (), Count> {
        Merger(self.0.map(Merge), PhantomData)
    }
}

/// An aggregate whose values are the partial results of `A`.
struct Merge<A>(A);

/// A partial result of an aggregate of `V`.
struct Of<V, P>(P, PhantomData<V>);

impl<V, A: Aggregate<V>> Aggregate<Of<V, A::Partial>> for Merge<A> {
    type Partial = A::Partial;
    type Output = A::Output;
    const NAME: &'static str = A::NAME;
    const GROWS: bool = A::GROWS;

    fn first(&self, value: &Of<V, A::Partial>) -> A::Partial {
        value.0.clone()
    }

    fn add(&self, partial: &mut A::Partial, value: &Of<V, A::Partial>) {
        self.0.merge(partial, &value.0);
    }

    fn merge(&self, partial: &mut A::Partial, later: &A::Partial) {
        self.0.merge(partial, later);
    }

    fn output(&self, partial: A::Partial) -> A::Output {
        self.0.output(partial)
    }
}

/// The second stage of a window. The `value` of a [`Late`] is the partial result of that tuple.
pub struct Merger<K, V, A>(Windows<Sliding, Merge<A>>, PhantomData<fn(K, V)>);

#[bolt(emits(Windowed<K, A::Output>, required late = Late<K, i64, A::Partial>), needs_event_time)]
impl<K: Key, V: Value, A: Aggregate<V>> Merger<K, V, A> {
    fn prepare(&mut self) -> Result<(), String> {
        self.0.check()
    }

    fn execute(
        &mut self,
        #[key] key: &K,
        start: i64,
        time: i64,
        partial: A::Partial,
        values: PhantomData<V>,
        #[state] open: &mut Panes<A::Partial>,
        task: &Context,
        out: &mut Out<Self>,
    ) {
        let shape = self.0.shape;
        if on_time(time, out).is_none() {
            out.emit(Late { key: key.clone(), time, value: partial });
        } else if start <= time
            && time.abs_diff(start) < shape.slide as u64
            && shape.pane(start) == shape.pane(time)
        {
            return self.0.add(open, (TimerKind::Event, time), &Of(partial, values), out);
        } else {
            let cause = format!(
                "its combiner put times {start} to {time} together, which its {shape} ms keep apart: \
                 give both the same window"
            );
            out.reject(Failed {
                component: task.component().to_owned(),
                cause,
                attempts: 1,
                ..Failed::default()
            });
        }
        self.0.wait::<A::Partial, Self>(open, TimerKind::Event, out);
    }

    fn timer(
        &mut self,
        #[key] key: &K,
        #[state] open: &mut Panes<A::Partial>,
        timer: Timer,
        out: &mut Out<Self>,
    ) {
        while let Some(result) = self.0.close::<K, Of<V, A::Partial>>(key, open, timer.now) {
            out.emit(result);
        }
        self.0.wait::<A::Partial, Self>(open, timer.kind, out);
    }

    fn save(&mut self) -> String {
        self.0.settings::<Of<V, A::Partial>>("ms of event time")
    }

    fn restore(&mut self, saved: Saved<String>) -> Result<(), String> {
        self.0.check().and(same_settings(saved.all(), &self.save()))
    }
}
