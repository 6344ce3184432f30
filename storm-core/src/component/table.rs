//! One task's `#[state]`: a flat table with each state beside its key, so a tuple costs one cache miss.
//!
//! A whole block of rows is looked up, prefetching ahead so that those misses overlap, before any
//! handler runs. A slot has nothing else in it, and an empty one holds the default state.

use std::any::Any;

use super::State;
use super::keys::{Arena, BLOCK, KeyBuffer, KeyBytes, Keys, NONE, Packed, SlotKey};
use crate::tuple::batch::Batch;
use crate::tuple::raw::Pages;
use crate::tuple::{codec, raw, stored};

/// How many keys ahead a slot is prefetched.
const AHEAD: usize = 32;
/// Up to this size, a table of small states stays a quarter full, so most look-ups take one probe.
const SPARSE_BYTES: usize = 8 << 20;

/// Linear probing. It has no slots until its first key, and then a power of two.
pub(crate) struct Flat<K, S> {
    pub(crate) slots: Vec<(K, S), Pages>,
    /// By slot. Only this says for certain which slots are empty.
    ids: Vec<u32, Pages>,
    /// A key has looked like an empty slot. Until one does, a look-up need not read `ids`.
    had_default: bool,
}

impl<K, S> Default for Flat<K, S> {
    fn default() -> Self {
        Self { slots: Vec::new_in(Pages), ids: Vec::new_in(Pages), had_default: false }
    }
}

/// A task uses one of the two, as [`Keys::are_words`] says.
#[derive(Default)]
pub(crate) struct Table<S> {
    pub(crate) words: Flat<u64, S>,
    pub(crate) packed: Flat<Packed, S>,
}

/// A [`Table`] without its type. `keys` is always the same task's.
pub(crate) trait Values: Send {
    /// Sets the place of the key of each of `rows`, at most a block, adding new keys.
    fn look_up(
        &mut self,
        keys: &mut Keys,
        batch: &Batch,
        columns: &[usize],
        rows: &[u16],
        places: &mut [u32],
    );
    /// The id of the key in each slot.
    fn ids(&self) -> &[u32];
    /// The key with this id. It is quickest for ascending ids.
    fn key<'a>(&self, keys: &'a Keys, id: usize, buffer: &'a mut KeyBuffer) -> &'a [u8];
    /// Appends a key's state.
    fn encode(&self, keys: &Keys, id: usize, bytes: &mut Vec<u8>) -> Result<(), String>;
    /// Adds a key with its encoded state, and returns its id.
    fn restore(&mut self, keys: &mut Keys, key: &[u8], state: &[u8]) -> Result<u32, String>;
    /// Removes a key with its state and timers.
    fn remove(&mut self, keys: &mut Keys, id: u32);
    /// Takes them all out, to be put into another executor's task of the same component.
    fn take(&mut self) -> Box<dyn Any + Send>;
    fn put(&mut self, values: Box<dyn Any + Send>);
}

impl<K: SlotKey, S: State> Flat<K, S> {
    fn find_all(&mut self, keys: &mut Keys, wanted: &[K], bytes: KeyBytes<'_, '_>, places: &mut [u32]) {
        if self.slots.is_empty() {
            self.grow(keys);
        }
        keys.added.clear();
        let (mut homes, places) = ([0; AHEAD], &mut places[..wanted.len()]);
        for (&key, home) in wanted.iter().zip(&mut homes) {
            *home = keys.home(key);
            self.prefetch(*home);
        }
        let mut from = 0;
        while let Some((at, mut place)) = self.find_usual(keys, wanted, &mut homes, from, places) {
            let (key, mask, bytes) = (wanted[at], self.slots.len() - 1, bytes(at));
            while !self.is_empty(place) && !self.slots[place].0.is(key, bytes, &keys.arena) {
                place = (place + 1) & mask;
            }
            places[at] = place as u32;
            if self.is_empty(place) {
                self.add(keys, key, bytes, &mut places[..=at]);
            }
            from = at + 1;
        }
    }

    fn is_empty(&self, place: usize) -> bool {
        self.slots[place].0 == K::default() && (!self.had_default || self.ids[place] == NONE)
    }

    /// Finds keys from `from` on, up to one that may be new or is unusual. Returns its position, and
    /// the place that its probing has reached. `homes` is a ring, of the keys that come next.
    #[inline(never)]
    fn find_usual(
        &self,
        keys: &Keys,
        wanted: &[K],
        homes: &mut [u32; AHEAD],
        from: usize,
        places: &mut [u32],
    ) -> Option<(usize, usize)> {
        let (slots, mask) = (&self.slots[..], self.slots.len().checked_sub(1)?);
        let places = &mut places[..wanted.len()];
        for at in from..wanted.len() {
            let (key, mut place) = (wanted[at], homes[at % AHEAD] as usize & mask);
            if let Some(&later) = wanted.get(at + AHEAD) {
                homes[at % AHEAD] = keys.home(later);
                self.prefetch(homes[at % AHEAD]);
            }
            if key.is_unusual() {
                return Some((at, place));
            }
            while slots[place].0 != key {
                if slots[place].0 == K::default() {
                    return Some((at, place));
                }
                place = (place + 1) & mask;
            }
            places[at] = place as u32;
        }
        None
    }

    #[inline(always)]
    fn prefetch(&self, place: u32) {
        let place = place as usize & self.slots.len().wrapping_sub(1);
        raw::prefetch(&self.slots, place);
        // The slot may end in the next cache line, or a second probe may go there.
        raw::prefetch(&self.slots, place + 1);
    }

    /// Adds the key of the last of the rows so far, at its place.
    #[inline(never)]
    fn add(&mut self, keys: &mut Keys, mut key: K, bytes: &[u8], places: &mut [u32]) {
        let at = places.len() - 1;
        let place = places[at] as usize;
        if let Some(offset) = key.offset() {
            *offset = keys.arena.push(bytes);
        }
        // A default may depend on when it is made.
        (self.slots[place], self.ids[place]) = ((key, S::default()), keys.add(place));
        keys.added.push((at, self.ids[place]));
        self.had_default |= key == K::default();
        let small = size_of::<(K, S)>() <= 64 && !std::mem::needs_drop::<S>();
        let sparse = small && 2 * size_of_val(&self.slots[..]) <= SPARSE_BYTES;
        if keys.len() * 8 > self.slots.len() * if sparse { 2 } else { 5 } {
            let ids = self.grow(keys);
            places.iter_mut().for_each(|place| *place = keys.places[ids[*place as usize] as usize]);
        }
    }

    /// Doubles the table, and returns the ids of the old one.
    #[cold]
    fn grow(&mut self, keys: &mut Keys) -> Vec<u32, Pages> {
        fn table<T>(size: usize, empty: impl FnMut() -> T) -> Vec<T, Pages> {
            let mut table = Vec::with_capacity_in(size, Pages);
            table.resize_with(size, empty);
            table
        }
        let size = (self.slots.len() * 2).max(2);
        let slots = std::mem::replace(&mut self.slots, table(size, Default::default));
        let ids = std::mem::replace(&mut self.ids, table(size, || NONE));
        for (slot, &id) in slots.into_iter().zip(&ids).filter(|&(_, &id)| id != NONE) {
            let mut place = keys.home(slot.0) as usize & (size - 1);
            while self.ids[place] != NONE {
                place = (place + 1) & (size - 1);
            }
            (self.slots[place], self.ids[place], keys.places[id as usize]) = (slot, id, place as u32);
        }
        ids
    }

    fn key<'a>(&self, keys: &'a Keys, id: usize, buffer: &'a mut KeyBuffer) -> &'a [u8] {
        keys.places.get(id + AHEAD).inspect(|&&later| self.prefetch(later));
        self.slots[keys.places[id] as usize].0.bytes(&keys.arena, buffer)
    }

    fn remove(&mut self, keys: &mut Keys, id: u32) {
        // Later keys close the gap, so that probing needs no tombstones.
        let (mask, mut hole) = (self.slots.len() - 1, keys.places[id as usize] as usize);
        let mut place = (hole + 1) & mask;
        while self.ids[place] != NONE {
            let home = keys.home(self.slots[place].0) as usize;
            if place.wrapping_sub(home) & mask >= place.wrapping_sub(hole) & mask {
                keys.places[self.ids[place] as usize] = hole as u32;
                self.slots.swap(hole, place);
                self.ids.swap(hole, place);
                hole = place;
            }
            place = (place + 1) & mask;
        }
        keys.forget(id);
        self.ids[hole] = NONE;
        if let Some(&mut offset) = std::mem::take(&mut self.slots[hole]).0.offset() {
            keys.arena.garbage += keys.arena.get(offset).len() + 4;
            if keys.arena.garbage > keys.arena.bytes.len() / 2 + self.slots.len() {
                let old: Arena = std::mem::take(&mut keys.arena);
                let offsets = self.slots.iter_mut().filter_map(|(key, _)| key.offset());
                offsets.for_each(|offset| *offset = keys.arena.push(old.get(*offset)));
            }
        }
    }

    /// Every key with its state.
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (K, &mut S)> {
        self.slots
            .iter_mut()
            .zip(&self.ids)
            .filter(|&(_, &id)| id != NONE)
            .map(|((key, state), _)| (*key, state))
    }
}

impl<S> Table<S> {
    pub(crate) fn state(&mut self, place: u32) -> &mut S {
        state_at(&mut self.words.slots, &mut self.packed.slots, place)
    }
}

/// The state at a place in whichever table is in use.
#[inline(always)]
pub(crate) fn state_at<'a, S>(
    words: &'a mut [(u64, S)],
    packed: &'a mut [(Packed, S)],
    place: u32,
) -> &'a mut S {
    match words.get_mut(place as usize) {
        Some((_, state)) => state,
        None => &mut packed[place as usize].1,
    }
}

impl<S: State> Values for Table<S> {
    fn look_up(
        &mut self,
        keys: &mut Keys,
        batch: &Batch,
        columns: &[usize],
        rows: &[u16],
        places: &mut [u32],
    ) {
        if keys.are_words() {
            let (column, mut wanted) = (batch.column(columns[0]).words, [0; BLOCK]);
            wanted.iter_mut().zip(rows).for_each(|(key, &row)| *key = column[usize::from(row)]);
            self.words.find_all(keys, &wanted[..rows.len()], &|_| &[], places);
        } else {
            keys.pack_rows(batch, columns, rows, &mut |keys, wanted, bytes| {
                self.packed.find_all(keys, wanted, bytes, places);
            });
        }
    }

    fn ids(&self) -> &[u32] {
        if self.words.ids.is_empty() { &self.packed.ids } else { &self.words.ids }
    }

    fn key<'a>(&self, keys: &'a Keys, id: usize, buffer: &'a mut KeyBuffer) -> &'a [u8] {
        if keys.are_words() { self.words.key(keys, id, buffer) } else { self.packed.key(keys, id, buffer) }
    }

    fn encode(&self, keys: &Keys, id: usize, bytes: &mut Vec<u8>) -> Result<(), String> {
        let place = keys.places[id] as usize;
        let state =
            self.words.slots.get(place).map_or_else(|| &self.packed.slots[place].1, |(_, state)| state);
        codec::encode(state, bytes)
    }

    fn restore(&mut self, keys: &mut Keys, key: &[u8], state: &[u8]) -> Result<u32, String> {
        let mut place = [0];
        if keys.are_words() {
            let word = u64::from_le_bytes(key.try_into().map_err(|_| "a key is not a number")?);
            self.words.find_all(keys, &[word], &|_| key, &mut place);
        } else {
            let wanted = [keys.pack(key)];
            self.packed.find_all(keys, &wanted, &|_| key, &mut place);
        }
        keys.added.clear();
        *self.state(place[0]) = stored::decode(state)?;
        Ok(self.ids()[place[0] as usize])
    }

    fn remove(&mut self, keys: &mut Keys, id: u32) {
        if keys.are_words() { self.words.remove(keys, id) } else { self.packed.remove(keys, id) }
    }

    fn take(&mut self) -> Box<dyn Any + Send> {
        Box::new(std::mem::take(self))
    }

    fn put(&mut self, values: Box<dyn Any + Send>) {
        *self = *values.downcast().expect("a task moves only within its component");
    }
}
