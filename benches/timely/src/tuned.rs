//! The jobs on timely, tuned by hand: the source fills whole batches, and an exchange only moves them.

use std::io::Write;

use compact_str::CompactString;
use jobs::{Lines, Map, Tally, keyed_sum, pipeline, word_count};
use sum_table::SumTable;
use timely::Accountable;
use timely::bytes::arc::Bytes;
use timely::communication::Push;
use timely::container::{CapacityContainerBuilder, NoopBuilder};
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::DistributorPact;
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::channels::{ContainerBytes, Message};
use timely::dataflow::operators::{Input, Operator, Probe};
use timely::progress::Stamp;
use timely::worker::Worker;

use crate::WORKERS;
use crate::feed::{EPOCH_LINES, EPOCH_PAIRS, feed, feed_pairs, runs};
use crate::ordinary::{Nothing, route, tally_pairs};

/// Sends each batch, untouched, to the worker that a function picks.
struct WholeBatches<F>(F);

impl<C: Default, F: FnMut(&C) -> usize> Distributor<C> for WholeBatches<F> {
    fn partition<T: Clone, P: Push<Message<T, C>>>(
        &mut self,
        batch: &mut C,
        stamp: &Stamp<T>,
        pushers: &mut [P],
    ) {
        let worker = (self.0)(batch);
        Message::push_at(batch, stamp.clone(), &mut pushers[worker]);
    }

    fn flush<T: Clone, P: Push<Message<T, C>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}

fn whole_batches<C, F: FnMut(&C) -> usize>(
    pick: F,
) -> DistributorPact<impl FnOnce(usize) -> WholeBatches<F>> {
    DistributorPact(move |_| WholeBatches(pick))
}

/// Words packed into one buffer, all bound for one worker.
#[derive(Clone, Default)]
struct Words {
    text: String,
    ends: Vec<u32>,
}

impl Words {
    #[inline]
    fn push(&mut self, word: &str) {
        self.text.push_str(word);
        self.ends.push(self.text.len() as u32);
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        self.ends
            .iter()
            .scan(0, |start, &end| Some(&self.text[std::mem::replace(start, end as usize)..end as usize]))
    }
}

impl Accountable for Words {
    fn record_count(&self) -> i64 {
        self.ends.len() as i64
    }
}

/// Timely asks this of every exchanged container, but calls it only between processes.
impl ContainerBytes for Words {
    fn from_bytes(bytes: Bytes) -> Self {
        let mut words = Self::default();
        String::from_utf8_lossy(&bytes).split_ascii_whitespace().for_each(|word| words.push(word));
        words
    }

    fn length_in_bytes(&self) -> usize {
        (self.text.len() + self.ends.len()).next_multiple_of(8)
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        let text = self.iter().collect::<Vec<_>>().join(" ");
        write!(writer, "{text:0$}", self.length_in_bytes()).expect("timely reserved the room");
    }
}

pub fn word_count(worker: &mut Worker, text: Lines) {
    let owner = |word: &str| route(word) as usize % WORKERS;
    let (input, probe) = worker.dataflow(|scope| {
        let (input, words) = scope.new_input_with_builder::<NoopBuilder<Words>>();
        let pact = whole_batches(move |words: &Words| words.iter().next().map_or(0, owner));
        let mut counts = Map::<CompactString, u64>::default();
        let done = words.unary_frontier::<Nothing, _, _, _>(pact, "Count", |_, _| {
            move |(input, frontier), _| {
                input.for_each(|_, words| {
                    for word in words.iter() {
                        match counts.get_mut(word) {
                            Some(count) => *count += 1,
                            None => _ = counts.insert(word.into(), 1),
                        }
                    }
                });
                if frontier.is_empty() {
                    let mut tally = Tally::default();
                    counts.drain().for_each(|(word, count)| tally.word(&word, count));
                }
            }
        });
        (input, done.probe().0)
    });
    let chunks = text.part(worker.index(), worker.peers()).chunks(EPOCH_LINES);
    feed(worker, input, &probe, chunks, |input, lines| {
        let mut batches = [(); WORKERS].map(|()| Words {
            text: String::with_capacity(lines.len() * 64),
            ends: Vec::with_capacity(lines.len() * 8),
        });
        for line in lines {
            word_count::words(line).for_each(|word| batches[owner(word)].push(word));
        }
        batches.iter_mut().for_each(|batch| input.send_batch(batch));
    });
}

type Pairs<'scope> = Stream<'scope, u64, Vec<(u64, u64)>>;

/// Deals whole batches to the workers in turn, and applies `logic` to each pair in place.
fn deal(pairs: Pairs, logic: impl Fn(u64, u64) -> u64 + 'static) -> Pairs {
    let mut turn = 0;
    let pact = whole_batches(move |_| {
        turn = (turn + 1) % WORKERS;
        turn
    });
    pairs.unary::<CapacityContainerBuilder<_>, _, _, _>(pact, "Deal", |_, _| {
        move |input, output| {
            input.for_each(|time, batch| {
                batch.iter_mut().for_each(|(key, value)| *value = logic(*key, *value));
                output.session(&time).give_container(batch);
            });
        }
    })
}

pub fn pipeline(worker: &mut Worker, pairs: pipeline::Input) {
    let (input, probe) = worker.dataflow(|scope| {
        let (input, pairs) = scope.new_input::<Vec<(u64, u64)>>();
        let pairs = deal(deal(pairs, pipeline::step), pipeline::step);
        (input, tally_pairs(deal(pairs, |_, value| value), Tally::pair))
    });
    let positions = pairs.positions(worker.index(), worker.peers());
    feed_pairs(worker, input, &probe, positions, pipeline::pair);
}

pub fn keyed_sum(worker: &mut Worker, pairs: keyed_sum::Input) {
    type Batch = Vec<([u64; 1], u64)>;
    let owner = |key: u64| key as usize % WORKERS;
    let (input, probe) = worker.dataflow(|scope| {
        let (input, pairs) = scope.new_input::<Batch>();
        let pact = whole_batches(move |batch: &Batch| owner(batch[0].0[0]));
        let mut sums = Some(SumTable::default());
        let done = pairs.unary_frontier::<Nothing, _, _, _>(pact, "Sum", |_, _| {
            move |(input, frontier), _| {
                if let Some(sums) = &mut sums {
                    input.for_each(|_, batch| sums.add_all(batch));
                }
                if let Some(sums) = sums.take_if(|_| frontier.is_empty()) {
                    let mut tally = Tally::default();
                    sums.iter().for_each(|([key], sum)| tally.sum(key, sum));
                }
            }
        });
        (input, done.probe().0)
    });
    let chunks = runs(pairs.positions(worker.index(), worker.peers()), EPOCH_PAIRS);
    feed(worker, input, &probe, chunks, |input, run| {
        let mut batches = [(); WORKERS].map(|()| Batch::with_capacity(run.len()));
        for (key, value) in run.map(keyed_sum::pair) {
            batches[owner(key)].push(([key], value));
        }
        batches.iter_mut().for_each(|batch| input.send_batch(batch));
    });
}
