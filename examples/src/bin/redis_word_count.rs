//! Redis to Redis: counts the words of a stream into a sorted set.

use storm_core::cli;
use storm_core::connectors::redis::Redis;
use storm_core::prelude::*;

/// Counts the words in the `value` field of a Redis stream, into a sorted set. Needs --state-dir.
#[derive(clap::Parser)]
struct Args {
    /// The server, as redis://HOST:PORT
    #[arg(long, env = "REDIS_URL", hide_env_values = true)]
    url: String,
    /// The stream of sentences
    #[arg(long, default_value = "sentences")]
    input: String,
    /// The sorted set of counts
    #[arg(long, default_value = "counts")]
    output: String,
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

struct Count;

#[bolt(emits(Total { word: &str, count: u64 }))]
impl Count {
    fn execute(&mut self, #[key] word: &str, #[state] count: &mut u64, out: &mut Out<Self>) {
        *count += 1;
        out.emit(Total { word, count: *count });
    }
}

topology! {
    fn redis_word_count(redis: Redis, input: String, output: String) {
        spout sentences = redis.stream(input.clone(), "word-count").text();
        bolt split = Split, executors = 2;
        bolt count = Count, executors = 2;
        // It stores totals and not increments, so that writing one again does no harm.
        bolt totals = {
            let output = output.clone();
            redis.store::<Total>(move |total, writes| writes.zadd(&output, total.word, total.count))
        };

        sentences -> split: shuffle;
        split -> count: fields(word);
        count -> totals: fields(word);
    }
}

fn main() {
    let (args, cli) = cli::parse::<Args>();
    cli.run(redis_word_count(Redis::new(&args.url), args.input, args.output));
}
