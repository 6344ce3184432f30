//! The table of the hand-tuned peers: sums by key, flat, on huge pages, and prefetched.
//!
//! It probes linearly and is at most half full. The all-zero key marks an empty slot, so that key's
//! sum is kept apart.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use memmap2::{Advice, MmapMut};

/// How many keys ahead of the one being added a slot is prefetched.
const AHEAD: usize = 32;
/// The fewest bytes to map: two huge pages.
const INITIAL_BYTES: usize = 4 << 20;

/// A table from keys of `N` words to sums.
pub struct SumTable<const N: usize> {
    memory: MmapMut,
    /// The table has `1 << bits` slots.
    bits: u32,
    len: usize,
    zero: Option<u64>,
    slots: PhantomData<Slot<N>>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Slot<const N: usize> {
    key: [u64; N],
    sum: u64,
}

impl<const N: usize> Default for SumTable<N> {
    fn default() -> Self {
        Self::with_bits((INITIAL_BYTES / size_of::<Slot<N>>()).next_power_of_two().ilog2())
    }
}

impl<const N: usize> SumTable<N> {
    fn with_bits(bits: u32) -> Self {
        let memory = MmapMut::map_anon(size_of::<Slot<N>>() << bits).expect("out of memory");
        // Without huge pages the table is only slower.
        let _ = memory.advise(Advice::HugePage);
        Self { memory, bits, len: 0, zero: None, slots: PhantomData }
    }

    /// Adds each value to its key's sum.
    pub fn add_all(&mut self, batch: &[([u64; N], u64)]) {
        while (self.len + batch.len()) * 2 > 1 << self.bits {
            self.grow();
        }
        let shift = 64 - self.bits;
        let home = |key: [u64; N]| {
            let hash = key.iter().fold(0, |hash, word| (hash ^ word).wrapping_mul(0xd6e8_feb8_6659_fd93));
            (hash >> shift) as usize
        };
        let slots: &mut [Slot<N>] = bytemuck::cast_slice_mut(&mut self.memory);
        for &(key, _) in batch.iter().take(AHEAD) {
            prefetch(&slots[home(key)]);
        }
        for (position, &(key, value)) in batch.iter().enumerate() {
            if let Some(&(later, _)) = batch.get(position + AHEAD) {
                prefetch(&slots[home(later)]);
            }
            if key == [0; N] {
                *self.zero.get_or_insert(0) += value;
                continue;
            }
            let mut at = home(key);
            while { slots[at].key } != key {
                if { slots[at].key } == [0; N] {
                    slots[at].key = key;
                    self.len += 1;
                    break;
                }
                at = (at + 1) & (slots.len() - 1);
            }
            slots[at].sum += value;
        }
    }

    #[cold]
    fn grow(&mut self) {
        let entries: Vec<_> = self.iter().collect();
        *self = Self::with_bits(self.bits + 1);
        self.add_all(&entries);
    }

    /// Every key with its sum.
    pub fn iter(&self) -> impl Iterator<Item = ([u64; N], u64)> {
        let slots: &[Slot<N>] = bytemuck::cast_slice(&self.memory);
        let entries = slots.iter().map(|slot| (slot.key, slot.sum));
        entries.filter(|(key, _)| *key != [0; N]).chain(self.zero.map(|sum| ([0; N], sum)))
    }
}

#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch<T>(slot: &T) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes no memory.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(std::ptr::from_ref(slot).cast(), _MM_HINT_T0);
    }
}
