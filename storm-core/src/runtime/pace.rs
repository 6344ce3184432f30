//! How large a stream's batches are.
//!
//! Credits count batches, so their size decides how much work waits at a receiver. It starts tiny
//! and doubles while receivers are quick: a fast edge gets large batches within a millisecond,
//! and a slow bolt never has minutes of input between it and a stop request or a barrier.

use std::time::Duration;

use crate::tuple::batch::MAX_ROWS;

/// The time that a receiver should need for one batch, at most.
const TARGET: Duration = Duration::from_millis(40);
const FIRST_ROWS: usize = 4;
/// The bytes of cells in a full batch, and as many again of text.
const BYTES: usize = 256 << 10;

/// The most that a full batch grows by, for a handler that goes on emitting while receivers are full.
pub(crate) const SPARE_ROWS: usize = 4096;

pub(crate) struct Pace {
    pub(crate) rows: usize,
    most_rows: usize,
    pub(crate) bytes: usize,
}

impl Pace {
    /// A batch that is shared among many executors is larger, to be worth a message to each.
    pub(crate) fn new(width: usize, executors: usize) -> Self {
        let bytes = BYTES * executors.div_ceil(4).clamp(1, 4);
        // The cap leaves room for the spare rows.
        let most_rows = (bytes / 8 / width.max(2)).clamp(64, MAX_ROWS / 2);
        Self { rows: FIRST_ROWS, most_rows, bytes }
    }

    /// Learns from a batch of `rows` that took its slowest receiver `time`.
    pub(crate) fn observe(&mut self, rows: usize, time: Duration) {
        if time > TARGET {
            self.rows = self.rows.min(rows.div_ceil(2));
        } else if time < TARGET / 2 {
            self.rows = self.rows.max(rows * 2).min(self.most_rows);
        }
    }
}
