//! Tumbling and sliding windows, over time or over the numbers of a key's tuples.
//!
//! Time is cut into panes wherever a window starts or ends, so a tuple goes into one pane however
//! many windows it is in. When a window closes, its panes can no longer change, and join a queue of
//! two stacks that gives each further result in a few merges.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::shape::Span;
use super::timeline::Timeline;
use super::{Aggregate, Shape};
use crate::Value;

/// Windows of one length, which end at every multiple of the slide.
#[derive(Debug, Clone, Copy)]
pub struct Sliding {
    pub(super) length: i64,
    pub(super) slide: i64,
}

/// One key's panes.
#[derive(Serialize, Deserialize)]
pub struct Panes<P> {
    /// Those that no closed window has had.
    open: Timeline<i64, Span<P>>,
    /// Those that the next window shares with the last, if there are any.
    shared: Option<Box<Queue<P>>>,
}

impl<P> Default for Panes<P> {
    fn default() -> Self {
        Self { open: Timeline::default(), shared: None }
    }
}

impl<P> Panes<P> {
    /// The panes that no closed window has had, in order.
    pub(super) fn into_open(mut self) -> impl Iterator<Item = (Range<i64>, P)> {
        std::iter::from_fn(move || self.open.pop_if(|_, _| true))
            .map(|(start, pane)| (start..pane.end, pane.partial))
    }
}

/// Panes by their starts. Unless the aggregate grows, each of `front` has had all that are below it
/// merged in, and `total` is all of `back`.
#[derive(Serialize, Deserialize)]
struct Queue<P> {
    /// The end of the last window closed.
    closed: i64,
    /// The older ones, the oldest on top.
    front: Vec<(i64, P)>,
    /// The newer ones, in order.
    back: Vec<(i64, P)>,
    /// In a list, because not every `Some` can be told from `None` once it is saved.
    total: Vec<P>,
}

impl<P: Clone> Queue<P> {
    fn push<V, A: Aggregate<V, Partial = P>>(&mut self, with: &A, start: i64, partial: P) {
        match self.total.first_mut() {
            Some(total) => with.merge(total, &partial),
            None if A::GROWS => {}
            None => self.total.push(partial.clone()),
        }
        self.back.push((start, partial));
    }

    fn merged<V, A: Aggregate<V, Partial = P>>(&self, with: &A) -> Option<P> {
        fn merge<'a, V, A: Aggregate<V>>(
            with: &A,
            mut parts: impl Iterator<Item = &'a A::Partial>,
        ) -> Option<A::Partial> {
            let mut all = parts.next()?.clone();
            parts.for_each(|later| with.merge(&mut all, later));
            Some(all)
        }
        if A::GROWS {
            merge(with, self.front.iter().rev().chain(&self.back).map(|(_, partial)| partial))
        } else {
            merge(with, self.front.last().map(|(_, partial)| partial).into_iter().chain(&self.total))
        }
    }

    /// Drops the panes before `start`, and says whether any are left.
    fn keep_from<V, A: Aggregate<V, Partial = P>>(&mut self, with: &A, start: i64) -> bool {
        while self.front.pop_if(|(at, _)| *at < start).is_some() {}
        if self.front.is_empty() {
            self.total.clear();
            for (at, mut partial) in self.back.drain(..).rev().take_while(|(at, _)| *at >= start) {
                if let Some((_, later)) = self.front.last().filter(|_| !A::GROWS) {
                    with.merge(&mut partial, later);
                }
                self.front.push((at, partial));
            }
        }
        !self.front.is_empty()
    }
}

impl Sliding {
    /// The end of the first window that ends after `time`.
    pub(super) fn end_after(self, time: i64) -> i64 {
        time - time.rem_euclid(self.slide) + self.slide
    }

    /// The pane of `time`, unless that falls between two windows.
    pub(super) fn pane(self, time: i64) -> Option<Range<i64>> {
        let end = self.end_after(time);
        if self.length <= self.slide {
            return Some(end - self.length..end).filter(|window| window.contains(&time));
        }
        let cut = end - self.length % self.slide;
        Some(if time < cut { end - self.slide..cut } else { cut..end })
    }

    #[inline(never)]
    fn open_pane<V, A: Aggregate<V>>(self, panes: &mut Panes<A::Partial>, with: &A, time: i64, value: &V) {
        // The clock can have been set back since a checkpoint.
        if let Some(shared) = panes.shared.as_ref().filter(|shared| time < shared.closed) {
            let time = shared.closed;
            self.add(panes, with, time, value);
            return;
        }
        if let Some(pane) = self.pane(time) {
            panes.open.insert(pane.start, Span { end: pane.end, partial: with.first(value) });
        }
    }
}

impl fmt::Display for Sliding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "windows of {} every {}", self.length, self.slide)
    }
}

impl Shape for Sliding {
    type Open<P: Value> = Panes<P>;

    #[inline(always)]
    fn add<V, A: Aggregate<V>>(&self, panes: &mut Panes<A::Partial>, with: &A, time: i64, value: &V) -> bool {
        match panes.open.floor(time) {
            Some(pane) if time < pane.end => {
                with.add(&mut pane.partial, value);
                false
            }
            _ => {
                self.open_pane(panes, with, time, value);
                true
            }
        }
    }

    fn due<P: Value>(&self, panes: &Panes<P>) -> Option<i64> {
        match &panes.shared {
            Some(shared) => Some(shared.closed + self.slide),
            None if self.length <= self.slide => panes.open.first().map(|(_, pane)| pane.end),
            None => panes.open.first().map(|(start, _)| self.end_after(start)),
        }
    }

    fn close<V, A: Aggregate<V>>(
        &self,
        panes: &mut Panes<A::Partial>,
        with: &A,
        now: i64,
    ) -> Option<(Range<i64>, A::Partial)> {
        let end = self.due(panes).filter(|&end| end <= now)?;
        let window = end - self.length..end;
        let mut ended = std::iter::from_fn(|| panes.open.pop_if(|start, _| start < end));
        if self.length <= self.slide {
            return ended.next().map(|(_, pane)| (window, pane.partial));
        }
        let empty =
            || Box::new(Queue { closed: end, front: Vec::new(), back: Vec::new(), total: Vec::new() });
        let mut queue = panes.shared.take().unwrap_or_else(empty);
        ended.for_each(|(start, pane)| queue.push(with, start, pane.partial));
        let partial = queue.merged(with)?;
        queue.closed = end;
        panes.shared = queue.keep_from(with, window.start + self.slide).then_some(queue);
        Some((window, partial))
    }
}
