//! The benchmark's jobs: seeded inputs, the user logic that every engine shares, and the answers.
//!
//! An engine is a program that takes a [`Trial`] from its arguments, runs [`Trial::job`] inside
//! [`Trial::measure`], and adds each result row to a [`Tally`]. A wrong answer is an error, so no
//! figure is ever printed for one.
//!
//! ```no_run
//! use jobs::{Job, Tally, Trial, pipeline};
//!
//! fn main() -> anyhow::Result<()> {
//!     let trial = Trial::from_args()?;
//!     let Job::Pipeline(input) = trial.job else { return trial.unsupported() };
//!     trial.measure(|| {
//!         let mut tally = Tally::default();
//!         for (key, value) in input.part(0, 1) {
//!             tally.pair(key, pipeline::step(key, pipeline::step(key, value)));
//!         }
//!         Ok(())
//!     })
//! }
//! ```

pub mod ad_events;
mod cache;
pub mod keyed_sum;
pub mod latency;
pub mod pipeline;
mod tally;
mod trial;
pub mod word_count;

pub use cache::Lines;
pub use tally::{Digest, Tally};
pub use trial::{Figures, Job, Trial, Workload, parse_scale};

use std::ops::Range;

/// The map of every engine that keeps one itself.
pub type Map<K, V> = foldhash::HashMap<K, V>;

/// The positions that source `index` of `count` reads out of `len`.
fn share(len: usize, index: usize, count: usize) -> Range<usize> {
    len * index / count..len * (index + 1) / count
}

/// Spreads every bit of `x` over the result, one to one.
#[inline]
fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 32)).wrapping_mul(GOLDEN);
    let x = (x ^ (x >> 29)).wrapping_mul(GOLDEN);
    x ^ (x >> 32)
}

/// 2^64 divided by the golden ratio. It is odd, so multiplying by it loses nothing.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
