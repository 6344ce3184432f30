//! How quickly a topology reacts, and what it costs when it has nothing to do. It needs Linux.
//!
//! `cargo bench -p storm-tests --bench responsiveness`

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::window::Window;

const MS: Duration = Duration::from_millis(1);
const TRICKLE: u32 = 300;

fn nanos() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// Emits its next tuple each `gap`, with an event time that is an hour old.
struct Slow {
    gap: Duration,
    due: Instant,
    left: u32,
}

#[spout(emits(Stamped { key: u64, time: u64 }))]
impl Slow {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        if self.due <= Instant::now() {
            let time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - 3_600_000;
            out.emit(Stamped { key: nanos(), time });
            (self.due, self.left) = (Instant::now() + self.gap, self.left - 1);
        }
        out.wake_after(self.due.saturating_duration_since(Instant::now()));
        if self.left == 0 { Next::Done } else { Next::Idle }
    }
}

struct Pass;

#[bolt(emits(Stamped))]
impl Pass {
    fn execute(&mut self, #[whole] tuple: Stamped, out: &mut Out<Self>) {
        out.emit(tuple);
    }
}

struct Arrive(Sender<u64>);

#[bolt]
impl Arrive {
    fn execute(&mut self, key: u64) {
        self.0.send(nanos() - key).unwrap();
    }
}

/// Blocks until every queue before it is full, and then panics.
struct Doomed(Arc<OnceLock<Instant>>);

#[bolt]
impl Doomed {
    fn execute(&mut self, _key: u64) {
        std::thread::sleep(50 * MS);
        self.0.get_or_init(Instant::now);
        std::panic::resume_unwind(Box::new("a planned panic"));
    }
}

topology! {
    fn trickle(latencies: Sender<u64>) {
        spout source = Slow { gap: 50 * MS, due: Instant::now() + 50 * MS, left: TRICKLE };
        bolt a = Pass;
        bolt b = Pass;
        bolt c = Pass;
        bolt d = Pass;
        bolt e = Arrive(latencies.clone());

        source -> a: shuffle;
        a -> b: shuffle;
        b -> c: shuffle;
        c -> d: shuffle;
        d -> e: shuffle;
    }

    fn nearly_idle(tasks: usize) {
        spout source = Slow { gap: 1000 * MS, due: Instant::now(), left: u32::MAX }, event_time(time) = MS;
        spout ended = Iter::new([Stamped { key: 0, time: 0 }]);
        bolt pass = Pass, executors = tasks;
        bolt sessions = Window::session(500 * MS).count();

        ended -> pass: shuffle;
        source -> sessions: fields(key);
    }

    fn doomed(panicked: Arc<OnceLock<Instant>>) {
        spout source = Iter::new((0..).map(|key| Stamped { key, time: 0 })), retry = Retry::times(0);
        bolt pass = Pass, executors = 4;
        bolt doomed = Doomed(panicked.clone());

        source -> pass: shuffle;
        pass -> doomed: shuffle;
    }
}

/// The time that all of this process's threads have run.
fn cpu_time() -> Duration {
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    let stats =
        threads.map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    Duration::from_nanos(stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}

fn main() {
    let (sender, latencies) = channel();
    trickle(sender).run().unwrap();
    let mut latencies: Vec<_> = latencies.try_iter().collect();
    latencies.sort_unstable();
    assert_eq!(latencies.len(), TRICKLE as usize);
    let [p50, p99] = [50, 99].map(|percent| latencies[latencies.len() * percent / 100] / 1000);
    println!("a lone tuple through 5 bolts: p50 {p50} µs, p99 {p99} µs");

    let running = nearly_idle(500).start().unwrap();
    std::thread::sleep(500 * MS);
    let (start, before) = (Instant::now(), cpu_time());
    std::thread::sleep(5000 * MS);
    let share = 100.0 * (cpu_time() - before).div_duration_f64(start.elapsed());
    println!("500 idle executors, an ended spout and sessions an hour behind: {share:.2}% of a core");
    running.stop().unwrap();

    let exit = |_| {
        let panicked = Arc::new(OnceLock::new());
        doomed(panicked.clone()).run().unwrap_err();
        panicked.get().unwrap().elapsed()
    };
    println!(
        "from a panic behind full queues to the error: at most {:.1?}",
        (0..20).map(exit).max().unwrap()
    );
}
