//! One task's `#[state]`: a flat table with each state beside its key, so a tuple costs one cache miss.
//!
//! A whole block of rows is looked up, prefetching ahead so that those misses overlap, before any
//! handler runs. An empty slot holds the default state.

use std::any::Any;

use super::State;
use super::keys::{Keys, Packed};
use crate::tuple::batch::Batch;
use crate::tuple::{codec, raw, stored};

/// How many keys ahead a slot is prefetched.
const AHEAD: usize = 24;
/// Up to this size, a table of small states stays a quarter full, so most look-ups take one probe.
const SPARSE_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Slot<S> {
    /// With its id.
    pub(crate) key: Packed,
    pub(crate) state: S,
}

/// It has no slots until its first key, and then a power of two.
#[derive(Default)]
pub(crate) struct Table<S> {
    pub(crate) slots: Vec<Slot<S>>,
}

/// A [`Table`] without its type. `keys` is always the same task's.
pub(crate) trait Values: Send {
    /// Sets the id and place of the key of each of `rows`, at most a block, adding new keys.
    fn look_up(&mut self, keys: &mut Keys, batch: &Batch, columns: &[usize], rows: &[u16], found: Found<'_>);
    /// Adds a key with its encoded state, and returns its id.
    fn restore(&mut self, keys: &mut Keys, key: &[u8], state: &[u8]) -> Result<u32, String>;
    /// Removes a key with its state and timers.
    fn remove(&mut self, keys: &mut Keys, id: u32);
    /// Appends a key's state. It is quickest for ascending ids.
    fn encode(&self, keys: &Keys, id: usize, bytes: &mut Vec<u8>) -> Result<(), String>;
    /// Sets the places of `ids`, and starts loading their states.
    fn locate(&self, keys: &Keys, ids: &[u32], places: &mut [u32]);
    /// Takes them all out, to be put into another executor's task of the same component.
    fn take(&mut self) -> Box<dyn Any + Send>;
    fn put(&mut self, values: Box<dyn Any + Send>);
}

/// By position among the rows that were looked up.
pub(crate) struct Found<'a> {
    pub(crate) ids: &'a mut [u32],
    pub(crate) places: &'a mut [u32],
}

impl<S: State> Table<S> {
    fn find_all<'b>(
        &mut self,
        keys: &mut Keys,
        wanted: &[Packed],
        bytes: &dyn Fn(usize) -> &'b [u8],
        found: &mut Found<'_>,
    ) {
        if self.slots.is_empty() {
            self.grow(keys);
        }
        let (ids, places) = (&mut found.ids[..wanted.len()], &mut found.places[..wanted.len()]);
        wanted.iter().take(AHEAD).for_each(|key| self.prefetch(key.number as usize));
        for (at, &key) in wanted.iter().enumerate() {
            if let Some(later) = wanted.get(at + AHEAD) {
                self.prefetch(later.number as usize);
            }
            let mask = self.slots.len() - 1;
            let mut place = key.number as usize & mask;
            loop {
                let there = self.slots[place].key;
                if there.matches(key) {
                    if !key.is_long() || keys.get(there.number as usize, &mut [0; 16]) == bytes(at) {
                        (ids[at], places[at]) = (there.number, place as u32);
                        break;
                    }
                } else if there.is_empty() {
                    self.add(keys, key, bytes(at), place, &mut ids[..=at], &mut places[..=at]);
                    break;
                }
                place = (place + 1) & mask;
            }
        }
    }

    #[inline(always)]
    fn prefetch(&self, place: usize) {
        let place = place & self.slots.len().wrapping_sub(1);
        raw::prefetch(&self.slots, place);
        // The slot may end in the next cache line, and a second probe would go there too.
        raw::prefetch(&self.slots, place + 1);
    }

    /// Adds the key of the last of the rows so far.
    #[inline(never)]
    fn add(
        &mut self,
        keys: &mut Keys,
        mut key: Packed,
        bytes: &[u8],
        place: usize,
        ids: &mut [u32],
        places: &mut [u32],
    ) {
        let at = ids.len() - 1;
        key.number = keys.add(key, bytes, place);
        keys.added.push((at, key.number));
        self.slots[place].key = key;
        (ids[at], places[at]) = (key.number, place as u32);
        let sparse = size_of::<Slot<S>>() <= 64 && 2 * size_of_val(&self.slots[..]) <= SPARSE_BYTES;
        if keys.len() * 8 > self.slots.len() * if sparse { 2 } else { 5 } {
            self.grow(keys);
            self.locate(keys, ids, places);
        }
    }

    #[cold]
    fn grow(&mut self, keys: &mut Keys) {
        let size = (self.slots.len() * 2).max(2);
        let mut slots = Vec::with_capacity(size);
        raw::prefer_huge_pages(&slots);
        slots.resize_with(size, Slot::<S>::default);
        for slot in std::mem::take(&mut self.slots).into_iter().filter(|slot| !slot.key.is_empty()) {
            let mut place = keys.home(slot.key) as usize & (size - 1);
            while !slots[place].key.is_empty() {
                place = (place + 1) & (size - 1);
            }
            keys.set_place(slot.key.number, place);
            slots[place] = slot;
        }
        self.slots = slots;
    }
}

impl<S: State> Values for Table<S> {
    fn look_up(
        &mut self,
        keys: &mut Keys,
        batch: &Batch,
        columns: &[usize],
        rows: &[u16],
        mut found: Found<'_>,
    ) {
        keys.pack_rows(batch, columns, rows, &mut |keys, wanted, bytes| {
            self.find_all(keys, wanted, bytes, &mut found)
        });
    }

    fn restore(&mut self, keys: &mut Keys, key: &[u8], state: &[u8]) -> Result<u32, String> {
        let (mut id, mut place, wanted) = ([0], [0], [keys.pack(key)]);
        self.find_all(keys, &wanted, &|_| key, &mut Found { ids: &mut id, places: &mut place });
        keys.added.clear();
        self.slots[place[0] as usize].state = stored::decode(state)?;
        Ok(id[0])
    }

    fn remove(&mut self, keys: &mut Keys, id: u32) {
        // Later keys close the gap, so that probing needs no tombstones.
        let (mask, mut hole) = (self.slots.len() - 1, keys.place(id as usize));
        let mut place = (hole + 1) & mask;
        while !self.slots[place].key.is_empty() {
            let home = keys.home(self.slots[place].key) as usize;
            if place.wrapping_sub(home) & mask >= place.wrapping_sub(hole) & mask {
                keys.set_place(self.slots[place].key.number, hole);
                self.slots.swap(hole, place);
                hole = place;
            }
            place = (place + 1) & mask;
        }
        keys.forget(id);
        self.slots[hole] = Slot::default();
    }

    fn encode(&self, keys: &Keys, id: usize, bytes: &mut Vec<u8>) -> Result<(), String> {
        self.prefetch(keys.place(id + AHEAD));
        codec::encode(&self.slots[keys.place(id)].state, bytes)
    }

    fn locate(&self, keys: &Keys, ids: &[u32], places: &mut [u32]) {
        for (&id, place) in ids.iter().zip(places) {
            *place = keys.place(id as usize) as u32;
            self.prefetch(*place as usize);
        }
    }

    fn take(&mut self) -> Box<dyn Any + Send> {
        Box::new(std::mem::take(self))
    }

    fn put(&mut self, values: Box<dyn Any + Send>) {
        *self = *values.downcast().expect("a task moves only within its component");
    }
}
