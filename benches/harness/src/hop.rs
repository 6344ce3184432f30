//! How long a cache line takes from one core to the other.
//!
//! A virtual machine's cores may share a cache one second and not the next. That changes every
//! engine's speed, and not equally, so each run is recorded with it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Instant;

const HOPS: u32 = 20_000;

/// In nanoseconds, or 0 on one core.
pub fn measure() -> u32 {
    if thread::available_parallelism().map_or(1, usize::from) < 2 {
        return 0;
    }
    let ball = AtomicU32::new(0);
    let play = |from: u32, to: u32| {
        for turn in (from..to).step_by(2) {
            while ball.load(Relaxed) != turn {
                std::hint::spin_loop();
            }
            ball.store(turn + 1, Relaxed);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(1, 2 * HOPS));
        // By the end of the first half, each thread has a core.
        play(0, HOPS);
        let start = Instant::now();
        play(HOPS, 2 * HOPS);
        (start.elapsed() / HOPS).subsec_nanos()
    })
}
