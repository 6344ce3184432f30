//! Times each feature on ten tuples, on a usual number, and on ten times that.
//!
//! `cargo bench -p storm-tests -F tokio --bench features [-- PART_OF_A_NAME]`. Every run must bring
//! all its tuples to the component named `end`.

mod files;
mod flows;
mod kit;

use std::time::{Duration, Instant};

use storm_core::prelude::*;

const ROUNDS: usize = 3;

/// Its name, its usual number of tuples, and a run of so many that times itself.
type Case = (&'static str, u64, fn(u64) -> Duration);

#[tuple]
#[derive(serde::Deserialize)]
struct Event {
    key: u64,
    value: u64,
}

/// Over a tenth as many keys as there are events.
fn events(count: u64) -> impl Iterator<Item = Event> {
    let keys = count.div_ceil(10);
    (0..count)
        .map(move |value| Event { key: (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24) % keys, value })
}

struct End;

#[bolt(stateless)]
impl End {
    fn execute(&mut self, tuple: TupleView<'_>) {
        std::hint::black_box(tuple);
    }
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn run(topology: Topology, expected: u64) -> Duration {
    timed(|| assert_eq!(topology.run().unwrap()["end"].executed, expected))
}

fn main() {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    println!("| Feature | Ten tuples, ms | Usual tuples | ns each | At 10× |\n|---|--:|--:|--:|--:|");
    let cases = [flows::CASES, files::CASES, kit::CASES].concat();
    for (name, usual, case) in cases.into_iter().filter(|(name, ..)| name.contains(&filter)) {
        let nanos = |count: u64| {
            let mut times = [(); ROUNDS].map(|()| case(count));
            times.sort();
            times[ROUNDS / 2].as_nanos() as f64 / count as f64
        };
        let (ten, each, larger) = (nanos(10) * 10.0 / 1e6, nanos(usual), nanos(10 * usual));
        println!("| {name} | {ten:.1} | {usual} | {each:.0} | {larger:.0} |");
    }
}
