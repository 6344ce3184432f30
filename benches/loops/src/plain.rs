//! What one would write first: one thread, one loop and one hash map.

use jobs::{Lines, Map, Tally, ad_events, keyed_sum, pipeline, word_count};

pub fn word_count(input: Lines) {
    let mut counts = Map::<&str, u64>::default();
    for line in input.lines {
        for word in word_count::words(line) {
            *counts.entry(word).or_default() += 1;
        }
    }
    let mut tally = Tally::default();
    counts.into_iter().for_each(|(word, n)| tally.word(word, n));
}

pub fn pipeline(input: pipeline::Input, index: usize, count: usize) {
    let mut tally = Tally::default();
    for (key, value) in input.part(index, count) {
        tally.pair(key, pipeline::step(key, pipeline::step(key, value)));
    }
}

pub fn keyed_sum(input: keyed_sum::Input) {
    let mut sums = Map::<u64, u64>::default();
    for (key, value) in input.part(0, 1) {
        *sums.entry(key).or_default() += value;
    }
    let mut tally = Tally::default();
    sums.into_iter().for_each(|(key, sum)| tally.sum(key, sum));
}

pub fn ad_events(input: ad_events::Input) {
    tally_views(count_views(input, input.events.lines));
}

pub fn count_views(input: ad_events::Input, lines: &[&str]) -> Map<(u64, u64), u64> {
    let mut counts = Map::default();
    for key in lines.iter().filter_map(|line| input.key(line)) {
        *counts.entry(key).or_default() += 1;
    }
    counts
}

pub fn tally_views(counts: Map<(u64, u64), u64>) {
    let mut tally = Tally::default();
    for ((campaign, window), count) in counts {
        tally.window(campaign, window, count);
    }
}
