//! A task's keys, each with a small id that stays the same for as long as the key has state.
//!
//! This is the half of a state table that does not depend on the state's type. It packs and hashes
//! a block of rows' keys for [`Table`](super::table::Table) to look up. Each task has a salt of its
//! own and hashes the key itself, so neither another table's order nor keys made to collide in the
//! public routing hash can pile up in its table.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use super::timers::Timers;
use crate::tuple::batch::Batch;
use crate::tuple::row::bounds;
use crate::tuple::{Kind, hash, key};

/// How many rows are looked up at once.
pub(crate) const BLOCK: usize = 256;

/// The longest key that is held in its slot.
const INLINE: usize = 11;
/// The `high` of a longer key.
const LONG: u32 = u32::MAX;

/// A short key's bytes, with its length + 1 in the last. A `high` of zero is no key.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packed {
    /// For a long key, its salted hash; in `by_id`, where it is in the arena.
    low: u64,
    high: u32,
    /// Its home in a look-up, its id in a table, and its place in the table in `by_id`.
    pub(crate) number: u32,
}

impl Packed {
    #[inline(always)]
    fn inline(bytes: u128, len: usize) -> Self {
        Self { low: bytes as u64, high: (bytes >> 64) as u32 | (len as u32 + 1) << 24, number: 0 }
    }

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.high == 0
    }

    /// Long keys that match may still differ.
    #[inline(always)]
    pub(crate) fn matches(self, other: Self) -> bool {
        (self.low ^ other.low) | u64::from(self.high ^ other.high) == 0
    }

    #[inline(always)]
    pub(crate) fn is_long(self) -> bool {
        self.high == LONG
    }
}

/// Looks up packed keys, given a way to get the bytes of the long ones by position.
pub(crate) type Finder<'f> = &'f mut dyn for<'b> FnMut(&mut Keys, &[Packed], &dyn Fn(usize) -> &'b [u8]);

pub(crate) struct Keys {
    pub(crate) kinds: Vec<Kind>,
    by_id: Vec<Packed>,
    free: Vec<u32>,
    /// Long keys, each after its length as a `u32`.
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

fn counted(arena: &[u8], start: u64) -> &[u8] {
    let (len, rest) = arena[start as usize..].split_first_chunk().unwrap_or((&[0; 4], &[]));
    &rest[..u32::from_le_bytes(*len) as usize]
}

fn push_counted(arena: &mut Vec<u8>, key: &[u8]) -> u64 {
    let start = arena.len() as u64;
    arena.extend_from_slice(&(key.len() as u32).to_le_bytes());
    arena.extend_from_slice(key);
    start
}

impl Keys {
    pub(crate) fn new(kinds: Vec<Kind>, salt: [u64; 2]) -> Self {
        Self {
            kinds,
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
        !self.by_id[id].is_empty()
    }

    /// Where a key is in its table. Adding or removing any key may change that.
    #[inline]
    pub(crate) fn place(&self, id: usize) -> usize {
        self.by_id.get(id).map_or(0, |key| key.number as usize)
    }

    #[inline]
    pub(crate) fn set_place(&mut self, id: u32, place: usize) {
        self.by_id[id as usize].number = place as u32;
    }

    /// The key with this id.
    #[inline]
    pub(crate) fn get<'a>(&'a self, id: usize, buffer: &'a mut [u8; 16]) -> &'a [u8] {
        let key = self.by_id[id];
        if key.is_long() {
            return counted(&self.arena, key.low);
        }
        *buffer = (u128::from(key.low) | u128::from(key.high) << 64).to_le_bytes();
        &buffer[..(key.high >> 24) as usize - 1]
    }

    /// The slot where probing for `key` starts, once masked to the table's size.
    #[inline(always)]
    pub(crate) fn home(&self, key: Packed) -> u32 {
        let mixed = hash::fold(key.low ^ self.salt[0], u64::from(key.high) ^ self.salt[1]);
        // Under an unlucky salt, one round leaves consecutive numbers in clusters.
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }

    #[inline(always)]
    fn with_home(&self, key: Packed) -> Packed {
        Packed { number: self.home(key), ..key }
    }

    pub(crate) fn pack(&self, key: &[u8]) -> Packed {
        self.with_home(if key.len() <= INLINE {
            Packed::inline(hash::padded(key), key.len())
        } else {
            let mut hasher = FixedState::with_seed(self.salt[0]).build_hasher();
            hasher.write(key);
            Packed { low: hasher.finish(), high: LONG, number: 0 }
        })
    }

    /// Packs the keys of `rows`, at most [`BLOCK`], and hands them to `find`.
    pub(crate) fn pack_rows(&mut self, batch: &Batch, columns: &[usize], rows: &[u16], find: Finder<'_>) {
        self.added.clear();
        let mut block = [Packed::default(); BLOCK];
        let packed = &mut block[..rows.len()];
        let cells = packed.iter_mut().zip(rows.iter().map(|&row| usize::from(row)));
        match self.kinds[..] {
            [kind] if kind.is_word() => {
                let words = batch.column(columns[0]).words;
                cells.for_each(|(key, row)| *key = self.with_home(Packed::inline(words[row].into(), 8)));
                find(self, packed, &|_| &[]);
            }
            [kind] => {
                let column = batch.column(columns[0]);
                let buffer = column.buffer(kind);
                for (key, row) in cells {
                    let (start, end) = bounds(column.words[row]);
                    *key = match hash::short(buffer, start, end - start) {
                        Some(short) if end - start <= INLINE => {
                            self.with_home(Packed::inline(short, end - start))
                        }
                        _ => self.pack(&buffer[start..end]),
                    };
                }
                find(self, packed, &|at| {
                    let (start, end) = bounds(column.words[usize::from(rows[at])]);
                    &buffer[start..end]
                });
            }
            _ => {
                let mut composed = std::mem::take(&mut self.composed);
                let mut ends = [0; BLOCK + 1];
                for (at, (key, row)) in cells.enumerate() {
                    key::encode(batch, columns, &self.kinds, row, &mut composed);
                    ends[at + 1] = composed.len();
                    *key = self.pack(&composed[ends[at]..]);
                }
                find(self, packed, &|at| &composed[ends[at]..ends[at + 1]]);
                composed.clear();
                self.composed = composed;
            }
        }
    }

    /// Gives a new key an id. Only a long key needs its `bytes`.
    pub(crate) fn add(&mut self, mut key: Packed, bytes: &[u8], place: usize) -> u32 {
        key.number = place as u32;
        if key.is_long() {
            key.low = push_counted(&mut self.arena, bytes);
        }
        if let Some(id) = self.free.pop() {
            self.by_id[id as usize] = key;
            return id;
        }
        assert!(self.by_id.len() < 1 << 31, "one task cannot hold more than 2³¹ keys");
        self.by_id.push(key);
        self.by_id.len() as u32 - 1
    }

    /// Frees the id and timers of a key that has left its table.
    pub(crate) fn forget(&mut self, id: u32) {
        self.timers.iter_mut().for_each(|timers| timers.cancel(id));
        self.free.push(id);
        let key = std::mem::take(&mut self.by_id[id as usize]);
        if key.is_long() {
            self.garbage += counted(&self.arena, key.low).len() + 4;
            if self.garbage > self.arena.len() / 2 + self.by_id.len() {
                let mut arena = Vec::with_capacity(self.arena.len() - self.garbage);
                for key in self.by_id.iter_mut().filter(|key| key.is_long()) {
                    key.low = push_counted(&mut arena, counted(&self.arena, key.low));
                }
                (self.arena, self.garbage) = (arena, 0);
            }
        }
    }
}
