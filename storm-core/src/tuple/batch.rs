//! Rows of one stream, stored by column.
//!
//! Every cell is one word: a number itself, or the span of a value in the batch's text or byte
//! buffer. A batch is filled by one executor, then only read, by all of its receivers at once.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::row::{Column, RowWriter};
use super::tag::Tag;
use super::{TaskId, raw};

/// The most rows in a batch, so that a row's index fits a `u16`.
pub(crate) const MAX_ROWS: usize = 1 << 15;

/// The largest text, bytes or encoded serde value in one field.
pub(crate) const MAX_FIELD: usize = 1 << 30;

/// `0, 1, 2, ..`: a slice of it selects a run of rows.
pub(crate) static ALL_ROWS: [u16; MAX_ROWS] = {
    let mut rows = [0; MAX_ROWS];
    let mut row = 0;
    while row < MAX_ROWS {
        rows[row] = row as u16;
        row += 1;
    }
    rows
};

/// Columns start this many words apart beyond their capacity, so that they share no cache set.
const SKEW: usize = 8;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(crate) len: usize,
    /// The writer must call for room once `len` reaches this. Zero forces that call.
    pub(crate) limit: usize,
    pub(crate) width: usize,
    /// Column `c` is `words[c * stride..]`.
    pub(crate) stride: usize,
    pub(crate) words: Vec<u64>,
    pub(crate) text: String,
    pub(crate) bytes: Vec<u8>,
    /// The size of either buffer at which the batch is full.
    pub(crate) byte_limit: usize,
    /// Bit `c % 64` is set when nobody reads column `c`, which then need not be written.
    pub(crate) unread: u64,
    /// By row. Rows past its end have no tag.
    pub(crate) tags: Vec<Tag>,
    /// The roots of rows that are anchored to several.
    pub(crate) anchor_sets: Vec<Arc<[Tag]>>,
    /// Which task emitted the rows from each index on.
    pub(crate) sources: Vec<(usize, TaskId)>,
    /// By row, on a direct stream.
    pub(crate) targets: Vec<TaskId>,
    /// Random and odd: what each copy of each row adds to its roots until it is executed.
    pub(crate) weight: u64,
    /// A field of the last row could not be written.
    pub(crate) error: Option<String>,
}

impl Batch {
    pub(crate) fn new(width: usize, rows: usize) -> Self {
        let mut batch = Self { width, byte_limit: MAX_FIELD, ..Self::default() };
        batch.reserve(rows);
        batch
    }

    pub(crate) fn capacity(&self) -> usize {
        self.stride.saturating_sub(SKEW)
    }

    /// Makes room for `rows` in all, and lets the writer use it.
    pub(crate) fn reserve(&mut self, rows: usize) {
        if rows > self.capacity() {
            let stride = rows + SKEW;
            let mut words = vec![0; self.width * stride];
            for column in 0..self.width {
                let filled = self.words.get(column * self.stride..).unwrap_or_default();
                words[column * stride..][..self.len].copy_from_slice(&filled[..self.len]);
            }
            (self.words, self.stride) = (words, stride);
        }
        self.limit = rows;
    }

    pub(crate) fn clear(&mut self) {
        self.len = 0;
        self.text.clear();
        self.bytes.clear();
        // One huge field must not pin its memory for the rest of the run.
        self.text.shrink_to(self.byte_limit.saturating_mul(4));
        self.bytes.shrink_to(self.byte_limit.saturating_mul(4));
        self.tags.clear();
        self.anchor_sets.clear();
        self.sources.clear();
        self.targets.clear();
    }

    /// Writes one row. There must be room for it.
    #[inline(always)]
    pub(crate) fn push(&mut self, write: impl FnOnce(&mut RowWriter<'_>)) {
        let row = self.len;
        write(&mut RowWriter { stride: self.stride, batch: self, row });
        self.len = row + 1;
    }

    /// Tags the last row.
    #[inline(always)]
    pub(crate) fn stamp(&mut self, tag: Tag) {
        if self.tags.len() + 1 != self.len {
            std::hint::cold_path();
            self.tags.resize(self.len - 1, Tag::NONE);
        }
        raw::claim_ahead(&self.tags, self.tags.len());
        self.tags.push(tag);
    }

    #[inline]
    pub(crate) fn column(&self, column: usize) -> Column<'_> {
        Column {
            words: &self.words[column * self.stride..][..self.len],
            text: &self.text,
            bytes: &self.bytes,
        }
    }

    #[inline]
    pub(crate) fn tag(&self, row: usize) -> Tag {
        self.tags.get(row).copied().unwrap_or_default()
    }

    /// The roots that `row` belongs to.
    pub(crate) fn roots(&self, row: usize) -> &[Tag] {
        match self.tags.get(row) {
            Some(tag) if tag.is_shared() => &self.anchor_sets[tag.slot()],
            Some(tag) if tag.is_tracked() => std::slice::from_ref(tag),
            _ => &[],
        }
    }

    pub(crate) fn source(&self, row: usize) -> TaskId {
        let runs = self.sources.partition_point(|&(first, _)| first <= row);
        self.sources[..runs].last().map_or(0, |&(_, task)| task)
    }

    /// Splits `rows` by the task that emitted them.
    pub(crate) fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = (TaskId, Range<usize>)> {
        let first = self.sources.partition_point(|&(first, _)| first <= rows.start).saturating_sub(1);
        let sources = &self.sources[first..];
        let ends = sources.iter().skip(1).map(|&(first, _)| first).chain([self.len]);
        let runs = sources
            .iter()
            .zip(ends)
            .map(move |(&(first, task), end)| (task, first.max(rows.start)..end.min(rows.end)));
        runs.filter(|(_, rows)| !rows.is_empty())
    }
}
