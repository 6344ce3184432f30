//! Choosing a window's shape, its measure and its aggregate, in that order.

use std::marker::PhantomData;
use std::time::Duration;

use super::bolts::{
    ClockCount, ClockWindow, CountWindow, CountWindowCount, EventCount, EventWindow, Windows,
};
use super::time::{LONGEST, millis};
use super::{Collect, Count, Fold, Max, Mean, Min, Sessions, Sliding, Sum};

/// The most windows that one tuple may be in.
const MOST_OVERLAP: i64 = 1_000_000;

/// Windows in the time of their tuples' `time` field, which close as the watermark passes.
#[derive(Debug, Clone, Copy)]
pub struct ByEventTime;

/// Windows in the time at which their tuples arrive.
#[derive(Debug, Clone, Copy)]
pub struct ByClock;

/// Windows of so many tuples of a key.
#[derive(Debug, Clone, Copy)]
pub struct ByCount;

/// Windows per key, which become a bolt once they have an aggregate:
/// `Window::tumbling(Duration::from_secs(60)).count()`.
///
/// A length that makes no sense stops the run before any tuple flows.
#[derive(Debug, Clone)]
#[must_use]
pub struct Window<S = Sliding, M = ByEventTime> {
    pub(super) shape: S,
    pub(super) mistake: Option<String>,
    measure: PhantomData<M>,
}

fn positive(what: &str, length: Duration) -> Result<i64, String> {
    if length.is_zero() { Err(format!("{what} must be more than zero")) } else { millis(what, length) }
}

impl<S, M> Window<S, M> {
    /// With a mistake, `stand_in` is never used.
    fn new(shape: Result<S, String>, stand_in: S) -> Self {
        let mistake = shape.as_ref().err().cloned();
        Self { shape: shape.unwrap_or(stand_in), mistake, measure: PhantomData }
    }
}

impl Window {
    /// Windows that follow each other, from the Unix epoch on.
    pub fn tumbling(length: Duration) -> Self {
        Self::sliding(length, length)
    }

    /// At every multiple of `slide` since the Unix epoch, a window of the `length` before. If the
    /// slide is the longer, tuples between two windows are in neither.
    pub fn sliding(length: Duration, slide: Duration) -> Self {
        let shape = || {
            let shape = Sliding {
                length: positive("a window's length", length)?,
                slide: positive("a window's slide", slide)?,
            };
            if shape.length > shape.slide.saturating_mul(MOST_OVERLAP) {
                return Err(format!(
                    "a length of {length:?} and a slide of {slide:?} put each tuple in more than {MOST_OVERLAP} windows: \
                     choose a longer slide"
                ));
            }
            Ok(shape)
        };
        Self::new(shape(), Sliding { length: 1, slide: 1 })
    }

    /// Windows that hold tuples less than `gap` apart, and end `gap` after their last.
    pub fn session(gap: Duration) -> Window<Sessions> {
        Window::new(positive("a session's gap", gap).map(|gap| Sessions { gap }), Sessions { gap: 1 })
    }

    /// Windows of `length` tuples of a key, one after the other.
    pub fn tumbling_tuples(length: u64) -> Window<Sliding, ByCount> {
        Self::sliding_tuples(length, length)
    }

    /// After every `slide` tuples of a key, a window of its last `length`, or of as many as it has had.
    pub fn sliding_tuples(length: u64, slide: u64) -> Window<Sliding, ByCount> {
        let tuples = |what, count| match i64::try_from(count) {
            Ok(count @ 1..=LONGEST) => Ok(count),
            _ => Err(format!("a window's {what} must be from 1 to {LONGEST} tuples, not {count}")),
        };
        let shape = || Ok(Sliding { length: tuples("length", length)?, slide: tuples("slide", slide)? });
        Window::new(shape(), Sliding { length: 1, slide: 1 })
    }
}

impl<S> Window<S, ByEventTime> {
    /// Uses the time at which each tuple arrives, and so needs no `time` field.
    pub fn by_clock(self) -> Window<S, ByClock> {
        Window { shape: self.shape, mistake: self.mistake, measure: PhantomData }
    }
}

/// The methods that end a builder, given its `aggregate`. `$types` are what the edge decides.
macro_rules! aggregates {
    ($bolt:ident<$($types:ident),*; $($shape:ident)?>) => {
        /// Sums `value`: see [`Sum`].
        pub fn sum<$($types,)* V>(self) -> $bolt<$($types,)* V, Sum $(, $shape)?> {
            self.aggregate(Sum)
        }

        /// The least `value`: see [`Min`].
        pub fn min<$($types,)* V>(self) -> $bolt<$($types,)* V, Min $(, $shape)?> {
            self.aggregate(Min)
        }

        /// The greatest `value`: see [`Max`].
        pub fn max<$($types,)* V>(self) -> $bolt<$($types,)* V, Max $(, $shape)?> {
            self.aggregate(Max)
        }

        /// The mean of `value`: see [`Mean`].
        pub fn mean<$($types,)* V>(self) -> $bolt<$($types,)* V, Mean $(, $shape)?> {
            self.aggregate(Mean)
        }

        /// Every `value`: see [`Collect`].
        pub fn collect<$($types,)* V>(self) -> $bolt<$($types,)* V, Collect $(, $shape)?> {
            self.aggregate(Collect)
        }

        /// Adds each `value` to a copy of `empty`, and merges such copies: see [`Fold`].
        pub fn fold<$($types,)* V, P, F: Fn(&mut P, &V), G: Fn(&mut P, &P)>(
            self,
            empty: P,
            add: F,
            merge: G,
        ) -> $bolt<$($types,)* V, Fold<P, F, G> $(, $shape)?> {
            self.aggregate(Fold::new(empty, add, merge))
        }
    };
}

impl<S> Window<S, ByEventTime> {
    /// Counts tuples. It reads `key` and `time`.
    pub fn count<K, T>(self) -> EventCount<K, T, S> {
        EventCount(Windows::new(self, Count), PhantomData)
    }

    /// Aggregates `value`. It reads `key` and `time` too.
    pub fn aggregate<K, T, V, A>(self, aggregate: A) -> EventWindow<K, T, V, A, S> {
        EventWindow(Windows::new(self, aggregate), PhantomData)
    }

    aggregates!(EventWindow<K, T; S>);
}

impl<S> Window<S, ByClock> {
    /// Counts tuples. It reads `key`.
    pub fn count<K>(self) -> ClockCount<K, S> {
        ClockCount(Windows::new(self, Count), PhantomData)
    }

    /// Aggregates `value`. It reads `key` too.
    pub fn aggregate<K, V, A>(self, aggregate: A) -> ClockWindow<K, V, A, S> {
        ClockWindow(Windows::new(self, aggregate), PhantomData)
    }

    aggregates!(ClockWindow<K; S>);
}

impl Window<Sliding, ByCount> {
    /// Counts tuples. It reads `key`.
    pub fn count<K>(self) -> CountWindowCount<K> {
        CountWindowCount(Windows::new(self, Count), PhantomData)
    }

    /// Aggregates `value`. It reads `key` too.
    pub fn aggregate<K, V, A>(self, aggregate: A) -> CountWindow<K, V, A> {
        CountWindow(Windows::new(self, aggregate), PhantomData)
    }

    aggregates!(CountWindow<K;>);
}
