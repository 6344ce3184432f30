//! The window bolts: one for each set of fields that a window can read.
//!
//! A key has state only while it has an open window, and its timer is never after the first of
//! them ends. Windows by count also keep how many tuples the key has had.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::sliding::Panes;
use super::time::{on_time, same_settings};
use super::{Aggregate, Count, Late, Shape, Sliding, Timestamp, Window};
use crate::{Component, Key, Out, Saved, Timer, TimerKind, Value, bolt, tuple};

/// The result of a window in time. Windows without tuples have none.
#[tuple]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Windowed<K, R> {
    /// Whose window it is.
    pub key: K,
    /// Its first millisecond.
    pub start: i64,
    /// The millisecond after its last.
    pub end: i64,
    /// Its last millisecond: the event time of this result.
    pub time: i64,
    /// The aggregate.
    pub value: R,
}

/// The result of a window by count.
#[tuple]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Counted<K, R> {
    /// Whose window it is.
    pub key: K,
    /// How many tuples the key had before it.
    pub start: u64,
    /// How many tuples the key has had.
    pub end: u64,
    /// The aggregate.
    pub value: R,
}

/// One key's windows by count.
#[derive(Serialize, Deserialize)]
pub struct Numbered<P> {
    tuples: i64,
    panes: Panes<P>,
}

impl<P> Default for Numbered<P> {
    fn default() -> Self {
        Self { tuples: 0, panes: Panes::default() }
    }
}

/// What all window bolts do.
pub(super) struct Windows<S, A> {
    pub(super) shape: S,
    pub(super) with: A,
    mistake: Option<String>,
}

impl<S, A> Windows<S, A> {
    pub(super) fn new<M>(window: Window<S, M>, with: A) -> Self {
        Self { shape: window.shape, with, mistake: window.mistake }
    }

    pub(super) fn map<B>(self, change: impl FnOnce(A) -> B) -> Windows<S, B> {
        Windows { shape: self.shape, with: change(self.with), mistake: self.mistake }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.mistake.clone().map_or(Ok(()), Err)
    }
}

impl<S: Shape, A> Windows<S, A> {
    pub(super) fn settings<V>(&self, measure: &str) -> String
    where
        A: Aggregate<V>,
    {
        format!("{} in {} {measure}", A::NAME, self.shape)
    }

    #[inline(always)]
    pub(super) fn add<V, C: Component>(
        &self,
        open: &mut S::Open<A::Partial>,
        (kind, time): (TimerKind, i64),
        value: &V,
        out: &mut Out<C>,
    ) where
        A: Aggregate<V>,
    {
        if self.shape.add(open, &self.with, time, value) {
            self.wait::<A::Partial, C>(open, kind, out);
        }
    }

    pub(super) fn wait<P: Value, C: Component>(&self, open: &S::Open<P>, kind: TimerKind, out: &mut Out<C>) {
        match self.shape.due(open) {
            Some(end) => out.set_timer(kind, end),
            None => out.remove_state(),
        }
    }

    pub(super) fn close<K: Key, V>(
        &self,
        key: &K,
        open: &mut S::Open<A::Partial>,
        now: i64,
    ) -> Option<Windowed<K, A::Output>>
    where
        A: Aggregate<V>,
    {
        let (window, partial) = self.shape.close(open, &self.with, now)?;
        let (start, end, value) = (window.start, window.end, self.with.output(partial));
        Some(Windowed { key: key.clone(), start, end, time: end - 1, value })
    }
}

impl<A> Windows<Sliding, A> {
    /// Closes the window that ends with tuple number `end`, which may not have come.
    fn close_at<K: Key, V>(
        &self,
        key: &K,
        open: &mut Numbered<A::Partial>,
        end: i64,
    ) -> Option<Counted<K, A::Output>>
    where
        A: Aggregate<V>,
    {
        let Windowed { key, start, value, .. } = self.close(key, &mut open.panes, end)?;
        Some(Counted { key, start: start.max(0) as u64, end: open.tuples as u64, value })
    }
}

/// Declares the three bolts that read a `value`, or the three that count.
macro_rules! window_bolts {
    (
        $what:literal, $event:ident, $clock:ident, $counted:ident,
        types: [$($types:ident),*], bounds: [$($bounds:tt)*], of: $V:ty, with: $A:ty, giving: $R:ty, keeping: $P:ty,
        reads: [$($reads:tt)*], value: $value:expr
    ) => {
        #[doc = concat!("The bolt that ", $what, " in windows of event time. [`Window`] makes one.")]
        pub struct $event<K, T, $($types,)* S>(pub(super) Windows<S, $A>, pub(super) PhantomData<fn(K, T, $V)>);

        #[bolt(emits(Windowed<K, $R>, required late = Late<K, T, $V>), needs_event_time)]
        impl<K: Key, T: Timestamp, $($bounds)* S: Shape> $event<K, T, $($types,)* S> {
            fn prepare(&mut self) -> Result<(), String> {
                self.0.check()
            }

            fn execute(
                &mut self,
                #[key] key: &K,
                time: T,
                $($reads)*
                #[state] open: &mut S::Open<$P>,
                out: &mut Out<Self>,
            ) {
                let value: &$V = $value;
                if let Some(time) = on_time(time, out) {
                    return self.0.add(open, (TimerKind::Event, time), value, out);
                }
                out.emit(Late { key: key.clone(), time, value: Clone::clone(value) });
                self.0.wait::<$P, Self>(open, TimerKind::Event, out);
            }

            fn timer(&mut self, #[key] key: &K, #[state] open: &mut S::Open<$P>, timer: Timer, out: &mut Out<Self>) {
                while let Some(result) = self.0.close::<K, $V>(key, open, timer.now) {
                    out.emit(result);
                }
                self.0.wait::<$P, Self>(open, timer.kind, out);
            }

            fn save(&mut self) -> String {
                self.0.settings::<$V>("ms of event time")
            }

            fn restore(&mut self, saved: Saved<String>) -> Result<(), String> {
                self.0.check().and(same_settings(saved.all(), &self.save()))
            }
        }

        #[doc = concat!("The bolt that ", $what, " in windows of processing time. [`Window`] makes one.")]
        pub struct $clock<K, $($types,)* S>(pub(super) Windows<S, $A>, pub(super) PhantomData<fn(K, $V)>);

        #[bolt(emits(Windowed<K, $R>))]
        impl<K: Key, $($bounds)* S: Shape> $clock<K, $($types,)* S> {
            fn prepare(&mut self) -> Result<(), String> {
                self.0.check()
            }

            fn execute(&mut self, #[key] _key: &K, $($reads)* #[state] open: &mut S::Open<$P>, out: &mut Out<Self>) {
                self.0.add::<$V, Self>(open, (TimerKind::Clock, out.now()), $value, out);
            }

            fn timer(&mut self, #[key] key: &K, #[state] open: &mut S::Open<$P>, timer: Timer, out: &mut Out<Self>) {
                while let Some(result) = self.0.close::<K, $V>(key, open, timer.now) {
                    out.emit(result);
                }
                self.0.wait::<$P, Self>(open, timer.kind, out);
            }

            fn save(&mut self) -> String {
                self.0.settings::<$V>("ms by the clock")
            }

            fn restore(&mut self, saved: Saved<String>) -> Result<(), String> {
                self.0.check().and(same_settings(saved.all(), &self.save()))
            }
        }

        #[doc = concat!("The bolt that ", $what, " in windows of so many tuples. [`Window`] makes one.")]
        pub struct $counted<K, $($types),*>(pub(super) Windows<Sliding, $A>, pub(super) PhantomData<fn(K, $V)>);

        #[bolt(emits(Counted<K, $R>))]
        impl<K: Key, $($bounds)*> $counted<K, $($types),*> {
            fn prepare(&mut self) -> Result<(), String> {
                self.0.check()
            }

            fn execute(&mut self, #[key] key: &K, $($reads)* #[state] open: &mut Numbered<$P>, out: &mut Out<Self>) {
                self.0.shape.add::<$V, $A>(&mut open.panes, &self.0.with, open.tuples, $value);
                open.tuples += 1;
                if let Some(result) = self.0.close_at::<K, $V>(key, open, open.tuples) {
                    out.emit(result);
                }
            }

            fn finish(&mut self, #[key] key: &K, #[state] open: &mut Numbered<$P>, out: &mut Out<Self>) {
                // Only a window with tuples that no result has had is cut short.
                let end = self.0.shape.end_after(open.tuples - 1);
                if let Some(result) = self.0.close_at::<K, $V>(key, open, end) {
                    out.emit(result);
                }
            }

            fn save(&mut self) -> String {
                self.0.settings::<$V>("tuples")
            }

            fn restore(&mut self, saved: Saved<String>) -> Result<(), String> {
                self.0.check().and(same_settings(saved.all(), &self.save()))
            }
        }
    };
}

window_bolts! {
    "aggregates each key's values", EventWindow, ClockWindow, CountWindow,
    types: [V, A], bounds: [V: Value, A: Aggregate<V>,], of: V, with: A, giving: A::Output, keeping: A::Partial,
    reads: [value: &V,], value: value
}

window_bolts! {
    "counts each key's tuples", EventCount, ClockCount, CountWindowCount,
    types: [], bounds: [], of: (), with: Count, giving: u64, keeping: u64,
    reads: [], value: &()
}
