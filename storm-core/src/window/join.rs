//! Joining two streams by key, within a bound on the time between their tuples.
//!
//! A tuple is kept exactly as long as one that is not late could still match it. Each pair is
//! emitted when its second tuple arrives.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::{millis, on_time, same_settings};
use super::timeline::Timeline;
use super::{Late, Timestamp};
use crate::{Key, Out, Saved, Timer, TimerKind, Value, bolt, tuple};

/// A pair from a [`Join`]. In a left join, `R` and `RT` are `Option`s.
#[tuple]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Joined<K, L, R, RT> {
    /// The key of both.
    pub key: K,
    /// The event time of this result: the later of the two, or else the last that could have matched.
    pub time: i64,
    /// The left tuple's time.
    pub left_time: i64,
    /// The left tuple's value.
    pub left: L,
    /// The right tuple's time.
    pub right_time: RT,
    /// The right tuple's value.
    pub right: R,
}

/// What becomes of a left tuple that nothing matches: [`Inner`] or [`Left`].
pub trait JoinKind: 'static {
    /// How a result holds something of its right tuple.
    type Right<R: Value>: Value;

    #[doc(hidden)]
    fn found<R: Value>(right: R) -> Self::Right<R>;
    #[doc(hidden)]
    fn missing<R: Value>() -> Option<Self::Right<R>>;
}

/// It has no result.
#[derive(Debug, Clone, Copy)]
pub struct Inner;

impl JoinKind for Inner {
    type Right<R: Value> = R;

    fn found<R: Value>(right: R) -> R {
        right
    }

    fn missing<R: Value>() -> Option<R> {
        None
    }
}

/// It has a result with `None` for the right, once the watermark shows that none will come.
#[derive(Debug, Clone, Copy)]
pub struct Left;

impl JoinKind for Left {
    type Right<R: Value> = Option<R>;

    fn found<R: Value>(right: R) -> Option<R> {
        Some(right)
    }

    fn missing<R: Value>() -> Option<Option<R>> {
        Some(None)
    }
}

/// One key's tuples, by time and then by their number, which keeps equal times apart.
#[derive(Serialize, Deserialize)]
pub struct Sides<L, R> {
    /// Each with whether it has had a match.
    left: Timeline<(i64, u64), (L, bool)>,
    right: Timeline<(i64, u64), R>,
    tuples: u64,
}

impl<L, R> Default for Sides<L, R> {
    fn default() -> Self {
        Self { left: Timeline::default(), right: Timeline::default(), tuples: 0 }
    }
}

fn times(first: i64, last: i64) -> RangeInclusive<(i64, u64)> {
    (first, 0)..=(last, u64::MAX)
}

/// Pairs each tuple of input `left` with each of input `right` that has its key and is near in
/// event time. Both read `key`, `time` and `value`.
///
/// It emits [`Joined`], and has the streams `late_left` and `late_right`.
pub struct Join<K, LT, L, RT, R, J> {
    /// How long before and after a left tuple a right one may be.
    before: i64,
    after: i64,
    mistake: Option<String>,
    types: PhantomData<(K, LT, L, RT, R, J)>,
}

impl<K, LT, L, RT, R> Join<K, LT, L, RT, R, Inner> {
    /// An inner join of tuples that are at most `bound` apart.
    pub fn within(bound: Duration) -> Self {
        Self::between(bound, bound)
    }

    /// An inner join in which the right tuple is at most `before` earlier than the left, and at
    /// most `after` later.
    pub fn between(before: Duration, after: Duration) -> Self {
        let [before, after] = [before, after].map(|bound| millis("a join's bound", bound));
        let mistake = before.as_ref().and(after.as_ref()).err().cloned();
        Self { before: before.unwrap_or(0), after: after.unwrap_or(0), mistake, types: PhantomData }
    }

    /// Makes it a left join.
    pub fn or_unmatched(self) -> Join<K, LT, L, RT, R, Left> {
        Join { before: self.before, after: self.after, mistake: self.mistake, types: PhantomData }
    }
}

#[bolt(
    emits(
        Joined<K, L, J::Right<R>, J::Right<i64>>,
        required late_left = Late<K, LT, L>,
        required late_right = Late<K, RT, R>,
    ),
    needs_event_time
)]
impl<K: Key, LT: Timestamp, L: Value, RT: Timestamp, R: Value, J: JoinKind> Join<K, LT, L, RT, R, J> {
    fn prepare(&mut self) -> Result<(), String> {
        self.mistake.clone().map_or(Ok(()), Err)
    }

    #[input]
    fn left(
        &mut self,
        #[key] key: &K,
        time: LT,
        value: L,
        #[state] sides: &mut Sides<L, R>,
        out: &mut Out<Self>,
    ) {
        let Some(time) = on_time(time, out) else {
            out.emit_to(Self::LATE_LEFT, Late { key: key.clone(), time, value });
            return self.wait(sides, out);
        };
        let mut matched = false;
        for ((right_time, _), right) in sides.right.range(times(time - self.before, time + self.after)) {
            Self::pair(key, (time, &value), (right_time, right), out);
            matched = true;
        }
        sides.tuples += 1;
        if sides.left.insert_is_first((time, sides.tuples), (value, matched)) {
            self.wait(sides, out);
        }
    }

    #[input]
    fn right(
        &mut self,
        #[key] key: &K,
        time: RT,
        value: R,
        #[state] sides: &mut Sides<L, R>,
        out: &mut Out<Self>,
    ) {
        let Some(time) = on_time(time, out) else {
            out.emit_to(Self::LATE_RIGHT, Late { key: key.clone(), time, value });
            return self.wait(sides, out);
        };
        for ((left_time, _), (left, matched)) in
            sides.left.range(times(time - self.after, time + self.before))
        {
            Self::pair(key, (left_time, left), (time, &value), out);
            *matched = true;
        }
        sides.tuples += 1;
        if sides.right.insert_is_first((time, sides.tuples), value) {
            self.wait(sides, out);
        }
    }

    fn timer(&mut self, #[key] key: &K, #[state] sides: &mut Sides<L, R>, timer: Timer, out: &mut Out<Self>) {
        while sides.right.pop_if(|(time, _), _| time + self.before < timer.now).is_some() {}
        while let Some(((left_time, _), (left, matched))) =
            sides.left.pop_if(|(time, _), _| time + self.after < timer.now)
        {
            if let (false, Some(right_time), Some(right)) = (matched, J::missing::<i64>(), J::missing::<R>())
            {
                let (key, time) = (key.clone(), left_time + self.after);
                out.emit(Joined { key, time, left_time, left, right_time, right });
            }
        }
        self.wait(sides, out);
    }

    fn save(&mut self) -> String {
        format!("a join from {} ms before to {} ms after", self.before, self.after)
    }

    fn restore(&mut self, saved: Saved<String>) -> Result<(), String> {
        self.prepare().and(same_settings(saved.all(), &self.save()))
    }

    fn pair(key: &K, (left_time, left): (i64, &L), (right_time, right): (i64, &R), out: &mut Out<Self>) {
        out.emit(Joined {
            key: key.clone(),
            time: left_time.max(right_time),
            left_time,
            left: left.clone(),
            right_time: J::found(right_time),
            right: J::found(right.clone()),
        });
    }

    /// Sets the timer for when the key's first tuple can go.
    fn wait(&self, sides: &Sides<L, R>, out: &mut Out<Self>) {
        let left = sides.left.first().map(|((time, _), _)| time + self.after);
        let right = sides.right.first().map(|((time, _), _)| time + self.before);
        match left.into_iter().chain(right).min() {
            Some(last_match) => out.set_timer(TimerKind::Event, last_match + 1),
            None => out.remove_state(),
        }
    }
}
