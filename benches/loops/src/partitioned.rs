//! The limit: two threads that exchange no tuple, with the fastest tables here.

use std::hash::Hash;
use std::thread;

use jobs::{Lines, Map, Tally, ad_events, keyed_sum, pipeline, word_count};
use sum_table::SumTable;

use crate::plain;

const BATCH: usize = 1024;

fn on_two_threads<T: Send>(work: impl Fn(usize) -> T + Sync) -> (T, T) {
    thread::scope(|scope| {
        let second = scope.spawn(|| work(1));
        (work(0), second.join().expect("the second thread panicked"))
    })
}

fn merge<K: Eq + Hash>(mut into: Map<K, u64>, from: Map<K, u64>) -> Map<K, u64> {
    for (key, count) in from {
        *into.entry(key).or_default() += count;
    }
    into
}

/// Each thread counts half of the lines. A word of up to 16 bytes is its own key, padded with zeros.
pub fn word_count(input: Lines) {
    let ((mut short, long), (other_short, other_long)) = on_two_threads(|index| {
        let (mut short, mut long) = (SumTable::default(), Map::<&str, u64>::default());
        let mut batch = Vec::new();
        for lines in input.part(index, 2).chunks(BATCH / 16) {
            for word in lines.iter().flat_map(|line| word_count::words(line)) {
                match inline_key(input.text, word) {
                    Some(key) => batch.push((key, 1)),
                    None => *long.entry(word).or_default() += 1,
                }
            }
            short.add_all(&batch);
            batch.clear();
        }
        (short, long)
    });
    short.add_all(&other_short.iter().collect::<Vec<_>>());

    let mut tally = Tally::default();
    for (key, count) in short.iter() {
        let bytes = key.map(u64::to_le_bytes);
        tally.word(String::from_utf8_lossy(bytes.as_flattened()).trim_end_matches('\0'), count);
    }
    for (word, count) in merge(long, other_long) {
        tally.word(word, count);
    }
}

/// Reads 16 bytes of `text` where `word` starts and masks off the excess, to avoid a copy by length.
#[inline]
fn inline_key(text: &str, word: &str) -> Option<[u64; 2]> {
    let excess = 16_usize.checked_sub(word.len())?;
    let rest = &text.as_bytes()[word.as_ptr().addr() - text.as_ptr().addr()..];
    let bytes = rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    let key = u128::from_le_bytes(bytes) & (u128::MAX >> (8 * excess));
    Some([key as u64, (key >> 64) as u64])
}

pub fn pipeline(input: pipeline::Input) {
    on_two_threads(|index| plain::pipeline(input, index, 2));
}

/// Each thread reads every pair and keeps those of its own keys, without a branch.
pub fn keyed_sum(input: keyed_sum::Input) {
    on_two_threads(|index| {
        let mut sums = SumTable::default();
        let mut batch = [([0], 0); BATCH];
        for start in (0..input.len).step_by(BATCH) {
            let mut kept = 0;
            for (key, value) in (start..input.len.min(start + BATCH)).map(keyed_sum::pair) {
                batch[kept] = ([key], value);
                kept += usize::from(key % 2 == index as u64);
            }
            sums.add_all(&batch[..kept]);
        }
        let mut tally = Tally::default();
        sums.iter().for_each(|([key], sum)| tally.sum(key, sum));
    });
}

/// Each thread counts half of the events.
pub fn ad_events(input: ad_events::Input) {
    let (first, second) = on_two_threads(|index| plain::count_views(input, input.events.part(index, 2)));
    plain::tally_views(merge(first, second));
}
