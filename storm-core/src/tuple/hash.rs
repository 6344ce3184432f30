//! The routing hash: the same in every build and process, as `docs/architecture.md` specifies.
//!
//! It is public, so it only picks tasks. State tables use a salted hash of their own.

use super::Kind;
use super::row::{Column, bounds};

pub(crate) const SEED: u64 = 0x243f_6a88_85a3_08d3;
const A: u64 = 0x9e37_79b9_7f4a_7c15;
const B: u64 = 0xd6e8_feb8_6659_fd93;

/// The two halves of the 128-bit product, XORed.
#[inline(always)]
pub(crate) fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
pub(crate) fn add_word(hash: u64, word: u64) -> u64 {
    fold(hash ^ word, A)
}

#[inline(always)]
fn add_block(hash: u64, block: u128, len: usize) -> u64 {
    fold(hash ^ block as u64, A ^ (block >> 64) as u64).wrapping_add(len as u64)
}

pub(crate) fn add_bytes(mut hash: u64, bytes: &[u8]) -> u64 {
    let (blocks, rest) = bytes.as_chunks::<16>();
    for block in blocks {
        hash = add_block(hash, u128::from_le_bytes(*block), 16);
    }
    add_block(hash, padded(rest), rest.len())
}

/// Adds the value that `word` spans in `buffer`.
#[inline(always)]
pub(crate) fn add_span(hash: u64, buffer: &[u8], word: u64) -> u64 {
    let (start, end) = bounds(word);
    match short(buffer, start, end - start) {
        Some(block) => add_block(hash, block, end - start),
        None => add_bytes(hash, &buffer[start..end]),
    }
}

/// Fewer than 16 bytes as a little-endian number.
pub(crate) fn padded(bytes: &[u8]) -> u128 {
    let mut block = [0; 16];
    block[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(block)
}

/// [`padded`] in one read, when the value is short and not at the very end of its buffer.
#[inline(always)]
pub(crate) fn short(buffer: &[u8], start: usize, len: usize) -> Option<u128> {
    static MASKS: [u128; 16] = {
        let mut masks = [0; 16];
        let mut len = 0;
        while len < 16 {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };
    Some(u128::from_le_bytes(*buffer.get(start..)?.first_chunk()?) & MASKS.get(len)?)
}

impl<'a> Column<'a> {
    /// The buffer that this column's cells span.
    #[inline(always)]
    pub(crate) fn buffer(self, kind: Kind) -> &'a [u8] {
        if kind == Kind::Text { self.text.as_bytes() } else { self.bytes }
    }
}

/// Which of `count` tasks a key goes to.
#[inline(always)]
pub(crate) fn pick(hash: u64, count: usize) -> usize {
    (((hash.wrapping_mul(B) >> 32) * count as u64) >> 32) as usize
}

/// A key's second candidate under partial key grouping: never its first, given two tasks or more.
#[inline]
pub(crate) fn pick_other(hash: u64, count: usize) -> usize {
    (pick(hash, count) + 1 + pick(add_word(hash, B), count - 1)) % count
}
