//! Word count, with the splitter fused onto the spout.

use compact_str::CompactString;
use jobs::{Map, Tally};
use storm_core::prelude::*;
use storm_core::window::Combine;

use crate::EXECUTORS;
use crate::sources::Lines;

struct Split;

#[bolt(emits(Word { word: &str }))]
impl Split {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) {
        for word in jobs::word_count::words(text) {
            out.emit(Word { word });
        }
    }
}

struct Count(Tally);

#[bolt]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] count: &mut u64) {
        *count += 1;
    }

    fn finish(&mut self, #[key] word: &str, #[state] count: &mut u64) {
        self.0.word(word, *count);
    }
}

#[derive(Default)]
struct CountInMap(Map<CompactString, u64>);

#[bolt]
impl CountInMap {
    fn execute(&mut self, #[key] word: &str) {
        match self.0.get_mut(word) {
            Some(count) => *count += 1,
            None => drop(self.0.insert(word.into(), 1)),
        }
    }

    fn finish(&mut self) {
        let mut tally = Tally::default();
        self.0.iter().for_each(|(word, &count)| tally.word(word, count));
    }
}

topology! {
    pub fn with_state<const ACKED: bool>(input: jobs::Lines) {
        spout source = |task| Lines::<ACKED>::new(input, task), executors = EXECUTORS;
        bolt split = Split;
        bolt count = Count(Tally::default()), executors = EXECUTORS;

        source -> split: none;
        split -> count: fields(word);
    }
}

topology! {
    pub fn with_own_map(input: jobs::Lines) {
        spout source = |task| Lines::<false>::new(input, task), executors = EXECUTORS;
        bolt split = Split;
        bolt count = CountInMap::default(), executors = EXECUTORS;

        source -> split: none;
        split -> count: fields(word);
    }
}

struct AddUp(Tally);

#[bolt]
impl AddUp {
    fn execute(&mut self, #[key] _key: &str, value: u64, #[state] count: &mut u64) {
        *count += value;
    }

    fn finish(&mut self, #[key] key: &str, #[state] count: &mut u64) {
        self.0.word(key, *count);
    }
}

topology! {
    /// Counts before the exchange too.
    pub fn combining(input: jobs::Lines) {
        spout source = |task| Lines::<false>::new(input, task), executors = EXECUTORS;
        bolt split = Split;
        bolt combine = Combine::count();
        bolt count = AddUp(Tally::default()), executors = EXECUTORS;

        source -> split: none;
        split { key: word } -> combine: none;
        combine -> count: fields(key);
    }
}
