//! How often each size of a value was seen, in a form that can be added and subtracted.
//!
//! A bucket is the top bits of a float: 16 to each doubling, so its middle is within about 3% of
//! all that it holds. Buckets include their upper end, so counts up to a power of two are exact.

use serde::{Deserialize, Serialize};

const SHIFT: u32 = 48;

fn bucket(value: f64) -> i32 {
    let bits = value.abs().to_bits();
    if value < 0.0 { -((bits >> SHIFT) as i32) - 1 } else { bits.div_ceil(1 << SHIFT) as i32 }
}

fn middle(bucket: i32) -> f64 {
    let bits = (u64::from(bucket.unsigned_abs()) << SHIFT).saturating_sub(1 << (SHIFT - 1));
    f64::from_bits(bits).copysign(bucket.into())
}

/// The values that a [`Histogram`](super::Histogram) or a latency has had. Every one is counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Described")]
pub struct Distribution {
    sum: f64,
    /// Ascending, each with its count.
    buckets: Vec<(i32, u64)>,
}

/// The serialised form, with what readers would otherwise have to work out.
#[derive(Serialize)]
struct Described {
    sum: f64,
    buckets: Vec<(i32, u64)>,
    count: u64,
    p50: Option<f64>,
    p90: Option<f64>,
    p99: Option<f64>,
}

impl From<Distribution> for Described {
    fn from(all: Distribution) -> Self {
        let [p50, p90, p99] = [0.5, 0.9, 0.99].map(|share| all.quantile(share));
        Self { count: all.count(), sum: all.sum, buckets: all.buckets, p50, p90, p99 }
    }
}

impl Distribution {
    /// How many values there were.
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }

    /// Their sum.
    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// The value that this share of them, from 0 to 1, did not exceed, to about 3%.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (rank, mut seen) = ((share.clamp(0.0, 1.0) * self.count() as f64).ceil() as u64, 0);
        let reached = self.buckets.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        reached.map(|&(bucket, _)| middle(bucket))
    }

    /// How many were at most `limit`: exactly for a power of two, and otherwise to a bucket.
    pub fn count_up_to(&self, limit: f64) -> u64 {
        self.buckets.iter().take_while(|(at, _)| *at <= bucket(limit)).map(|(_, count)| count).sum()
    }

    fn slot(&mut self, bucket: i32) -> &mut u64 {
        let at = self.buckets.binary_search_by_key(&bucket, |&(at, _)| at).unwrap_or_else(|at| {
            self.buckets.insert(at, (bucket, 0));
            at
        });
        &mut self.buckets[at].1
    }

    pub(crate) fn record(&mut self, value: f64, times: u64) {
        if value.is_finite() {
            self.sum += value * times as f64;
            *self.slot(bucket(value)) += times;
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.sum += other.sum;
        other.buckets.iter().for_each(|&(bucket, count)| *self.slot(bucket) += count);
    }

    pub(crate) fn subtract(&mut self, earlier: &Self) {
        self.sum -= earlier.sum;
        for &(bucket, count) in &earlier.buckets {
            let slot = self.slot(bucket);
            *slot = slot.saturating_sub(count);
        }
        self.buckets.retain(|&(_, count)| count > 0);
    }
}
