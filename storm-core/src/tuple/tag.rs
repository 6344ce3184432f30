//! What a row inherits from the input that it was emitted for, packed into one word.

use serde::{Deserialize, Serialize};

/// A row's lineage: the spout executor and partition that it came from, the root that it belongs
/// to, and whether it was late. Zero says nothing, and costs nothing to carry.
///
/// From the top: shared (1 bit), late (1), spout executor + 1 (16), partition (22), slot + 1 (24).
/// In a shared tag, the slot indexes the batch's list of anchor sets instead of a spout's roots.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Tag(pub(crate) u64);

const SLOT: u64 = (1 << 24) - 1;
const PARTITION: u64 = ((1 << 22) - 1) << 24;
const SPOUT: u64 = 0xffff << 46;
const LATE: u64 = 1 << 62;
const SHARED: u64 = 1 << 63;

impl Tag {
    pub(crate) const NONE: Self = Self(0);
    /// How many roots one spout executor can have out.
    pub(crate) const SLOTS: usize = SLOT as usize;
    pub(crate) const PARTITIONS: u32 = 1 << 22;

    #[inline]
    pub(crate) fn new(spout: usize, partition: u32) -> Self {
        Self((spout as u64 + 1) << 46 | u64::from(partition) << 24)
    }

    #[inline]
    pub(crate) fn with_slot(self, slot: usize) -> Self {
        Self(self.0 & !SLOT | (slot as u64 + 1))
    }

    #[inline]
    pub(crate) fn shared(self, set: usize) -> Self {
        Self(self.with_slot(set).0 | SHARED)
    }

    #[inline]
    pub(crate) fn unanchored(self) -> Self {
        Self(self.0 & !(SLOT | SHARED))
    }

    #[inline]
    pub(crate) fn with_late(self, late: bool) -> Self {
        Self(self.0 & !LATE | if late { LATE } else { 0 })
    }

    /// The spout executor and partition alone.
    #[inline]
    pub(crate) fn origin(self) -> Self {
        Self(self.0 & (SPOUT | PARTITION))
    }

    /// The spout executor and slot alone.
    #[inline]
    pub(crate) fn root(self) -> Self {
        Self(self.0 & (SPOUT | SLOT))
    }

    #[inline]
    pub(crate) fn is_tracked(self) -> bool {
        self.0 & SLOT != 0
    }

    #[inline]
    pub(crate) fn is_shared(self) -> bool {
        self.0 & SHARED != 0
    }

    #[inline]
    pub(crate) fn is_late(self) -> bool {
        self.0 & LATE != 0
    }

    #[inline]
    pub(crate) fn slot(self) -> usize {
        (self.0 & SLOT) as usize - 1
    }

    #[inline]
    pub(crate) fn spout(self) -> usize {
        ((self.0 & SPOUT) >> 46) as usize - 1
    }

    #[inline]
    pub(crate) fn partition(self) -> u32 {
        ((self.0 & PARTITION) >> 24) as u32
    }
}
