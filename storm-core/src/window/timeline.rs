//! What one key has open, in order of time.
//!
//! The newest entry stands outside the tree, so a key that has one entry allocates nothing and a
//! tuple that is in order finds its entry at once. Any other costs a B-tree look-up.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An ordered map. It is saved as a list of pairs.
pub(super) struct Timeline<T, V> {
    /// `None` only if `older` is empty too.
    newest: Option<(T, V)>,
    older: BTreeMap<T, V>,
}

impl<T, V> Default for Timeline<T, V> {
    fn default() -> Self {
        Self { newest: None, older: BTreeMap::new() }
    }
}

impl<T: Ord + Copy, V> Timeline<T, V> {
    /// The last entry at or before `time`.
    #[inline(always)]
    pub(super) fn floor(&mut self, time: T) -> Option<&mut V> {
        match self.newest.as_mut()? {
            (newest, value) if *newest <= time => Some(value),
            _ => Self::older_floor(&mut self.older, time),
        }
    }

    #[inline(never)]
    fn older_floor(older: &mut BTreeMap<T, V>, time: T) -> Option<&mut V> {
        older.range_mut(..=time).next_back().map(|(_, value)| value)
    }

    /// Adds an entry at a time that has none.
    pub(super) fn insert(&mut self, time: T, value: V) {
        let older = match &self.newest {
            Some((newest, _)) if time < *newest => Some((time, value)),
            _ => self.newest.replace((time, value)),
        };
        if let Some((time, value)) = older {
            self.older.insert(time, value);
        }
    }

    /// Inserts, and says whether the new entry is the first.
    pub(super) fn insert_is_first(&mut self, time: T, value: V) -> bool {
        let is_first =
            self.newest.is_none() || !self.ends_by(time) && self.first().is_some_and(|first| time < first.0);
        self.insert(time, value);
        is_first
    }

    pub(super) fn first(&self) -> Option<(T, &V)> {
        let first = self.older.first_key_value().or(self.newest.as_ref().map(|(time, value)| (time, value)));
        first.map(|(&time, value)| (time, value))
    }

    /// Takes the first entry, if `wanted` says so.
    pub(super) fn pop_if(&mut self, wanted: impl FnOnce(T, &V) -> bool) -> Option<(T, V)> {
        self.first().filter(|&(time, value)| wanted(time, value))?;
        self.older.pop_first().or_else(|| self.newest.take())
    }

    pub(super) fn remove(&mut self, time: T) -> Option<V> {
        if self.newest.as_ref()?.0 == time {
            std::mem::replace(&mut self.newest, self.older.pop_last()).map(|(_, value)| value)
        } else {
            self.older.remove(&time)
        }
    }

    pub(super) fn range(&mut self, times: RangeInclusive<T>) -> impl Iterator<Item = (T, &mut V)> {
        let newest = self.newest.as_mut().filter(|(time, _)| times.contains(time));
        let newest = newest.map(|(time, value)| (&*time, value));
        self.older.range_mut(times).chain(newest).map(|(&time, value)| (time, value))
    }

    /// Whether nothing is after `time`.
    #[inline(always)]
    pub(super) fn ends_by(&self, time: T) -> bool {
        self.newest.as_ref().is_none_or(|(newest, _)| *newest <= time)
    }
}

impl<T: Serialize, V: Serialize> Serialize for Timeline<T, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.older.iter().chain(self.newest.iter().map(|(time, value)| (time, value))))
    }
}

impl<'de, T: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for Timeline<T, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut entries = Vec::deserialize(deserializer)?;
        Ok(Self { newest: entries.pop(), older: entries.into_iter().collect() })
    }
}
