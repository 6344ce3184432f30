//! Order-independent checksums of result rows, gathered from every thread of a run.

use std::mem;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::{latency, mix};

/// How many rows an answer has, and the wrapping sum of their hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    /// The number of rows.
    pub rows: u64,
    /// Their checksum.
    pub sum: u64,
}

impl Digest {
    /// Adds this to the answer of the run in progress.
    pub fn submit(self) {
        let total = &mut TOTAL.lock().unwrap().0;
        total.rows += self.rows;
        total.sum = total.sum.wrapping_add(self.sum);
    }
}

static TOTAL: Mutex<(Digest, Vec<u64>)> = Mutex::new((Digest { rows: 0, sum: 0 }, Vec::new()));

/// Takes the digest and the latencies that have been submitted so far.
pub(crate) fn take_total() -> (Digest, Vec<u64>) {
    mem::take(&mut TOTAL.lock().unwrap())
}

/// One sink's share of the answer. **Dropping it submits it** to the run in progress.
#[derive(Default)]
pub struct Tally {
    digest: Digest,
    latencies: Vec<u64>,
}

impl Tally {
    #[inline]
    fn row(&mut self, hash: u64) {
        self.digest.rows += 1;
        self.digest.sum = self.digest.sum.wrapping_add(hash);
    }

    /// Word count: the final count of one word.
    pub fn word(&mut self, word: &str, count: u64) {
        let hash = word.bytes().fold(0u64, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
        self.sum(hash, count);
    }

    /// Pipeline: one pair that reached the end.
    #[inline]
    pub fn pair(&mut self, key: u64, value: u64) {
        self.row(key ^ value);
    }

    /// Keyed sum: the final sum of one key.
    #[inline]
    pub fn sum(&mut self, key: u64, sum: u64) {
        self.row(mix(mix(key) ^ sum));
    }

    /// Ad events: the final count of one campaign in one window.
    pub fn window(&mut self, campaign: u64, window: u64, count: u64) {
        self.sum(mix(campaign) ^ window, count);
    }

    /// Latency: tuple `number`, stamped `sent`, has just reached the end.
    pub fn arrival(&mut self, number: u64, sent: u64) {
        if number >= latency::WARM_UP {
            self.latencies.push(latency::now() - sent);
        }
        self.row(mix(number));
    }
}

/// A clone starts empty, so that no row is submitted twice.
impl Clone for Tally {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.digest.submit();
        TOTAL.lock().unwrap().1.append(&mut self.latencies);
    }
}
