//! The jobs as timely's guide writes them, with a fast hasher and inline strings.

use std::hash::{BuildHasher, Hash};

use compact_str::CompactString;
use foldhash::fast::FixedState;
use jobs::{Lines, Map, Tally, ad_events, keyed_sum, latency, pipeline, word_count};
use timely::ExchangeData;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::Map as _;
use timely::dataflow::operators::{Exchange as _, Input, Operator, Probe};
use timely::dataflow::{ProbeHandle, Stream};
use timely::worker::Worker;

use crate::feed::{feed_lines, feed_pairs};

/// The output of an operator that sends nothing and is only probed.
pub type Nothing = CapacityContainerBuilder<Vec<()>>;

pub fn route(key: impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}

pub fn word_count(worker: &mut Worker, text: Lines) {
    let (input, probe) = worker.dataflow(|scope| {
        let (input, lines) = scope.new_input::<Vec<&str>>();
        let words = lines.flat_map(|line| word_count::words(line).map(CompactString::new));
        let probe = sum_by_key(
            words,
            |word| route(word),
            |word| (word, 1),
            |tally, word, count| tally.word(&word, count),
        );
        (input, probe)
    });
    feed_lines(worker, input, &probe, text);
}

/// Each worker counts its own lines, and sends those counts on once, when the input ends.
pub fn combining_word_count(worker: &mut Worker, text: Lines) {
    type Counts = CapacityContainerBuilder<Vec<(CompactString, u64)>>;
    let (input, read) = worker.dataflow(|scope| {
        let (input, lines) = scope.new_input::<Vec<&str>>();
        let (read, lines) = lines.probe();
        let counts = lines.unary_frontier::<Counts, _, _, _>(Pipeline, "Combine", |capability, _| {
            let (mut counts, mut capability) = (Map::<&str, u64>::default(), Some(capability));
            move |(input, frontier), output| {
                input.for_each(|_, lines| {
                    for word in lines.iter().flat_map(|&line| word_count::words(line)) {
                        *counts.entry(word).or_default() += 1;
                    }
                });
                if let Some(time) = capability.take_if(|_| frontier.is_empty()) {
                    let counts = counts.drain().map(|(word, count)| (word.into(), count));
                    output.session(&time).give_iterator(counts);
                }
            }
        });
        sum_by_key(
            counts,
            |(word, _)| route(word),
            |pair| pair,
            |tally, word, count| tally.word(&word, count),
        );
        (input, read)
    });
    feed_lines(worker, input, &read, text);
}

/// Each exchange looks at another bit of the key, so each moves half of the pairs.
pub fn pipeline(worker: &mut Worker, pairs: pipeline::Input) {
    let step = |(key, value): &mut (u64, u64)| *value = pipeline::step(*key, *value);
    let (input, probe) = worker.dataflow(|scope| {
        let (input, pairs) = scope.new_input::<Vec<(u64, u64)>>();
        let pairs = pairs
            .exchange(|&(key, _)| key)
            .map_in_place(step)
            .exchange(|&(key, _)| key >> 1)
            .map_in_place(step)
            .exchange(|&(key, _)| key >> 2);
        (input, tally_pairs(pairs, Tally::pair))
    });
    let positions = pairs.positions(worker.index(), worker.peers());
    feed_pairs(worker, input, &probe, positions, pipeline::pair);
}

pub fn keyed_sum(worker: &mut Worker, pairs: keyed_sum::Input) {
    let (input, probe) = worker.dataflow(|scope| {
        let (input, pairs) = scope.new_input::<Vec<(u64, u64)>>();
        (input, sum_by_key(pairs, |&(key, _)| key, |pair| pair, Tally::sum))
    });
    let positions = pairs.positions(worker.index(), worker.peers());
    feed_pairs(worker, input, &probe, positions, keyed_sum::pair);
}

pub fn ad_events(worker: &mut Worker, ads: ad_events::Input) {
    let (input, probe) = worker.dataflow(|scope| {
        let (input, lines) = scope.new_input::<Vec<&str>>();
        let views = lines.flat_map(move |line| ads.key(line));
        let probe = sum_by_key(
            views,
            |&(campaign, _)| campaign,
            |key| (key, 1),
            |tally, (campaign, window), count| tally.window(campaign, window, count),
        );
        (input, probe)
    });
    feed_lines(worker, input, &probe, ads.events);
}

/// Worker 0 is the source, every hop changes worker, and an idle worker parks.
pub fn latency(worker: &mut Worker, tuples: latency::Input) {
    let mut input = worker.dataflow(|scope| {
        let (input, tuples) = scope.new_input::<Vec<(u64, u64)>>();
        tally_pairs(tuples.exchange(|_| 1).exchange(|_| 0).exchange(|_| 1), Tally::arrival);
        input
    });
    if worker.index() == 0 {
        let mut pacer = tuples.pacer();
        while let Some(tuple) = pacer.next() {
            input.send(tuple);
            input.advance_to(tuple.0 + 1);
            worker.step();
            while !pacer.wait().is_zero() {
                worker.step_or_park(Some(pacer.wait()));
            }
        }
    }
}

pub fn tally_pairs(
    pairs: Stream<u64, Vec<(u64, u64)>>,
    add: impl Fn(&mut Tally, u64, u64) + 'static,
) -> ProbeHandle<u64> {
    let mut tally = Tally::default();
    let done = pairs.unary::<Nothing, _, _, _>(Pipeline, "Tally", |_, _| {
        move |input, _| {
            input.for_each(|_, batch| batch.iter().for_each(|&(a, b)| add(&mut tally, a, b)));
        }
    });
    done.probe().0
}

/// Routes records, sums them by key as they come, and reports each key when the input ends.
fn sum_by_key<D: ExchangeData + Clone, K: Eq + Hash + 'static>(
    records: Stream<u64, Vec<D>>,
    route: impl Fn(&D) -> u64 + 'static,
    split: impl Fn(D) -> (K, u64) + 'static,
    report: impl Fn(&mut Tally, K, u64) + 'static,
) -> ProbeHandle<u64> {
    let mut sums = Map::<K, u64>::default();
    let done = records.unary_frontier::<Nothing, _, _, _>(Exchange::new(route), "Sum", |_, _| {
        move |(input, frontier), _| {
            input.for_each(|_, batch| {
                for (key, value) in batch.drain(..).map(&split) {
                    *sums.entry(key).or_default() += value;
                }
            });
            if frontier.is_empty() {
                let mut tally = Tally::default();
                sums.drain().for_each(|(key, sum)| report(&mut tally, key, sum));
            }
        }
    });
    done.probe().0
}
