//! The Redis sink against `redis-benchmark`: the same commands, one connection, one pipeline depth.
//!
//! `cargo bench -p storm-tests -F redis --bench redis`. It starts a server of its own and turns its
//! persistence off, which would otherwise hide the clients' costs.

#[path = "../tests/servers/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::Instant;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use storm_core::connectors::redis::Redis;
use storm_core::prelude::*;
use support::redis::Database;

const COMMANDS: u64 = 500_000;
const KEYS: usize = 100_000;
const ROUNDS: usize = 7;

struct Pairs {
    keys: Vec<String>,
    rng: Xoshiro256PlusPlus,
    left: u64,
}

#[spout(emits(Pair { key: &str, value: &str }), retries)]
impl Pairs {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit(Pair { key: &self.keys[self.rng.random_range(0..KEYS)], value: "xxx" });
        self.left -= 1;
        if self.left == 0 { Next::Done } else { Next::More }
    }
}

topology! {
    fn store(redis: Redis, keys: Once<Vec<String>>) {
        spout pairs = Pairs { keys: keys.take()?, rng: Xoshiro256PlusPlus::seed_from_u64(1), left: COMMANDS };
        bolt store = redis.store::<Pair>(|pair, writes| writes.set(pair.key, pair.value));

        pairs -> store: shuffle;
    }
}

fn sink(database: &Database, depth: usize) -> f64 {
    let keys = Once::new((0..KEYS).map(|key| format!("key:{key:012}")).collect());
    let started = Instant::now();
    let summary = store(database.redis().pipeline_depth(depth), keys).run().unwrap();
    assert_eq!(summary["pairs"].acked, COMMANDS);
    COMMANDS as f64 / started.elapsed().as_secs_f64() / 1e6
}

fn benchmark(database: &Database, depth: usize) -> f64 {
    let arguments = format!("-u {} -t set -c 1 -P {depth} -n {COMMANDS} -r {KEYS} --csv", database.url());
    let output = Command::new("redis-benchmark").args(arguments.split(' ')).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    table.lines().last().unwrap().split('"').nth(3).unwrap().parse::<f64>().unwrap() / 1e6
}

fn main() {
    let database = Database::start();
    database.ask::<()>("CONFIG", ("SET", "appendonly", "no"));
    for depth in [32, 256] {
        let rounds: Vec<_> =
            (0..ROUNDS).map(|_| [sink(&database, depth), benchmark(&database, depth)]).collect();
        let [ours, theirs] = [(0, "sink"), (1, "redis-benchmark")].map(|(side, name)| {
            let mut rates: Vec<_> = rounds.iter().map(|round| round[side]).collect();
            rates.sort_by(f64::total_cmp);
            println!("depth {depth:3} {name:16} median {:.2} M SETs/s, of {rates:.2?}", rates[ROUNDS / 2]);
            rates[ROUNDS / 2]
        });
        println!("depth {depth:3} sink / redis-benchmark: {:.2}", ours / theirs);
    }
}
