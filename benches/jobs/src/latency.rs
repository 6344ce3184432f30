//! Latency: 10,000 tuples a second through three hops, each hop to another thread.
//!
//! A tuple is `(number, sent)`, and the answer is one [`Tally::arrival`] for each. It is stamped
//! when the source emits it, so the figure leaves out how late the source's own timer woke.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use crate::Tally;

pub(crate) const TUPLES: usize = 5_000;
const INTERVAL_NS: u64 = 100_000;

/// The first tuples meet threads that are still starting. They are checked but not timed.
pub const WARM_UP: u64 = 500;

/// The tuples to send.
#[derive(Clone, Copy)]
pub struct Input {
    /// How many there are, the warm-up included.
    pub len: usize,
}

impl Input {
    /// Starts the schedule, with the first tuple due at once.
    pub fn pacer(self) -> Pacer {
        Pacer { start: now(), next: 0, len: self.len as u64 }
    }
}

/// Yields each `(number, sent)`, sleeping until it is due.
pub struct Pacer {
    start: u64,
    next: u64,
    len: u64,
}

impl Pacer {
    /// How long `next` would sleep now, for a source that must not block.
    pub fn wait(&self) -> Duration {
        Duration::from_nanos((self.start + self.next * INTERVAL_NS).saturating_sub(now()))
    }
}

impl Iterator for Pacer {
    type Item = (u64, u64);

    fn next(&mut self) -> Option<(u64, u64)> {
        (self.next < self.len).then(|| {
            thread::sleep(self.wait());
            self.next += 1;
            (self.next - 1, now())
        })
    }
}

/// Nanoseconds on the clock that stamps tuples.
pub(crate) fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

pub(crate) fn reference(input: Input, tally: &mut Tally) -> usize {
    (0..input.len as u64).for_each(|number| tally.arrival(number, 0));
    input.len
}
