//! A task's keys: a flat table from each key to a small id, which indexes its state and timers.
//!
//! The table knows nothing of the state's type, so a whole block of rows is looked up, with its
//! cache misses overlapping, before any handler runs. Each table has a salt of its own and hashes
//! the key itself, so neither another table's order nor keys made to collide in the public routing
//! hash can pile up in it.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use super::timers::Timers;
use crate::tuple::batch::Batch;
use crate::tuple::row::bounds;
use crate::tuple::{Kind, hash, key, raw};

/// How many rows are looked up at once.
pub(crate) const BLOCK: usize = 256;

/// The longest key that is held in its slot.
const INLINE: usize = 11;
/// The `high` of a longer key.
const LONG: u32 = u32::MAX;
/// Up to this many slots (64 MiB) a table stays a quarter full, where most look-ups take one probe.
const SPARSE_SLOTS: usize = 1 << 22;

/// A short key's bytes, with its length + 1 in the last. A `high` of zero is no key.
#[derive(Clone, Copy, Default)]
struct Slot {
    /// For a long key: its salted hash in the table, and its place in the arena in `by_id`.
    low: u64,
    high: u32,
    /// In `by_id`: a long key's length.
    id: u32,
}

pub(crate) struct Keys {
    pub(crate) kinds: Vec<Kind>,
    slots: Vec<Slot>,
    by_id: Vec<Slot>,
    free: Vec<u32>,
    arena: Vec<u8>,
    /// How much of the arena belongs to removed keys.
    garbage: usize,
    salt: [u64; 2],
    /// Indexed by [`TimerKind`](super::TimerKind).
    pub(crate) timers: [Timers; 3],
    /// The keys that the last look-up added: their first position among its rows, and their id.
    pub(crate) added: Vec<(usize, u32)>,
    composed: Vec<u8>,
}

#[inline(always)]
fn inline(bytes: u128, len: usize) -> Slot {
    Slot { low: bytes as u64, high: (bytes >> 64) as u32 | (len as u32 + 1) << 24, id: 0 }
}

impl Keys {
    pub(crate) fn new(kinds: Vec<Kind>, salt: [u64; 2]) -> Self {
        Self {
            kinds,
            slots: vec![Slot::default(); 4],
            by_id: Vec::new(),
            free: Vec::new(),
            arena: Vec::new(),
            garbage: 0,
            salt,
            timers: Default::default(),
            added: Vec::new(),
            composed: Vec::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.by_id.len() - self.free.len()
    }

    /// Every id is below this.
    pub(crate) fn id_bound(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn contains(&self, id: usize) -> bool {
        self.by_id[id].high != 0
    }

    /// The key with this id.
    #[inline]
    pub(crate) fn get<'a>(&'a self, id: usize, buffer: &'a mut [u8; 16]) -> &'a [u8] {
        let key = self.by_id[id];
        if key.high == LONG {
            return self.long(key);
        }
        *buffer = (u128::from(key.low) | u128::from(key.high) << 64).to_le_bytes();
        &buffer[..(key.high >> 24) as usize - 1]
    }

    fn long(&self, key: Slot) -> &[u8] {
        &self.arena[key.low as usize..][..key.id as usize]
    }

    fn pack(&self, key: &[u8]) -> Slot {
        if key.len() <= INLINE {
            return inline(hash::padded(key), key.len());
        }
        let mut hasher = FixedState::with_seed(self.salt[0]).build_hasher();
        hasher.write(key);
        Slot { low: hasher.finish(), high: LONG, id: 0 }
    }

    /// The slot where probing for `key` starts, once masked to the table's size.
    #[inline(always)]
    fn home(&self, key: Slot) -> u32 {
        let mixed = hash::fold(key.low ^ self.salt[0], u64::from(key.high) ^ self.salt[1]);
        // Under an unlucky salt, one round leaves consecutive numbers in clusters.
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }

    /// Sets `ids` to the id of the key of each of `rows`, at most [`BLOCK`], adding new keys.
    pub(crate) fn look_up(&mut self, batch: &Batch, columns: &[usize], rows: &[u16], ids: &mut [u32]) {
        self.added.clear();
        match self.kinds[..] {
            [kind] if kind.is_word() => {
                let words = batch.column(columns[0]).words;
                self.look_up_by(ids, |_, at| inline(words[usize::from(rows[at])].into(), 8), |_| &[]);
            }
            [kind] => {
                let column = batch.column(columns[0]);
                let buffer = column.buffer(kind);
                let span = |at: usize| bounds(column.words[usize::from(rows[at])]);
                let bytes = |at| &buffer[span(at).0..span(at).1];
                let pack = |keys: &Self, at| {
                    let (start, end) = span(at);
                    match hash::short(buffer, start, end - start) {
                        Some(key) if end - start <= INLINE => inline(key, end - start),
                        _ => keys.pack(&buffer[start..end]),
                    }
                };
                self.look_up_by(ids, pack, bytes);
            }
            _ => {
                let mut composed = std::mem::take(&mut self.composed);
                let mut ends = [0; BLOCK + 1];
                for (&row, end) in rows.iter().zip(&mut ends[1..]) {
                    key::encode(batch, columns, &self.kinds, row.into(), &mut composed);
                    *end = composed.len();
                }
                let bytes = |at: usize| &composed[ends[at]..ends[at + 1]];
                self.look_up_by(ids, |keys, at| keys.pack(bytes(at)), bytes);
                composed.clear();
                self.composed = composed;
            }
        }
    }

    #[inline(always)]
    fn look_up_by<'a>(
        &mut self,
        ids: &mut [u32],
        pack: impl Fn(&Self, usize) -> Slot,
        bytes: impl Fn(usize) -> &'a [u8],
    ) {
        let mut wanted = [Slot::default(); BLOCK];
        let mask = self.slots.len() - 1;
        for (at, key) in wanted[..ids.len()].iter_mut().enumerate() {
            *key = pack(self, at);
            key.id = self.home(*key);
            raw::prefetch(&self.slots, key.id as usize & mask);
        }
        for (at, (&key, id)) in wanted.iter().zip(ids).enumerate() {
            *id = match self.find(key, || bytes(at)) {
                Ok(place) => self.slots[place].id,
                Err(place) => {
                    let id = self.add(place, key, bytes(at));
                    self.added.push((at, id));
                    id
                }
            };
        }
    }

    /// The slot of `key`, whose `id` is its home, or the empty slot where it belongs.
    #[inline(always)]
    fn find<'a>(&self, key: Slot, bytes: impl Fn() -> &'a [u8]) -> Result<usize, usize> {
        let mask = self.slots.len() - 1;
        let mut place = key.id as usize & mask;
        loop {
            let slot = self.slots[place];
            if (slot.low ^ key.low) | u64::from(slot.high ^ key.high) == 0 {
                if key.high != LONG || self.long(self.by_id[slot.id as usize]) == bytes() {
                    return Ok(place);
                }
            } else if slot.high == 0 {
                return Err(place);
            }
            place = (place + 1) & mask;
        }
    }

    fn locate(&self, bytes: &[u8]) -> (Slot, Result<usize, usize>) {
        let mut key = self.pack(bytes);
        key.id = self.home(key);
        (key, self.find(key, || bytes))
    }

    /// The id of `key`, which is added if it is new.
    pub(crate) fn insert(&mut self, bytes: &[u8]) -> u32 {
        match self.locate(bytes) {
            (_, Ok(place)) => self.slots[place].id,
            (key, Err(place)) => self.add(place, key, bytes),
        }
    }

    #[inline(never)]
    fn add(&mut self, place: usize, key: Slot, bytes: &[u8]) -> u32 {
        let mut stored = key;
        if key.high == LONG {
            (stored.low, stored.id) = (self.arena.len() as u64, bytes.len() as u32);
            self.arena.extend_from_slice(bytes);
        }
        let id = if let Some(id) = self.free.pop() {
            self.by_id[id as usize] = stored;
            id
        } else {
            assert!(self.by_id.len() < 1 << 31, "one task cannot hold more than 2³¹ keys");
            self.by_id.push(stored);
            self.by_id.len() as u32 - 1
        };
        self.slots[place] = Slot { id, ..key };
        let size = self.slots.len();
        if self.len() > if size < SPARSE_SLOTS { size / 4 } else { size / 8 * 5 } {
            self.grow();
        }
        id
    }

    #[cold]
    fn grow(&mut self) {
        let size = self.slots.len() * 2;
        let mut slots = Vec::with_capacity(size);
        raw::prefer_huge_pages(&slots);
        slots.resize(size, Slot::default());
        for &slot in self.slots.iter().filter(|slot| slot.high != 0) {
            let mut place = self.home(slot) as usize & (size - 1);
            while slots[place].high != 0 {
                place = (place + 1) & (size - 1);
            }
            slots[place] = slot;
        }
        self.slots = slots;
    }

    /// Removes a key and its timers. Its state must be back at the default.
    pub(crate) fn remove(&mut self, id: u32) {
        let (_, Ok(mut hole)) = self.locate(self.get(id as usize, &mut [0; 16])) else {
            unreachable!("every id in use is in the table")
        };
        // Close the gap, so that probing needs no tombstones.
        let mask = self.slots.len() - 1;
        let mut place = (hole + 1) & mask;
        while self.slots[place].high != 0 {
            let home = self.home(self.slots[place]) as usize;
            if place.wrapping_sub(home) & mask >= place.wrapping_sub(hole) & mask {
                self.slots[hole] = self.slots[place];
                hole = place;
            }
            place = (place + 1) & mask;
        }
        self.slots[hole] = Slot::default();

        self.timers.iter_mut().for_each(|timers| timers.cancel(id));
        self.free.push(id);
        let key = std::mem::take(&mut self.by_id[id as usize]);
        if key.high == LONG {
            self.garbage += key.id as usize;
            if self.garbage > self.arena.len() / 2 + self.by_id.len() {
                self.compact();
            }
        }
    }

    fn compact(&mut self) {
        let mut arena = Vec::with_capacity(self.arena.len() - self.garbage);
        for key in self.by_id.iter_mut().filter(|key| key.high == LONG) {
            let start = std::mem::replace(&mut key.low, arena.len() as u64);
            arena.extend_from_slice(&self.arena[start as usize..][..key.id as usize]);
        }
        (self.arena, self.garbage) = (arena, 0);
    }
}
