//! Runs two topologies flat out through failures, and checks that totals stay exact and memory flat.
//!
//! `cargo bench -p storm-tests --bench soak [-- SECONDS]`, ten minutes by default. One has
//! checkpoints, sessions under keys that never repeat, dead letters and rollbacks. The other has
//! acks, retries, restarts, and held inputs that are dropped or time out. It needs Linux.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use storm_core::prelude::*;
use storm_core::window::Window;

const MS: Duration = Duration::from_millis(1);
const PLANNED: &str = "a planned panic";

/// What `main` and one topology share.
#[derive(Default)]
struct Shared {
    panic: AtomicBool,
    end: AtomicBool,
    /// How many numbers the spout had emitted when it ended, and how many were accounted for.
    emitted: AtomicU64,
    accounted: AtomicU64,
}

struct Numbers {
    shared: Arc<Shared>,
    next: u64,
    key: String,
    tracked: bool,
}

fn numbers(shared: &Arc<Shared>, tracked: bool) -> Numbers {
    Numbers { shared: Arc::clone(shared), next: 0, key: String::new(), tracked }
}

#[spout(emits(Number { key: &str, time: u64, n: u64 }))]
impl Numbers {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        if self.shared.end.load(Relaxed) {
            self.shared.emitted.store(self.next, Relaxed);
            return Next::Done;
        }
        let n = self.next;
        if n.is_multiple_of(20) || self.key.is_empty() {
            self.key.clear();
            write!(self.key, "a key too long for its slot {}", n / 20).unwrap();
        }
        let number = Number { key: &self.key, time: n / 10, n };
        if self.tracked {
            out.emit_with_id((), number);
        } else {
            out.emit(number);
        }
        self.next += 1;
        Next::More
    }

    fn ack(&mut self, _id: ()) {
        self.shared.accounted.fetch_add(1, Relaxed);
    }

    fn save(&mut self) -> u64 {
        self.next
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.next = saved.mine().sum();
    }
}

/// Fails one input in ten thousand, and panics when told to.
struct Flaky(Arc<Shared>, u64);

#[bolt(emits(Number), stateless)]
impl Flaky {
    fn execute(&mut self, #[whole] number: Number<'_>, out: &mut Out<Self>) -> Result<(), &'static str> {
        if self.0.panic.load(Relaxed) && self.0.panic.swap(false, Relaxed) {
            std::panic::resume_unwind(Box::new(PLANNED));
        }
        self.1 += 1;
        if self.1.is_multiple_of(10_007) {
            return Err("a planned failure");
        }
        out.emit(number);
        Ok(())
    }
}

struct Total(Arc<Shared>, u64);

#[bolt]
impl Total {
    #[input]
    fn session(&mut self, value: u64) {
        self.1 += value;
    }

    #[input]
    fn dead_letter(&mut self, _cause: &str) {
        self.1 += 1;
    }

    fn save(&mut self) -> u64 {
        self.1
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.1 = saved.mine().sum();
    }

    fn finish(&mut self) {
        self.0.accounted.store(self.1, Relaxed);
    }
}

/// Holds its last hundred inputs. It drops a few, and keeps a few past their timeout.
#[derive(Default)]
struct Careless {
    seen: u64,
    held: VecDeque<Held>,
    forgotten: Option<Held>,
}

#[bolt]
impl Careless {
    fn execute(&mut self, _n: u64, input: Held) {
        self.seen += 1;
        if self.seen.is_multiple_of(5_000_011) {
            self.forgotten = Some(input);
        } else if !self.seen.is_multiple_of(20_011) {
            self.held.push_back(input);
        }
        self.held.drain(..self.held.len().saturating_sub(100)).for_each(Held::ack);
    }

    fn flush(&mut self) {
        self.held.drain(..).for_each(Held::ack);
    }
}

topology! {
    fn checkpointed(shared: Arc<Shared>) {
        spout numbers = numbers(&shared, false), event_time(time) = 1000 * MS;
        bolt flaky = Flaky(shared.clone(), 0), executors = 2;
        bolt sessions = Window::session(500 * MS).count(), executors = 2, tasks = 4;
        bolt total = Total(shared.clone(), 0);

        numbers -> flaky: shuffle;
        flaky -> sessions: fields(key);
        sessions -> total.session: global;
        flaky.failures -> total.dead_letter: global;
    }

    fn acked(shared: Arc<Shared>) {
        tuple_timeout = 500 * MS;
        spout numbers = numbers(&shared, true), retry = Retry::times(100);
        bolt flaky = Flaky(shared.clone(), 0), executors = 2, restart = Retry::times(u32::MAX).backoff(MS, MS);
        bolt careless = Careless::default(), executors = 2;

        numbers -> flaky: shuffle;
        flaky -> careless: fields(key);
    }
}

fn resident_megabytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1e3
}

fn main() {
    let seconds = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(600);
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let shared: [Arc<Shared>; 2] = Default::default();
    let topologies = [checkpointed(shared[0].clone()).state_dir(directory.path()), acked(shared[1].clone())];
    let runs = topologies.map(|topology| topology.start().unwrap());

    let sample = |second: usize| {
        std::thread::sleep(1000 * MS);
        if second % 5 == 2 {
            shared.iter().for_each(|shared| shared.panic.store(true, Relaxed));
        }
        resident_megabytes()
    };
    let samples: Vec<_> = (0..seconds).map(sample).collect();
    shared.iter().for_each(|shared| shared.end.store(true, Relaxed));
    for ((run, shared), name) in runs.into_iter().zip(&shared).zip(["checkpointed", "acked"]) {
        let summary = run.wait().unwrap();
        let (emitted, failed) = (shared.emitted.load(Relaxed), summary["flaky"].failed);
        assert_eq!(shared.accounted.load(Relaxed), emitted, "{name}");
        println!(
            "{name}: {emitted} tuples, exact after {failed} failures and {} rollbacks",
            summary.rollbacks
        );
    }

    let peaks = samples.chunks(seconds.div_ceil(5)).map(|fifth| fifth.iter().copied().fold(0.0, f64::max));
    let peaks: Vec<_> = peaks.collect();
    println!("peak MB in each fifth of the run: {peaks:.0?}");
    assert!(peaks[peaks.len() - 1] < 1.2 * peaks[0].max(peaks[1]), "memory grows");
}
