//! Kafka ingest on the spout's defaults, against a tuned bare rdkafka consumer with the same decoding.
//!
//! `cargo bench -p storm-tests -F kafka --bench kafka`, with `KAFKA_BROKERS` set. Each side is timed
//! from its first record to its last, and the sides take turns.

#[path = "../tests/servers/support/mod.rs"]
mod support;

use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::{BaseConsumer, Consumer};
use serde::Deserialize;
use storm_core::connectors::kafka::{Kafka, Source};
use storm_core::prelude::*;
use support::kafka::{Topic, block_on, config};
use support::unique;

const RECORDS: u64 = 2_000_000;
const ROUNDS: usize = 15;

#[tuple]
#[derive(Deserialize)]
struct Click {
    id: u64,
    user: &str,
    page: &str,
}

/// What both sides do with a record.
#[derive(Default)]
struct Tally {
    started: Option<Instant>,
    records: u64,
    sum: u64,
}

impl Tally {
    /// After the last record, the rate and the sum.
    #[inline]
    fn add(&mut self, id: u64, user: &str, page: &str) -> Option<(f64, u64)> {
        let started = *self.started.get_or_insert_with(Instant::now);
        self.records += 1;
        self.sum += id + (user.len() + page.len()) as u64;
        (self.records == RECORDS).then(|| (RECORDS as f64 / started.elapsed().as_secs_f64() / 1e6, self.sum))
    }
}

struct Sink(Tally, Sender<(f64, u64)>);

#[bolt]
impl Sink {
    fn execute(&mut self, id: u64, user: &str, page: &str) {
        if let Some(result) = self.0.add(id, user, page) {
            self.1.send(result).unwrap();
        }
    }
}

topology! {
    fn ingest(source: Source, done: Sender<(f64, u64)>) {
        spout clicks = source.clone().json::<Click>();
        bolt sink = Sink(Tally::default(), done.clone());

        clicks -> sink: shuffle;
    }
}

fn spout(topic: &Topic) -> (f64, u64) {
    let (done, result) = channel();
    let run = ingest(Kafka::new(&topic.brokers).source(&topic.name, unique("spout")), done).start().unwrap();
    let result = result.recv().unwrap();
    run.stop().unwrap();
    result
}

fn bare(topic: &Topic, queue: &str) -> (f64, u64) {
    let mut config = config(&topic.brokers);
    config.set("group.id", unique("bare")).set("auto.offset.reset", "earliest");
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config.set("fetch.queue.backoff.ms", "1").set("queued.min.messages", queue);
    let consumer: BaseConsumer = config.create().unwrap();
    consumer.subscribe(&[&topic.name]).unwrap();
    let mut tally = Tally::default();
    loop {
        if let Some(record) = consumer.poll(Duration::from_millis(100)) {
            let record = record.unwrap();
            let click: Click =
                serde_json::from_str(str::from_utf8(record.payload().unwrap()).unwrap()).unwrap();
            if let Some(result) = tally.add(click.id, click.user, click.page) {
                return result;
            }
        }
    }
}

fn main() {
    let topic = Topic::new(4);
    let click = |id| format!(r#"{{"id":{id},"user":"user-{}","page":"/articles/{}"}}"#, id % 9973, id % 101);
    for partition in 0..4 {
        topic.put(partition, (partition as u64..RECORDS).step_by(4).map(click));
    }
    let sides: [(&str, &dyn Fn() -> _); 3] = [
        ("spout and bolt", &|| spout(&topic)),
        ("bare, queue of 10,000", &|| bare(&topic, "10000")),
        ("bare, queue of 100,000", &|| bare(&topic, "100000")),
    ];
    let rounds: Vec<[(f64, u64); 3]> = (0..ROUNDS).map(|_| sides.map(|(_, run)| run())).collect();
    assert!(rounds.as_flattened().iter().all(|&(_, sum)| sum == rounds[0][0].1));
    let medians = [0, 1, 2].map(|side| {
        let mut rates: Vec<_> = rounds.iter().map(|round| round[side].0).collect();
        rates.sort_by(f64::total_cmp);
        println!("{:24} median {:.2} M records/s, of {rates:.2?}", sides[side].0, rates[ROUNDS / 2]);
        rates[ROUNDS / 2]
    });
    let best = if medians[1] > medians[2] { 1 } else { 2 };
    let mut ratios: Vec<_> = rounds.iter().map(|round| round[0].0 / round[best].0).collect();
    ratios.sort_by(f64::total_cmp);
    println!("spout / best bare, within each round: median {:.2}, of {ratios:.2?}", ratios[ROUNDS / 2]);
    block_on(topic.admin.delete_topics(&[&topic.name], &AdminOptions::new())).unwrap();
}
