//! What checkpoints every second cost a keyed sum: `cargo bench --bench checkpoints -- KEYS PAIRS SECONDS`.
//!
//! Each pair runs with and without a state directory, in alternating order, and is timed once every
//! key has state. The sum does next to nothing per tuple, and every checkpoint holds every key.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use storm_core::Running;
use storm_core::prelude::*;

/// Visits every key once per `keys` tuples, in a scattered order.
struct Keys {
    next: u64,
    keys: u64,
}

#[spout(emits(Item { key: u64, value: u64 }))]
impl Keys {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        // Another prime stride in each round, so that keys do not come in the order that they were added.
        let (round, index) = (self.next / self.keys, self.next % self.keys);
        let stride = [2_654_435_761, 2_246_822_519, 3_266_489_917][(round % 3) as usize];
        out.emit(Item { key: index * stride % self.keys, value: index });
        self.next += 1;
        Next::More
    }

    fn save(&mut self) -> u64 {
        self.next
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.next = saved.mine().sum();
    }
}

type Pauses = Arc<Mutex<Vec<f64>>>;

struct Sum {
    saving: Instant,
    pauses: Pauses,
}

#[bolt]
impl Sum {
    fn execute(&mut self, #[key] _key: u64, value: u64, #[state] sum: &mut u64) {
        *sum += value;
    }

    // `save` runs just before the keys are encoded, and `wake` just after.
    fn save(&mut self, out: &mut Out<Self>) -> u8 {
        self.saving = Instant::now();
        out.wake_after(Duration::ZERO);
        0
    }

    fn restore(&mut self, _saved: Saved<u8>) {}

    fn wake(&mut self) {
        self.pauses.lock().unwrap().push(self.saving.elapsed().as_secs_f64());
    }
}

topology! {
    fn keyed_sum(keys: u64, pauses: Pauses) {
        spout source = Keys { next: 0, keys };
        bolt sum = Sum { saving: Instant::now(), pauses: pauses.clone() }, executors = 2;

        source -> sum: fields(key);
    }
}

fn executed(running: &Running) -> u64 {
    assert!(!running.is_finished(), "the run has failed");
    running.handle().summary().component("sum").unwrap().total.executed
}

/// Tuples a second, and checkpoints, over `time`.
fn measure(topology: Topology, keys: u64, time: Duration) -> (f64, u64) {
    let running = topology.start().unwrap();
    while executed(&running) < keys {
        std::thread::sleep(Duration::from_millis(5));
    }
    let checkpoints = || running.handle().summary().checkpoints;
    let (began, before, taken) = (Instant::now(), executed(&running), checkpoints());
    std::thread::sleep(time);
    let result =
        ((executed(&running) - before) as f64 / began.elapsed().as_secs_f64(), checkpoints() - taken);
    running.stop().unwrap();
    result
}

/// The seconds from `start` to the first tuple.
fn recover(topology: Topology) -> f64 {
    let (began, running) = (Instant::now(), topology.start().unwrap());
    while executed(&running) == 0 {
        std::thread::sleep(Duration::from_millis(1));
    }
    let time = began.elapsed().as_secs_f64();
    running.handle().abort();
    running.wait().unwrap_err();
    time
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse::<u64>().ok());
    let [keys, pairs, seconds] = [1_000_000, 5, 4].map(|default| numbers.next().unwrap_or(default));
    let (pauses, mut ratios, mut recoveries) = (Pauses::default(), Vec::new(), Vec::new());
    for pair in 0..pairs {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut results = [(0.0, 0); 2];
        for side in [pair % 2, 1 - pair % 2] {
            let topology = keyed_sum(keys, pauses.clone());
            let topology = if side == 1 { topology.state_dir(directory.path()) } else { topology };
            results[side as usize] = measure(topology, keys, Duration::from_secs(seconds));
        }
        let [(without, _), (with, checkpoints)] = results;
        println!(
            "{:.1} M tuples/s without, {:.1} M with {checkpoints} checkpoints",
            without / 1e6,
            with / 1e6
        );
        ratios.push(with / without);
        recoveries.push(recover(keyed_sum(keys, Pauses::default()).state_dir(directory.path())));
    }
    let pause = median(pauses.lock().unwrap().clone());
    println!("{keys} keys on 2 executors, medians of {pairs} pairs:");
    println!("cost {:.1}% of throughput", 100.0 * (1.0 - median(ratios)));
    println!("pause {:.0} ms, recovery {:.0} ms", 1e3 * pause, 1e3 * median(recoveries));
}
