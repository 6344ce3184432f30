//! A key's fields as one string of bytes: how state tables and snapshots hold them.
//!
//! A number is its eight little-endian bytes. Any other field is its bytes, after a four-byte
//! little-endian length unless it is the last field.

use serde::de::DeserializeOwned;

use super::batch::Batch;
use super::row::{Column, RowWriter, bounds};
use super::{Kind, codec, hash};

/// Appends the key that `columns` of `row` make.
pub(crate) fn encode(batch: &Batch, columns: &[usize], kinds: &[Kind], row: usize, key: &mut Vec<u8>) {
    for (index, (&column, &kind)) in columns.iter().zip(kinds).enumerate() {
        Part::of(batch.column(column), kind, row).append(index + 1 == kinds.len(), key);
    }
}

/// One field of a key.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Word(u64),
    Span(&'a [u8]),
}

/// The fields of `key`. It ends early if the key is cut short.
pub(crate) fn parts<'a>(mut key: &'a [u8], kinds: &'a [Kind]) -> impl Iterator<Item = (Kind, Part<'a>)> {
    kinds.iter().enumerate().map_while(move |(index, &kind)| {
        let part = if kind.is_word() {
            Part::Word(u64::from_le_bytes(key.split_off(..8)?.try_into().ok()?))
        } else if index + 1 < kinds.len() {
            let len = u32::from_le_bytes(key.split_off(..4)?.try_into().ok()?);
            Part::Span(key.split_off(..len as usize)?)
        } else {
            Part::Span(key)
        };
        Some((kind, part))
    })
}

/// The routing hash of the fields of `key` at `positions`, which ascend.
pub(crate) fn route(key: &[u8], kinds: &[Kind], positions: &[usize]) -> u64 {
    let routed = parts(key, kinds).enumerate().filter(|(index, _)| positions.contains(index));
    routed.fold(hash::SEED, |hash, (_, (_, part))| match part {
        Part::Word(word) => hash::add_word(hash, word),
        Part::Span(bytes) => hash::add_bytes(hash, bytes),
    })
}

/// Writes the fields of `key` as a row.
pub(crate) fn write(key: &[u8], kinds: &[Kind], row: &mut RowWriter<'_>) {
    for (column, (kind, part)) in parts(key, kinds).enumerate() {
        match part {
            Part::Word(word) => row.word(column, word),
            Part::Span(text) if kind == Kind::Text => row.text(column, &String::from_utf8_lossy(text)),
            Part::Span(bytes) => row.bytes(column, bytes),
        }
    }
}

/// Reads `key` as its one field's type, or as a tuple of its fields' types.
pub(crate) fn decode<K: DeserializeOwned>(
    key: &[u8],
    kinds: &[Kind],
    scratch: &mut Vec<u8>,
) -> Result<K, String> {
    scratch.clear();
    to_value(key, kinds, scratch)?;
    codec::decode(scratch)
}

/// Appends `key` as [`codec::encode`] would its one field, or a tuple of its fields.
pub(crate) fn to_value(key: &[u8], kinds: &[Kind], bytes: &mut Vec<u8>) -> Result<(), String> {
    if kinds.len() > 1 {
        codec::begin_array(kinds.len(), bytes);
    }
    parts(key, kinds).try_for_each(|(kind, part)| part.encode(kind, bytes))
}

impl<'a> Part<'a> {
    pub(crate) fn of(column: Column<'a>, kind: Kind, row: usize) -> Self {
        let word = column.words[row];
        if kind.is_word() {
            return Self::Word(word);
        }
        let (start, end) = bounds(word);
        Self::Span(&column.buffer(kind)[start..end])
    }

    /// Appends it to a key.
    #[inline(always)]
    pub(crate) fn append(self, last: bool, key: &mut Vec<u8>) {
        match self {
            Self::Word(word) => key.extend_from_slice(&word.to_le_bytes()),
            Self::Span(span) => {
                if !last {
                    key.extend_from_slice(&(span.len() as u32).to_le_bytes());
                }
                key.extend_from_slice(span);
            }
        }
    }

    /// Appends the value as [`codec::encode`] would from its own type.
    pub(crate) fn encode(self, kind: Kind, bytes: &mut Vec<u8>) -> Result<(), String> {
        match (kind, self) {
            (Kind::Bool, Self::Word(word)) => codec::encode(&(word != 0), bytes),
            (Kind::Signed, Self::Word(word)) => codec::encode(&(word as i64), bytes),
            (Kind::F32, Self::Word(word)) => codec::encode(&f32::from_bits(word as u32), bytes),
            (Kind::F64, Self::Word(word)) => codec::encode(&f64::from_bits(word), bytes),
            (_, Self::Word(word)) => codec::encode(&word, bytes),
            (Kind::Text, Self::Span(text)) => codec::encode(&String::from_utf8_lossy(text), bytes),
            (Kind::Bytes, Self::Span(span)) => codec::encode(span, bytes),
            (_, Self::Span(encoded)) => {
                bytes.extend_from_slice(encoded);
                Ok(())
            }
        }
    }
}
