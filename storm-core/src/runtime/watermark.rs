//! Event time: from the node that marks it, back to the spout, and forward as watermarks.
//!
//! Only a spout knows its partitions, and only its own output is in each partition's order, but
//! the time is often known only after a shuffled parser. So the marking node reports each
//! partition's latest time back to its spout, the way acks go. The spout takes the minimum, less
//! the bound on disorder, and sends it behind all that it has emitted. That is right however the
//! rows were shuffled on their way.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::generation::Generation;
use super::mail::Control;
use crate::topology::EventTime;
use crate::topology::plan::{Plan, TimeColumn};
use crate::tuple::batch::Batch;
use crate::tuple::tag::Tag;
use crate::tuple::{Kind, TaskId};

/// Whose time a watermark tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Clock {
    /// That of a field which this node, further on, marks.
    Toward(usize),
    /// That of the field marked last on the way here.
    Marked,
}

impl Clock {
    /// What this clock is called as it leaves `node`.
    pub(crate) fn leaving(self, node: usize) -> Self {
        if self == Self::Toward(node) { Self::Marked } else { self }
    }
}

/// The watermark before any has come.
pub(crate) const START: i64 = i64::MIN;

pub(crate) fn millis(time: Duration) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Whether the clock bears out a time that no other tuple has.
pub(crate) fn is_credible(time: i64, now: Duration, bounds: EventTime) -> bool {
    time <= millis(now.saturating_add(bounds.max_jump))
}

/// One partition's time, as one task of the marking node sees it.
struct Seen {
    latest: i64,
    /// The last time, if it was too far ahead to be believed alone.
    suspect: Option<i64>,
    unreported: bool,
}

/// The marking node's part.
pub(crate) struct Marking {
    node: usize,
    time: TimeColumn,
    unsigned: bool,
    /// Rows arrive in their partition's order, so lateness can be judged here, whatever the timing.
    in_order: bool,
    seen: HashMap<(Tag, TaskId), Seen, foldhash::fast::FixedState>,
    unreported: Vec<(Tag, TaskId)>,
    /// The latest time that earlier generations marked.
    earlier: i64,
}

impl Marking {
    pub(crate) fn new(plan: &Plan, node: usize) -> Option<Self> {
        let planned = &plan.nodes[node];
        let time = planned.time?;
        let unsigned = planned.streams[time.stream].schema.fields[time.column].kind == Kind::Unsigned;
        Some(Self {
            node,
            time,
            unsigned,
            in_order: planned.in_order,
            seen: HashMap::default(),
            unreported: Vec::new(),
            earlier: START,
        })
    }

    /// The latest time that has been marked and can be believed at `now`.
    pub(crate) fn latest(&self, now: Duration) -> i64 {
        let believed = |seen: &Seen| seen.suspect.filter(|&time| is_credible(time, now, self.time.bounds));
        self.seen.values().map(|seen| believed(seen).unwrap_or(seen.latest)).fold(self.earlier, i64::max)
    }

    /// Tells the spouts what [`latest`](Self::latest) was, so that time goes on if they stay silent.
    pub(crate) fn resume(&mut self, latest: i64, generation: &Generation) {
        if latest > self.earlier {
            self.earlier = latest;
            generation.spouts().for_each(|port| port.tell(Control::Resumed { node: self.node, latest }));
        }
    }

    /// Notes the times of new rows, and tags those that are late.
    pub(crate) fn observe(&mut self, stream: usize, batch: &mut Batch, rows: Range<usize>) {
        if stream != self.time.stream {
            return;
        }
        let (disorder, max_jump) = (millis(self.time.bounds.disorder), millis(self.time.bounds.max_jump));
        let mut tags = std::mem::take(&mut batch.tags);
        for (task, rows) in batch.runs(rows.start..rows.end.min(tags.len())) {
            let mut times = batch.column(self.time.column).words[rows.clone()].iter();
            for run in tags[rows].chunk_by_mut(|a, b| a.origin() == b.origin()) {
                let source = (run[0].origin(), task);
                let run = run.iter_mut().zip(&mut times);
                if source.0 == Tag::NONE {
                    run.for_each(drop);
                    continue;
                }
                let seen = self.seen.entry(source).or_insert(Seen {
                    latest: i64::MIN,
                    suspect: None,
                    unreported: false,
                });
                if !std::mem::replace(&mut seen.unreported, true) {
                    self.unreported.push(source);
                }
                for (tag, &time) in run {
                    let time = if self.unsigned { time.min(i64::MAX as u64) } else { time } as i64;
                    seen.advance(time, max_jump);
                    *tag = tag.with_late(self.in_order && time < seen.latest.saturating_sub(disorder));
                }
            }
        }
        batch.tags = tags;
    }

    pub(crate) fn report(&mut self, generation: &Generation) {
        for source in self.unreported.drain(..) {
            if let Some(seen) = self.seen.get_mut(&source) {
                seen.unreported = false;
                let progress = Control::Progress {
                    node: self.node,
                    partition: source.0.partition(),
                    latest: seen.latest,
                    suspect: seen.suspect,
                };
                generation.ports[source.0.spout()].tell(progress);
            }
        }
    }
}

impl Seen {
    #[inline]
    fn advance(&mut self, time: i64, max_jump: i64) {
        let far = |from: i64, to: i64| to.saturating_sub(from) > max_jump;
        match self.suspect.take() {
            _ if !far(self.latest, time) => self.latest = self.latest.max(time),
            None => self.suspect = Some(time),
            Some(suspect) => {
                // The two bear out the earlier, and the later too unless it is far beyond that.
                let (earlier, later) = (suspect.min(time), suspect.max(time));
                self.latest = if far(earlier, later) { earlier } else { later };
                self.suspect = far(self.latest, time).then_some(time);
            }
        }
    }
}

/// A bolt executor's watermarks: the last from each sender, and those that it has yet to pass on.
pub(crate) struct Watermarks {
    node: usize,
    /// It marks a field itself, which replaces the event time that came before.
    marks: bool,
    clocks: BTreeMap<Clock, (i64, BTreeMap<usize, i64>)>,
    /// Each waits for the holds with ids below its number.
    waiting: VecDeque<(u64, Clock, i64)>,
}

impl Watermarks {
    pub(crate) fn new(plan: &Plan, executor: usize) -> Self {
        let node = plan.executors[executor].node;
        let senders = plan.senders(executor);
        let clocks = plan.clocks(node).map(Clock::Toward).chain([Clock::Marked]).map(|clock| {
            let senders = senders
                .iter()
                .filter(|&&from| clock != Clock::Marked || plan.is_timed(plan.executors[from].node));
            (clock, (START, senders.map(|&from| (from, START)).collect()))
        });
        Self {
            node,
            marks: plan.nodes[node].time.is_some(),
            clocks: clocks.collect(),
            waiting: VecDeque::new(),
        }
    }

    /// Takes a sender's mark, and returns the bolt's own watermark if that has changed.
    pub(crate) fn receive(&mut self, from: usize, clock: Clock, mark: i64, next_hold: u64) -> Option<i64> {
        const MOST_WAITING: usize = 1024;
        let (merged, senders) = self.clocks.get_mut(&clock)?;
        senders.insert(from, mark);
        let mark = *senders.values().min()?;
        if mark <= *merged {
            return None;
        }
        *merged = mark;
        if clock != Clock::Marked || !self.marks {
            let clock = clock.leaving(self.node);
            let crowded = self.waiting.len() >= MOST_WAITING;
            let last = self.waiting.iter().rposition(|&(_, other, _)| other == clock);
            if let Some(last) = last.filter(|&last| crowded || self.waiting[last].0 == next_hold) {
                self.waiting.remove(last);
            }
            self.waiting.push_back((next_hold, clock, mark));
        }
        (clock == Clock::Marked).then_some(mark)
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Offers `send` the marks that no hold from `oldest_hold` on keeps back, until it refuses one.
    pub(crate) fn release(&mut self, oldest_hold: u64, mut send: impl FnMut(Clock, i64) -> bool) {
        while let Some(&(_, clock, mark)) = self.waiting.front().filter(|&&(after, ..)| after <= oldest_hold)
        {
            let outdated =
                self.waiting.get(1).is_some_and(|&(after, next, _)| next == clock && after <= oldest_hold);
            if !outdated && !send(clock, mark) {
                break;
            }
            self.waiting.pop_front();
        }
    }
}
