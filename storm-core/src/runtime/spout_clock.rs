//! A spout executor's watermark: its slowest partition's time, and what stands in when all are silent.
//!
//! Idleness is decided here and goes no further. An executor with nothing to read borrows the time
//! of the spouts that its tuples meet, and sends that in order with its own rows. Bolts then only
//! ever take a minimum, so none can be ahead of a bolt that feeds it, whatever the timing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::generation::Generation;
use super::mail::Control;
use super::watermark::{START, is_credible, millis};
use crate::component::describe::Hook;
use crate::component::partitions::Partitions;
use crate::topology::EventTime;
use crate::topology::plan::Plan;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Activity {
    Reading,
    Idle,
    Ended,
}

/// How far an executor's own partitions have come. Unless it is reading, the time stands still.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Standing {
    activity: Activity,
    time: i64,
}

/// A spout executor and a marking node.
pub(crate) type ClockId = (usize, usize);

struct Peer {
    id: ClockId,
    heard: Standing,
    told: Standing,
}

/// A time in which no spout is reading.
struct Lull {
    /// The watermark when it began.
    from: i64,
    /// When it began: by the clock if this executor has ended, otherwise in its listening time.
    since: Duration,
    ended: bool,
}

/// A spout executor's watermark for one marking node.
pub(crate) struct SpoutClock {
    id: ClockId,
    bounds: EventTime,
    /// The latest time of any partition, closed ones too.
    latest: i64,
    /// In order of id.
    peers: Vec<Peer>,
    lull: Option<Lull>,
    watermark: i64,
    pub(crate) sent: i64,
}

/// Whether some bolt waits for the times of both these marking nodes.
fn meet(plan: &Plan, a: usize, b: usize) -> bool {
    let waits = |node: usize| {
        let description = &plan.node(node).description;
        description.needs_event_time || description.has(Hook::Timer)
    };
    a == b || plan.downstream(a).any(|node| waits(node) && plan.nodes[node].upstream.contains(&b))
}

impl SpoutClock {
    pub(crate) fn all(plan: &Plan, executor: usize) -> Vec<Self> {
        let start = Standing { activity: Activity::Reading, time: START };
        let clock = |node: usize| {
            let id = (executor, node);
            let met = plan.spouts().flat_map(|spout| plan.clocks(spout).map(move |other| (spout, other)));
            let mut peers: Vec<_> = met
                .filter(|&(_, other)| meet(plan, node, other))
                .flat_map(|(spout, other)| plan.nodes[spout].executors.clone().map(move |peer| (peer, other)))
                .filter(|&peer| peer != id)
                .map(|id| Peer { id, heard: start, told: start })
                .collect();
            peers.sort_by_key(|peer| peer.id);
            let bounds = plan.nodes[node].time?.bounds;
            Some(Self { id, bounds, latest: START, peers, lull: None, watermark: START, sent: START })
        };
        plan.clocks(plan.executors[executor].node).filter_map(clock).collect()
    }

    pub(crate) fn node(&self) -> usize {
        self.id.1
    }

    /// How often it can change with no news, as partitions fall silent.
    pub(crate) fn period(&self) -> Duration {
        (self.bounds.idle / 4).clamp(Duration::from_millis(1), Duration::from_secs(1))
    }

    /// Whether it is going on as the clock does.
    pub(crate) fn follows_the_clock(&self) -> bool {
        self.lull.is_some()
    }

    /// Its node had marked this time before the present generation.
    pub(crate) fn resume(&mut self, latest: i64) {
        self.latest = self.latest.max(latest);
    }

    pub(crate) fn hear(&mut self, from: ClockId, standing: Standing) {
        if let Ok(index) = self.peers.binary_search_by_key(&from, |peer| peer.id) {
            self.peers[index].heard = standing;
        }
    }

    /// Works out the watermark, and tells its peers what they need to know.
    pub(crate) fn advance(
        &mut self,
        partitions: &Partitions,
        ended: bool,
        now: Duration,
        generation: &Generation,
    ) -> i64 {
        let own = self.standing(partitions, ended, now);
        for peer in self.peers.iter_mut().filter(|peer| peer.told != own) {
            if peer.heard.activity != Activity::Reading || peer.told.activity != own.activity {
                peer.told = own;
                generation.ports[peer.id.0].tell(Control::Standing {
                    to: peer.id.1,
                    from: self.id,
                    standing: own,
                });
            }
        }

        let all = || self.peers.iter().map(|peer| peer.heard).chain([own]);
        let time = if own.activity == Activity::Reading {
            Some(own.time)
        } else {
            all().filter(|peer| peer.activity == Activity::Reading).map(|peer| peer.time).min()
        };
        let (lull, period) = (self.lull.take().filter(|lull| lull.ended == ended), millis(self.period()));
        let time = time.unwrap_or_else(|| {
            let furthest = all().map(|peer| peer.time).fold(self.watermark, i64::max);
            if furthest == START || all().all(|peer| peer.activity == Activity::Ended) {
                return furthest;
            }
            // Time is taken to go on as the clock does, but not while a spout is kept from reading.
            let clock = if ended { now } else { partitions.listening };
            let lull = self.lull.insert(lull.unwrap_or(Lull { from: furthest, since: clock, ended }));
            let passed = millis(clock.saturating_sub(lull.since));
            lull.from.saturating_add(passed - passed % period).max(furthest)
        });
        // The last value stands for the end of input.
        self.watermark = time.clamp(self.watermark, i64::MAX - 1);
        self.watermark
    }

    fn standing(&mut self, partitions: &Partitions, ended: bool, now: Duration) -> Standing {
        let silent = |since: Duration| partitions.listening.saturating_sub(since) >= self.bounds.idle;
        let mut slowest = None::<i64>;
        for partition in partitions.open.values() {
            let progress = partition.progress.get(&self.id.1);
            let latest = progress.map_or(START, |progress| progress.latest);
            self.latest = self.latest.max(latest);
            if partition.backlog
                || !silent(progress.map_or(partition.since, |seen| seen.heard.max(partition.since)))
            {
                slowest = Some(slowest.map_or(latest, |slowest| slowest.min(latest)));
            } else if let Some(suspect) = progress.and_then(|progress| progress.suspect)
                && is_credible(suspect, now, self.bounds)
            {
                self.latest = self.latest.max(suspect);
            }
        }
        let (activity, time) = match slowest {
            _ if ended => (Activity::Ended, self.latest),
            Some(slowest) => (Activity::Reading, slowest),
            // The next partition may be about to open.
            None if partitions.open.is_empty() && !silent(partitions.last_closed) => {
                return Standing { activity: Activity::Reading, time: self.watermark };
            }
            None if self.latest == START => (Activity::Idle, START),
            None => (Activity::Idle, self.latest.saturating_add(millis(self.bounds.idle))),
        };
        Standing { activity, time: time.saturating_sub(millis(self.bounds.disorder)) }
    }
}
