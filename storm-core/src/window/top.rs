//! The keys with the highest values.
//!
//! A key ranks by the highest value that it has had, and of equal values the lesser key comes
//! first. So a ranking depends on neither the order nor the repeats of its input, rankings can be
//! ranked again, and only the keys that are in one need be kept.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::marker::PhantomData;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Late;
use super::aggregate::is_unordered;
use super::time::{on_time, same_settings};
use crate::{Context, Key, Out, Saved, TimerKind, Value, bolt, tuple};

/// A place in the ranking of a [`TopN`].
#[tuple]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ranked<K, V> {
    /// From 1.
    pub rank: u64,
    /// Who has the place.
    pub key: K,
    /// Its highest value.
    pub value: V,
}

/// A place in one window's ranking.
#[tuple]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WindowRanked<K, V> {
    /// The window's first millisecond.
    pub start: i64,
    /// The millisecond after its last.
    pub end: i64,
    /// Its last millisecond: the event time of this result.
    pub time: i64,
    /// From 1.
    pub rank: u64,
    /// Who has the place.
    pub key: K,
    /// Its highest value.
    pub value: V,
}

/// A key and its value. The better of two is the lesser.
#[derive(Serialize, Deserialize)]
struct Place<K, V>(K, V);

/// NaNs come last.
fn by_value<V: PartialOrd>(a: &V, b: &V) -> Ordering {
    b.partial_cmp(a).unwrap_or_else(|| is_unordered(a).cmp(&is_unordered(b)))
}

impl<K: Ord, V: PartialOrd> Place<K, V> {
    fn compare(&self, key: &K, value: &V) -> Ordering {
        by_value(&self.1, value).then_with(|| self.0.cmp(key))
    }
}

impl<K: Ord, V: PartialOrd> Ord for Place<K, V> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare(&other.0, &other.1)
    }
}

impl<K: Ord, V: PartialOrd> PartialOrd for Place<K, V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K: Ord, V: PartialOrd> PartialEq for Place<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<K: Ord, V: PartialOrd> Eq for Place<K, V> {}

/// The best keys so far. It is saved as a list of keys and values, the best first.
pub struct Ranking<K, V> {
    places: BTreeSet<Place<K, V>>,
    values: HashMap<K, V, foldhash::fast::RandomState>,
}

impl<K, V> Default for Ranking<K, V> {
    fn default() -> Self {
        Self { places: BTreeSet::new(), values: HashMap::default() }
    }
}

impl<K: Key + Ord, V: Value + PartialOrd> Ranking<K, V> {
    /// Says whether the first `n` have changed.
    #[inline]
    fn offer(&mut self, n: usize, key: &K, value: &V) -> bool {
        let full = self.places.len() >= n;
        if full && self.places.last().is_none_or(|last| last.compare(key, value).is_le()) {
            return false;
        }
        match self.values.get_mut(key) {
            Some(best) if by_value(best, value).is_le() => return false,
            Some(best) => {
                let mut place = Place(key.clone(), std::mem::replace(best, value.clone()));
                self.places.remove(&place);
                place.1.clone_from(value);
                self.places.insert(place);
            }
            None => {
                if let Some(last) = full.then(|| self.places.pop_last()).flatten() {
                    self.values.remove(&last.0);
                }
                self.values.insert(key.clone(), value.clone());
                self.places.insert(Place(key.clone(), value.clone()));
            }
        }
        true
    }

    fn ranked(&self) -> impl Iterator<Item = Ranked<K, V>> {
        let places = self.places.iter().zip(1..);
        places.map(|(Place(key, value), rank)| Ranked { rank, key: key.clone(), value: value.clone() })
    }
}

impl<K: Serialize, V: Serialize> Serialize for Ranking<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.places.serialize(serializer)
    }
}

impl<'de, K: Key + Ord, V: Value + PartialOrd> Deserialize<'de> for Ranking<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let places = BTreeSet::<Place<K, V>>::deserialize(deserializer)?;
        let values = places.iter().map(|Place(key, value)| (key.clone(), value.clone())).collect();
        Ok(Self { places, values })
    }
}

fn check(n: usize) -> Result<(), String> {
    if n == 0 { Err("a ranking needs at least one place".to_owned()) } else { Ok(()) }
}

/// Ranks each `key` by its highest `value`, and emits the first so many as [`Ranked`] at the end
/// of input. Of equal values, the lesser key comes first.
pub struct TopN<K, V> {
    n: usize,
    ranking: Ranking<K, V>,
    every: Option<Duration>,
    per_task: bool,
    /// Since it last emitted.
    changed: bool,
}

impl<K, V> TopN<K, V> {
    /// Keeps `n` places.
    pub fn new(n: usize) -> Self {
        Self { n, ranking: Ranking::default(), every: None, per_task: false, changed: false }
    }

    /// Also emits the whole ranking `interval` after it changes, for input that does not end.
    #[must_use]
    pub fn every(self, interval: Duration) -> Self {
        Self { every: Some(interval), ..self }
    }

    /// Allows several tasks, each of which ranks its own input, for a second `TopN` to rank again.
    #[must_use]
    pub fn per_task(self) -> Self {
        Self { per_task: true, ..self }
    }

    /// Ranks the results of each window of event time instead.
    pub fn per_window(self) -> WindowTopN<K, V> {
        WindowTopN { n: self.n, types: PhantomData }
    }
}

#[bolt(emits(Ranked<K, V>))]
impl<K: Key + Ord, V: Value + PartialOrd> TopN<K, V> {
    fn prepare(&mut self, task: &Context) -> Result<(), String> {
        if task.count() > 1 && !self.per_task {
            return Err(format!(
                "each of its {} tasks would rank only a part of the input: give it one task, \
                 or add `.per_task()` and feed a second `TopN`",
                task.count()
            ));
        }
        check(self.n)
    }

    fn execute(&mut self, key: &K, value: &V, out: &mut Out<Self>) {
        if self.ranking.offer(self.n, key, value)
            && !std::mem::replace(&mut self.changed, true)
            && let Some(interval) = self.every
        {
            out.wake_after(interval);
        }
    }

    fn wake(&mut self, out: &mut Out<Self>) {
        if std::mem::take(&mut self.changed) {
            self.ranking.ranked().for_each(|place| out.emit(place));
        }
    }

    fn finish(&mut self, out: &mut Out<Self>) {
        self.wake(out);
    }

    fn save(&mut self) -> (String, Vec<(K, V)>) {
        (settings(self.n), self.ranking.ranked().map(|place| (place.key, place.value)).collect())
    }

    fn restore(&mut self, saved: Saved<(String, Vec<(K, V)>)>, out: &mut Out<Self>) -> Result<(), String> {
        for (saved, places) in saved.mine() {
            same_settings([saved].into_iter(), &settings(self.n))?;
            places.iter().for_each(|(key, value)| self.execute(key, value, out));
        }
        Ok(())
    }
}

fn settings(n: usize) -> String {
    format!("the top {n}")
}

/// Ranks the results of each window, and emits [`WindowRanked`] once the watermark passes its end.
/// It reads the fields of [`Windowed`](super::Windowed), by `fields(end)` or `global`.
pub struct WindowTopN<K, V> {
    n: usize,
    types: PhantomData<fn(K, V)>,
}

#[bolt(emits(WindowRanked<K, V>, required late = Late<K, i64, V>), needs_event_time)]
impl<K: Key + Ord, V: Value + PartialOrd> WindowTopN<K, V> {
    fn prepare(&mut self) -> Result<(), String> {
        check(self.n)
    }

    fn execute(
        &mut self,
        #[key] _start: i64,
        #[key] end: i64,
        key: &K,
        value: &V,
        #[state] ranking: &mut Ranking<K, V>,
        out: &mut Out<Self>,
    ) {
        let (time, is_new) = (end.saturating_sub(1), ranking.places.is_empty());
        if on_time(time, out).is_some() {
            ranking.offer(self.n, key, value);
            if is_new {
                out.set_timer(TimerKind::Event, end);
            }
        } else {
            out.emit(Late { key: key.clone(), time, value: value.clone() });
            if is_new {
                out.remove_state();
            }
        }
    }

    fn timer(
        &mut self,
        #[key] start: i64,
        #[key] end: i64,
        #[state] ranking: &mut Ranking<K, V>,
        out: &mut Out<Self>,
    ) {
        for Ranked { rank, key, value } in ranking.ranked() {
            out.emit(WindowRanked { start, end, time: end - 1, rank, key, value });
        }
        out.remove_state();
    }

    fn save(&mut self) -> String {
        settings(self.n)
    }

    fn restore(&mut self, saved: Saved<String>) -> Result<(), String> {
        same_settings(saved.all(), &settings(self.n))
    }
}
