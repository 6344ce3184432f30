//! Per-key timers: at most one of each kind for a key.
//!
//! Moving a timer later, as a session does with every event, only writes an array. The heap entry
//! at the old time notices when it comes up, and goes back in.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

/// What a timer waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimerKind {
    /// The watermark reaching a time.
    Event,
    /// The clock reaching a time.
    Clock,
    /// The clock reaching a time, after which the key's state is removed.
    Expiry,
}

impl TimerKind {
    pub(crate) const ALL: [Self; 3] = [Self::Event, Self::Clock, Self::Expiry];
}

/// A timer that has come due, as a `timer` handler receives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer {
    /// What it waited for.
    pub kind: TimerKind,
    /// The time that it was set for, in milliseconds since the Unix epoch.
    pub at: i64,
    /// How far the watermark or clock has come. It is `i64::MAX` at the end of input, when each
    /// timer fires once more and setting another has no effect.
    pub now: i64,
}

/// No timer is set.
const UNSET: i64 = i64::MIN;

/// The timers of one kind, by key id.
#[derive(Default)]
pub(crate) struct Timers {
    /// When it is due, and the time of its earliest heap entry.
    times: Vec<(i64, i64)>,
    heap: BinaryHeap<Reverse<(i64, u32)>>,
}

impl Timers {
    pub(crate) fn get(&self, id: u32) -> Option<i64> {
        self.times.get(id as usize).map(|&(due, _)| due).filter(|&due| due != UNSET)
    }

    pub(crate) fn set(&mut self, id: u32, at: i64) {
        let at = at.max(UNSET + 1);
        if self.times.len() <= id as usize {
            self.times.resize(id as usize + 1, (UNSET, UNSET));
        }
        let (due, queued) = &mut self.times[id as usize];
        *due = at;
        if *queued == UNSET || at < *queued {
            *queued = at;
            self.heap.push(Reverse((at, id)));
        }
        if self.heap.len() > 2 * self.times.len() + 64 {
            self.heap.retain(|&Reverse((at, id))| self.times[id as usize].1 == at);
        }
    }

    pub(crate) fn cancel(&mut self, id: u32) {
        if let Some((due, _)) = self.times.get_mut(id as usize) {
            *due = UNSET;
        }
    }

    /// No timer is due before this.
    pub(crate) fn next(&self) -> Option<i64> {
        self.heap.peek().map(|&Reverse((at, _))| at)
    }

    /// Unsets and returns the earliest timer, if it is due by `now`.
    pub(crate) fn pop(&mut self, now: i64) -> Option<(u32, i64)> {
        while self.next()? <= now {
            let Reverse((at, id)) = self.heap.pop()?;
            let (due, queued) = self.times[id as usize];
            if queued == at {
                self.times[id as usize] = (UNSET, UNSET);
                if due == at {
                    return Some((id, at));
                } else if due != UNSET {
                    self.set(id, due);
                }
            }
        }
        None
    }
}
