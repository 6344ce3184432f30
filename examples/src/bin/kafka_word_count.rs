//! Kafka to Kafka: counts the words of one topic, and writes each new count to another exactly once.

use serde::Serialize;
use storm_core::cli;
use storm_core::connectors::kafka::Kafka;
use storm_core::prelude::*;

/// Counts the words in a Kafka topic, and writes {"word": .., "count": ..} for each. Needs --state-dir.
#[derive(clap::Parser)]
struct Args {
    /// The cluster, as HOST:PORT
    #[arg(long, env = "KAFKA_BROKERS")]
    brokers: String,
    /// The topic of sentences
    #[arg(long)]
    input: String,
    /// The topic for counts
    #[arg(long)]
    output: String,
    /// The consumer group
    #[arg(long, default_value = "word-count")]
    group: String,
}

struct Split;

#[bolt(emits(Word { word: &str }))]
impl Split {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) {
        for word in text.split_whitespace() {
            out.emit(Word { word });
        }
    }
}

#[tuple]
#[derive(Serialize)]
struct Total {
    word: &str,
    count: u64,
}

struct Count;

#[bolt(emits(Total))]
impl Count {
    fn execute(&mut self, #[key] word: &str, #[state] count: &mut u64, out: &mut Out<Self>) {
        *count += 1;
        out.emit(Total { word, count: *count });
    }
}

topology! {
    fn kafka_word_count(kafka: Kafka, args: Args) {
        spout sentences = kafka.source(&args.input, &args.group).text();
        bolt split = Split, executors = 2;
        bolt count = Count, executors = 2;
        bolt totals = kafka.target(&args.output).json::<Total>().with(|total, record| record.key(total.word));

        sentences -> split: shuffle;
        split -> count: fields(word);
        count -> totals: fields(word);
    }
}

fn main() {
    let (args, cli) = cli::parse::<Args>();
    cli.run(kafka_word_count(Kafka::new(&args.brokers), args));
}
