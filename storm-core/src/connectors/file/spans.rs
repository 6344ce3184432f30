//! Which bytes of a file have been read, and which are each task's to read.
//!
//! A line belongs to the range that holds its first byte. Tasks take turns at ranges whose bounds do
//! not depend on the file's length, so they agree without talking, even about a file that is growing.

use std::io::{self, Read};
use std::ops::Range;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

use super::text::BLOCK;

/// Bytes whose lines have all been emitted, with their checksum.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) end: u64,
    crc: u32,
}

impl Span {
    pub(super) fn empty(at: u64) -> Self {
        Self { start: at, end: at, crc: 0 }
    }

    pub(super) fn len(self) -> u64 {
        self.end - self.start
    }

    pub(super) fn extend(&mut self, bytes: &[u8]) {
        let mut hasher = Hasher::new_with_initial(self.crc);
        hasher.update(bytes);
        (self.end, self.crc) = (self.end + bytes.len() as u64, hasher.finalize());
    }

    /// Reads as many bytes as it has, and says whether they are the same.
    pub(super) fn is_next_in(self, input: impl Read) -> io::Result<bool> {
        let (mut input, mut seen, mut block) = (input.take(self.len()), Self::empty(self.start), Vec::new());
        while input.by_ref().take(BLOCK as u64).read_to_end(&mut block)? > 0 {
            seen.extend(&block);
            block.clear();
        }
        Ok(seen == self)
    }
}

/// Sorts spans, and joins those that touch.
pub(super) fn join(spans: &mut Vec<Span>) {
    spans.retain(|span| span.len() > 0);
    spans.sort_unstable();
    spans.dedup_by(|next, last| {
        let touches = last.end == next.start;
        if touches {
            let mut hasher = Hasher::new_with_initial(last.crc);
            hasher.combine(&Hasher::new_with_initial_len(next.crc, next.len()));
            (last.end, last.crc) = (next.end, hasher.finalize());
        }
        touches
    });
}

/// One task's unread ranges of one file, in order. Only the end of the file ends them.
pub(super) struct Ranges {
    /// The next that is this task's, with what has been given out cut off.
    range: Range<u64>,
    tasks: u64,
    least: u64,
    /// Sorted, from the last to the first.
    read: Vec<Span>,
}

impl Ranges {
    /// For the task whose turn is `turn` of `tasks`. With `least` at its maximum, the first has it all.
    pub(super) fn new(turn: usize, tasks: usize, least: u64, mut read: Vec<Span>) -> Self {
        read.reverse();
        let least = if tasks == 1 { u64::MAX } else { least };
        let mut ranges = Self { range: 0..0, tasks: tasks as u64, least, read };
        ranges.advance(turn as u64 + 1);
        ranges
    }

    /// Ranges grow with their offset: a large file has few, and no task gets over 1/32 more than its share.
    fn advance(&mut self, turns: u64) {
        for _ in 0..turns {
            let start = self.range.end;
            // Even, for UTF-16.
            self.range = start..start.saturating_add(self.least.max(start / (32 * self.tasks))) & !1;
        }
    }

    /// Where the next range starts.
    pub(super) fn start(&mut self) -> u64 {
        while self.range.start < u64::MAX - 1 {
            if self.range.is_empty() {
                self.advance(self.tasks);
            }
            while self.read.pop_if(|span| span.end <= self.range.start).is_some() {}
            match self.read.last() {
                Some(span) if span.start <= self.range.start => {
                    self.range.start = span.end.min(self.range.end)
                }
                _ => break,
            }
        }
        self.range.start
    }

    pub(super) fn take(&mut self) -> Range<u64> {
        let start = self.start();
        self.range.start = self.read.last().map_or(self.range.end, |span| span.start.min(self.range.end));
        start..self.range.start
    }
}
