//! Sorts and prints the totals, with no allocation per word.

use std::io::{self, BufWriter, Write};
use std::ops::Range;

struct Entry {
    /// The count, inverted, then the word's first eight bytes: most comparisons need no more.
    order: u128,
    word: Range<usize>,
}

/// Words with their counts.
#[derive(Default)]
pub struct Ranking {
    words: Vec<u8>,
    entries: Vec<Entry>,
}

impl Ranking {
    pub fn add(&mut self, word: &str, count: u64) {
        let head = std::array::from_fn(|at| word.as_bytes().get(at).copied().unwrap_or(0));
        let order = u128::from(!count) << 64 | u128::from(u64::from_be_bytes(head));
        self.entries.push(Entry { order, word: self.words.len()..self.words.len() + word.len() });
        self.words.extend_from_slice(word.as_bytes());
    }

    /// Writes the first `top`, by count from the highest and then in byte order.
    pub fn print(&mut self, top: usize, out: impl Write) -> io::Result<()> {
        let word = |entry: &Entry| &self.words[entry.word.clone()];
        let compare = |a: &Entry, b: &Entry| a.order.cmp(&b.order).then_with(|| word(a).cmp(word(b)));
        if top < self.entries.len() {
            self.entries.select_nth_unstable_by(top, compare);
            self.entries.truncate(top);
        }
        self.entries.sort_unstable_by(compare);

        let mut out = BufWriter::with_capacity(64 << 10, out);
        for equals in self.entries.chunk_by(|a, b| a.order >> 64 == b.order >> 64) {
            let count = format!("{}\t", !(equals[0].order >> 64) as u64);
            for entry in equals {
                [count.as_bytes(), word(entry), b"\n"].iter().try_for_each(|part| out.write_all(part))?;
            }
        }
        out.flush()
    }
}
