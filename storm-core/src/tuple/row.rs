//! Typed access to a batch: what `#[tuple]` and `#[bolt]` generate calls to.

use super::batch::{Batch, MAX_FIELD};
use super::value::{FieldError, Kind, Value, cast, cast_mut, from_word, make_as, to_word};
use super::{Schema, codec, raw};

/// A struct that a stream can carry. `#[tuple]` and `emits(..)` implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple",
    label = "not a tuple",
    note = "declare it with `#[tuple]`, or with its fields inside `emits(..)`"
)]
pub trait Tuple: Sized {
    /// This struct with `'static` for its lifetime: what identifies it.
    type Static: Tuple<Static = Self::Static> + 'static;
    /// This struct, borrowing its text and bytes for `'a`.
    type At<'a>: Tuple<Static = Self::Static>;

    /// The names and types of its fields.
    fn schema() -> Schema;

    #[doc(hidden)]
    fn write(&self, row: &mut RowWriter<'_>);

    #[doc(hidden)]
    fn read(row: RowReader<'_>) -> Result<Self::At<'_>, FieldError>;
}

/// Writes the cells of a new row.
pub struct RowWriter<'a> {
    pub(crate) batch: &'a mut Batch,
    pub(crate) row: usize,
    /// The batch's, where a write to a cell cannot seem to change it.
    pub(crate) stride: usize,
}

#[inline(always)]
fn span(start: usize, len: usize) -> u64 {
    start as u64 | (len as u64) << 32
}

/// The start and end that a cell gives for its text or bytes.
#[inline(always)]
pub(crate) fn bounds(word: u64) -> (usize, usize) {
    let start = word as u32 as usize;
    (start, start + (word >> 32) as usize)
}

impl RowWriter<'_> {
    #[inline(always)]
    pub(crate) fn word(&mut self, column: usize, word: u64) {
        let (words, cell) = (&mut self.batch.words[..], column * self.stride + self.row);
        raw::claim_ahead(words, cell);
        words[cell] = word;
    }

    #[inline(always)]
    fn is_read(&self, column: usize) -> bool {
        self.batch.unread & 1 << (column % 64) == 0
    }

    /// Writes a text field.
    #[inline(always)]
    pub fn text(&mut self, column: usize, text: &str) {
        if self.is_read(column) {
            let start = self.batch.text.len();
            if start + text.len() < self.batch.byte_limit || self.batch.last_row(start, text.len()) {
                raw::claim_ahead(self.batch.text.as_bytes(), start);
                raw::append(&mut self.batch.text, text);
                self.word(column, span(start, text.len()));
            }
        }
    }

    /// Writes a bytes field.
    #[inline]
    pub fn bytes(&mut self, column: usize, bytes: &[u8]) {
        if self.is_read(column) {
            let start = self.batch.bytes.len();
            if start + bytes.len() < self.batch.byte_limit || self.batch.last_row(start, bytes.len()) {
                raw::claim_ahead(&self.batch.bytes, start);
                self.batch.bytes.extend_from_slice(bytes);
                self.word(column, span(start, bytes.len()));
            }
        }
    }

    /// Writes a field of any type.
    #[inline(always)]
    pub fn value<V: Value>(&mut self, column: usize, value: &V) {
        if let Some(word) = to_word(value) {
            self.word(column, word);
        } else if let Some(text) = cast::<String, V>(value) {
            self.text(column, text);
        } else if let Some(bytes) = cast::<Vec<u8>, V>(value) {
            self.bytes(column, bytes);
        } else if self.is_read(column) {
            RowWriter { batch: self.batch, ..*self }.encoded(column, value);
        }
    }

    fn encoded<V: Value>(&mut self, column: usize, value: &V) {
        let start = self.batch.bytes.len();
        if let Err(error) = codec::encode(value, &mut self.batch.bytes) {
            return self.batch.refuse(format!("a `{}` cannot be encoded: {error}", codec::type_name::<V>()));
        }
        let len = self.batch.bytes.len() - start;
        if start + len < self.batch.byte_limit || self.batch.last_row(start, len) {
            self.word(column, span(start, len));
        }
    }

    /// Writes every cell as it stands in a row of another batch of the same schema.
    pub(crate) fn copy(&mut self, from: &Batch, row: usize, kinds: &[Kind]) {
        for (index, &kind) in kinds.iter().enumerate() {
            self.copy_cell(index, from.column(index), row, kind);
        }
    }

    pub(crate) fn copy_cell(&mut self, column: usize, from: Column<'_>, row: usize, kind: Kind) {
        match kind {
            Kind::Text => self.text(column, from.text(row)),
            Kind::Bytes | Kind::Serde => self.bytes(column, from.bytes(row)),
            _ => self.word(column, from.words[row]),
        }
    }
}

impl Batch {
    /// Ends the batch with this row, and says whether a field of `len` bytes is allowed.
    #[cold]
    fn last_row(&mut self, start: usize, len: usize) -> bool {
        self.limit = 0;
        let fits = len <= MAX_FIELD && start <= u32::MAX as usize - MAX_FIELD;
        if !fits {
            self.refuse(format!(
                "a field of {len} bytes is past the limit of 1 GiB a field and 3 GiB a tuple"
            ));
        }
        fits
    }

    #[cold]
    fn refuse(&mut self, error: String) {
        self.limit = 0;
        self.error = Some(error);
    }
}

/// One column of a batch. The caller knows its type.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub(crate) words: &'a [u64],
    pub(crate) text: &'a str,
    pub(crate) bytes: &'a [u8],
}

// No read panics, so that the optimiser can drop those whose result a handler ignores.
impl<'a> Column<'a> {
    #[inline(always)]
    fn word(self, row: usize) -> u64 {
        debug_assert!(row < self.words.len());
        self.words.get(row).copied().unwrap_or_else(|| {
            std::hint::cold_path();
            0
        })
    }

    /// Borrows a text field.
    #[inline(always)]
    pub fn text(self, row: usize) -> &'a str {
        let (start, end) = bounds(self.word(row));
        self.text.get(start..end).unwrap_or_default()
    }

    /// Borrows a bytes field.
    #[inline(always)]
    pub fn bytes(self, row: usize) -> &'a [u8] {
        let (start, end) = bounds(self.word(row));
        self.bytes.get(start..end).unwrap_or_default()
    }

    /// Reads a field of any type.
    #[inline(always)]
    pub fn get<V: Value>(self, row: usize) -> Result<V, FieldError> {
        let plain = from_word(self.word(row))
            .or_else(|| make_as(|| self.text(row).to_owned()))
            .or_else(|| make_as(|| self.bytes(row).to_vec()));
        match plain {
            Some(value) => Ok(value),
            None => self.decode(row),
        }
    }

    fn decode<V: Value>(self, row: usize) -> Result<V, FieldError> {
        codec::decode(self.bytes(row)).map_err(|error| {
            FieldError(format!("a `{}` does not read back: {error}", codec::type_name::<V>()))
        })
    }

    /// Reads a field into `scratch`, reusing the allocation of the text that is there.
    #[inline(always)]
    pub fn lend<V: Value>(self, row: usize, scratch: &mut Option<V>) -> Result<&V, FieldError> {
        if let Some(Some(text)) = cast_mut::<Option<String>, _>(scratch) {
            text.clear();
            raw::append(text, self.text(row));
        } else {
            *scratch = None;
        }
        Ok(match scratch {
            Some(value) => value,
            None => scratch.insert(self.get(row)?),
        })
    }
}

pub(crate) const NEAR: usize = 4;

/// One row of a batch, with its columns in the order that a tuple struct declares its fields.
#[derive(Clone, Copy)]
pub struct RowReader<'a> {
    pub(crate) batch: &'a Batch,
    /// The batch's column for each field, or `None` when they are in the same order.
    pub(crate) columns: Option<&'a [usize]>,
    /// The cells of the first fields, which a loop over rows can then keep in registers.
    pub(crate) near: Option<[&'a [u64]; NEAR]>,
    pub(crate) row: usize,
}

impl<'a> RowReader<'a> {
    #[inline(always)]
    fn column(self, field: usize) -> Column<'a> {
        match self.near {
            Some(near) if field < NEAR => {
                Column { words: near[field], text: &self.batch.text, bytes: &self.batch.bytes }
            }
            _ => self.batch.column(self.columns.map_or(field, |columns| columns[field])),
        }
    }

    /// Borrows a text field.
    #[inline(always)]
    pub fn text(self, field: usize) -> &'a str {
        self.column(field).text(self.row)
    }

    /// Borrows a bytes field.
    #[inline(always)]
    pub fn bytes(self, field: usize) -> &'a [u8] {
        self.column(field).bytes(self.row)
    }

    /// Reads a field of any type.
    #[inline(always)]
    pub fn get<V: Value>(self, field: usize) -> Result<V, FieldError> {
        self.column(field).get(self.row)
    }
}
