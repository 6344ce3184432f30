//! The Kafka and Redis examples, killed while their servers restart. Each test starts its own server.
//!
//! ```sh
//! cargo test -p storm-examples -F kafka,redis --test servers -- --ignored
//! ```
//!
//! `LONG_FAULT_RUNS=1` kills them more often.

#![cfg(any(feature = "kafka", feature = "redis"))]

#[path = "../../tests/tests/servers/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use support::{Process, rounds};
use tempfile::TempDir;

/// Random sentences, and how often each word has been in them.
struct Author {
    rng: Xoshiro256PlusPlus,
    counts: BTreeMap<String, u64>,
    sentences: i64,
}

impl Author {
    fn new() -> Self {
        Self { rng: Xoshiro256PlusPlus::seed_from_u64(8), counts: BTreeMap::new(), sentences: 0 }
    }

    fn write(&mut self, sentences: i64) -> Vec<String> {
        self.sentences += sentences;
        let mut word = || {
            let word = format!("w{}", self.rng.random_range(0..50));
            *self.counts.entry(word.clone()).or_default() += 1;
            word
        };
        (0..sentences).map(|_| [word(), word(), word()].join(" ")).collect()
    }

    /// Goes on writing for a random time, so that a kill afterwards comes at any step of a checkpoint.
    fn write_a_while(&mut self, program: &mut Process, mut send: impl FnMut(Vec<String>)) {
        let end = Instant::now() + Duration::from_millis(self.rng.random_range(0..600));
        program.until(|| {
            send(self.write(50));
            Instant::now() >= end
        });
    }
}

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs Java, to start Kafka"]
fn kafka_word_count_writes_each_count_once_over_kills_and_a_broker_restart() {
    use support::kafka::Topic;

    let (server, state, mut author) =
        (support::Server::start("kafka"), TempDir::new().unwrap(), Author::new());
    let [input, output] = [(); 2].map(|()| Topic::on(&server.address(), 3, &[]));
    let start = |tasks: usize| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kafka_word_count"));
        command.args(["--brokers", &input.brokers, "--input", &input.name, "--group", &input.name]);
        command.args(["--output", &output.name, "--checkpoint-interval", "50ms", "--log", "error"]);
        command.args(["--executors", &format!("sentences={tasks},count={tasks},totals={tasks}")]);
        Process::start(command.arg("--state-dir").arg(state.path()))
    };
    let kills = rounds(5, 20);
    for kill in 0..kills {
        let mut program = start(1 + kill % 3);
        // Some kills come while it is still starting, or recovering.
        if kill % 4 != 0 {
            input.deal(author.write(50));
            program.until(|| input.progress() == author.sentences);
        }
        if kill == kills / 2 {
            input.deal(author.write(5000));
            server.run("restart");
            input.deal(author.write(50));
            program.until(|| input.progress() == author.sentences);
        }
        author.write_a_while(&mut program, |sentences| input.deal(sentences));
    }
    let mut program = start(2);
    input.deal(author.write(50));
    program.until(|| input.progress() == author.sentences);
    assert!(program.terminate().success());

    let counts = author.counts.iter().flat_map(|(word, &total)| (1..=total).map(move |count| (word, count)));
    let mut expected: Vec<_> =
        counts.map(|(word, count)| format!(r#"{{"word":"{word}","count":{count}}}"#)).collect();
    let mut found = Vec::new();
    support::until(|| {
        found = output.texts();
        found.len() >= expected.len()
    });
    found.sort();
    expected.sort();
    assert!(found == expected, "{} results, for {} words", found.len(), expected.len());
    println!("{kills} kills, {} results", found.len());
}

#[cfg(feature = "redis")]
#[test]
#[ignore = "needs redis-server"]
fn redis_word_count_is_exact_over_kills_and_a_server_restart() {
    let (database, state, mut author) =
        (support::redis::Database::start(), TempDir::new().unwrap(), Author::new());
    let start = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_redis_word_count"));
        command.args(["--url", &database.url(), "--checkpoint-interval", "50ms", "--log", "error"]);
        Process::start(command.args(["--executors", "sentences=2", "--state-dir"]).arg(state.path()))
    };
    let catch_up = |program: &mut Process, author: &mut Author| {
        database.add("sentences", author.write(50));
        program.until(|| {
            let counts: Vec<(String, u64)> = database.ask("ZRANGE", ("counts", 0, -1, "WITHSCORES"));
            BTreeMap::from_iter(counts) == author.counts && database.pending("sentences", "word-count") == 0
        });
    };
    for kill in 0..rounds(4, 20) {
        let mut program = start();
        if kill == 2 {
            catch_up(&mut program, &mut author);
            database.add("sentences", author.write(5000));
            database.server.run("restart");
            catch_up(&mut program, &mut author);
        }
        author.write_a_while(&mut program, |sentences| database.add("sentences", sentences));
    }
    let mut program = start();
    catch_up(&mut program, &mut author);
    assert!(program.terminate().success());
}

#[cfg(feature = "redis")]
#[test]
#[ignore = "needs redis-server"]
fn redis_enrich_loses_nothing_over_kills_and_a_server_restart() {
    let database = support::redis::Database::start();
    let start = || {
        Process::start(Command::new(env!("CARGO_BIN_EXE_redis_enrich")).args([
            "--url",
            &database.url(),
            "--log",
            "error",
        ]))
    };
    let filed = || ["orders:fr", "orders:unknown"].map(|set| database.ask::<usize>("SCARD", set));
    database.ask::<()>("HSET", ("countries", "c0", "fr"));
    database.ask::<()>("RPUSH", ("orders", "not an order"));
    let kills = rounds(3, 20);
    for kill in 0..kills {
        let orders = (kill * 10_000..(kill + 1) * 10_000)
            .map(|id| format!(r#"{{"id":{id},"customer":"c{}"}}"#, id % 2));
        database.each(&["RPUSH", "orders"], orders);
        let mut program = start();
        program.until(|| filed()[0] > kill * 5000 + 500);
        if kill == 1 {
            database.server.run("restart");
            program.until(|| filed()[0] > kill * 5000 + 3000);
        }
    }
    database.ask::<()>("RPUSH", ("orders", "nor this"));
    let mut program = start();
    program.until(|| {
        database.ask::<usize>("LLEN", "orders") + database.ask::<usize>("XLEN", "orders:taken") == 0
    });
    assert!(program.terminate().success());
    assert_eq!(filed(), [kills * 5000; 2]);
    let mut rejected: Vec<String> = database.ask("LRANGE", ("rejected", 0, -1));
    rejected.dedup();
    assert_eq!(rejected, ["not an order", "nor this"]);
}
