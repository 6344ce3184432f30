//! A task's keys, each with a small id that stays the same for as long as the key has state.
//!
//! This is the half of a state table that does not depend on the state's type. Each task has a
//! salt of its own and hashes the key itself, so neither another table's order nor keys made to
//! collide in the public routing hash can pile up in its table.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use super::timers::Timers;
use crate::tuple::batch::Batch;
use crate::tuple::row::bounds;
use crate::tuple::{Kind, hash, key};

/// How many rows are looked up at once.
pub(crate) const BLOCK: usize = 256;
/// The id of an empty slot, and the place of an unused id.
pub(crate) const NONE: u32 = u32::MAX;

/// Room to unpack a short key.
pub(crate) type KeyBuffer = [[u8; 8]; 3];
/// Gives the bytes of a key by its position among the rows.
pub(crate) type KeyBytes<'a, 'b> = &'a dyn Fn(usize) -> &'b [u8];

/// A key as a slot holds it. An empty slot holds the default.
pub(crate) trait SlotKey: Copy + Default + PartialEq + Send + 'static {
    /// What stands for it in the hash.
    fn words(self) -> [u64; 3];
    /// Comparing it with a slot's key is not enough to find it.
    fn is_unusual(self) -> bool;
    /// Whether it is the key that `wanted` was packed from, which has these `bytes`.
    fn is(self, wanted: Self, bytes: &[u8], arena: &Arena) -> bool;
    fn bytes<'a>(self, arena: &'a Arena, buffer: &'a mut KeyBuffer) -> &'a [u8];
    /// Where it is in the arena, if it is too long for its slot.
    fn offset(&mut self) -> Option<&mut u64>;
}

/// A key of one number.
impl SlotKey for u64 {
    #[inline(always)]
    fn words(self) -> [u64; 3] {
        [self, 0, 0]
    }

    #[inline(always)]
    fn is_unusual(self) -> bool {
        self == 0
    }

    fn is(self, wanted: Self, _: &[u8], _: &Arena) -> bool {
        self == wanted
    }

    fn bytes<'a>(self, _: &'a Arena, buffer: &'a mut KeyBuffer) -> &'a [u8] {
        buffer[0] = self.to_le_bytes();
        &buffer[0]
    }

    fn offset(&mut self) -> Option<&mut u64> {
        None
    }
}

/// Any other key: up to 23 bytes, with their number + 1 in the last. A longer one has its salted
/// hash, [`LONG`], and in a table its offset between them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packed([u64; 3]);

const INLINE: usize = 23;
const LONG: u64 = u64::MAX;

impl PartialEq for Packed {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let (Self([a, b, c]), Self([x, y, z])) = (*self, *other);
        (a ^ x) | (b ^ y) | (c ^ z) == 0
    }
}

impl Packed {
    #[inline(always)]
    fn inline(first: u128, rest: u64, len: usize) -> Self {
        Self([first as u64, (first >> 64) as u64, rest | (len as u64 + 1) << 56])
    }
}

impl SlotKey for Packed {
    #[inline(always)]
    fn words(self) -> [u64; 3] {
        let Self([first, second, last]) = self;
        [first, if last == LONG { 0 } else { second }, last]
    }

    #[inline(always)]
    fn is_unusual(self) -> bool {
        self.0[2] == LONG
    }

    #[inline]
    fn is(self, wanted: Self, bytes: &[u8], arena: &Arena) -> bool {
        match self.0 {
            [hash, offset, LONG] => hash == wanted.0[0] && arena.get(offset) == bytes,
            _ => self == wanted,
        }
    }

    fn bytes<'a>(self, arena: &'a Arena, buffer: &'a mut KeyBuffer) -> &'a [u8] {
        if self.is_unusual() {
            return arena.get(self.0[1]);
        }
        *buffer = self.0.map(u64::to_le_bytes);
        &buffer.as_flattened()[..(self.0[2] >> 56) as usize - 1]
    }

    fn offset(&mut self) -> Option<&mut u64> {
        self.is_unusual().then(|| &mut self.0[1])
    }
}

/// Long keys, each after its length as a `u32`.
#[derive(Default)]
pub(crate) struct Arena {
    pub(crate) bytes: Vec<u8>,
    /// How much of it belongs to removed keys.
    pub(crate) garbage: usize,
}

impl Arena {
    #[inline]
    pub(crate) fn get(&self, offset: u64) -> &[u8] {
        let (len, rest) = self.bytes[offset as usize..].split_first_chunk().unwrap_or((&[0; 4], &[]));
        &rest[..u32::from_le_bytes(*len) as usize]
    }

    pub(crate) fn push(&mut self, key: &[u8]) -> u64 {
        let offset = self.bytes.len() as u64;
        self.bytes.extend_from_slice(&(key.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(key);
        offset
    }
}

pub(crate) struct Keys {
    pub(crate) kinds: Vec<Kind>,
    /// By id, where its key is in the table. Adding or removing any key may change that.
    pub(crate) places: Vec<u32>,
    free: Vec<u32>,
    pub(crate) arena: Arena,
    salt: [u64; 2],
    /// Indexed by [`TimerKind`](super::TimerKind).
    pub(crate) timers: [Timers; 3],
    /// The keys that the last look-up added: their first position among its rows, and their id.
    pub(crate) added: Vec<(usize, u32)>,
    packed: Vec<Packed>,
    composed: Vec<u8>,
}

impl Keys {
    pub(crate) fn new(kinds: Vec<Kind>, salt: [u64; 2]) -> Self {
        let (places, free, arena, timers, added, packed, composed) = Default::default();
        Self { kinds, places, free, arena, salt, timers, added, packed, composed }
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len() - self.free.len()
    }

    /// Every id is below this.
    pub(crate) fn id_bound(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn contains(&self, id: usize) -> bool {
        self.places[id] != NONE
    }

    /// Whether each key is one number.
    pub(crate) fn are_words(&self) -> bool {
        matches!(self.kinds[..], [kind] if kind.is_word())
    }

    /// The slot where probing for `key` starts, once masked to the table's size.
    #[inline(always)]
    pub(crate) fn home(&self, key: impl SlotKey) -> u32 {
        let [first, second, last] = key.words();
        let mixed = hash::fold(first ^ self.salt[0], second ^ self.salt[1]);
        // Under an unlucky salt, one round leaves consecutive numbers in clusters.
        hash::fold(mixed ^ last, 0x9e37_79b9_7f4a_7c15) as u32
    }

    #[inline]
    pub(crate) fn pack(&self, key: &[u8]) -> Packed {
        match (key.first_chunk(), key.last_chunk()) {
            _ if key.len() > INLINE => {
                let mut hasher = FixedState::with_seed(self.salt[0]).build_hasher();
                hasher.write(key);
                Packed([hasher.finish(), 0, LONG])
            }
            (Some(&first), Some(&last)) => {
                let rest = u64::from_le_bytes(last) >> 8 >> (8 * (INLINE - key.len()));
                Packed::inline(u128::from_le_bytes(first), rest, key.len())
            }
            _ => Packed::inline(hash::padded(key), 0, key.len()),
        }
    }

    /// Packs the keys of `rows`, at most [`BLOCK`] and not numbers, and hands them to `find`.
    pub(crate) fn pack_rows(
        &mut self,
        batch: &Batch,
        columns: &[usize],
        rows: &[u16],
        find: &mut dyn FnMut(&mut Self, &[Packed], KeyBytes<'_, '_>),
    ) {
        let mut packed = std::mem::take(&mut self.packed);
        packed.resize(rows.len(), Packed::default());
        let cells = packed.iter_mut().zip(rows.iter().map(|&row| usize::from(row)));
        if let [kind] = self.kinds[..] {
            let column = batch.column(columns[0]);
            let buffer = column.buffer(kind);
            for (key, row) in cells {
                let (start, end) = bounds(column.words[row]);
                *key = match hash::short(buffer, start, end - start) {
                    Some(short) => Packed::inline(short, 0, end - start),
                    None => self.pack(&buffer[start..end]),
                };
            }
            find(self, &packed, &|at| {
                let (start, end) = bounds(column.words[usize::from(rows[at])]);
                &buffer[start..end]
            });
        } else {
            let mut composed = std::mem::take(&mut self.composed);
            let mut ends = [0; BLOCK + 1];
            for (at, (key, row)) in cells.enumerate() {
                key::encode(batch, columns, &self.kinds, row, &mut composed);
                ends[at + 1] = composed.len();
                *key = self.pack(&composed[ends[at]..]);
            }
            find(self, &packed, &|at| &composed[ends[at]..ends[at + 1]]);
            composed.clear();
            self.composed = composed;
        }
        self.packed = packed;
    }

    /// An id for a new key.
    pub(crate) fn add(&mut self, place: usize) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| {
            assert!(self.places.len() < 1 << 30, "one task cannot hold more than 2³⁰ keys");
            self.places.push(NONE);
            self.places.len() as u32 - 1
        });
        self.places[id as usize] = place as u32;
        id
    }

    /// Frees the id and timers of a key that has left its table.
    pub(crate) fn forget(&mut self, id: u32) {
        self.timers.iter_mut().for_each(|timers| timers.cancel(id));
        self.places[id as usize] = NONE;
        self.free.push(id);
    }
}
