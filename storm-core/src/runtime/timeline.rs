//! Where one task's time goes.
//!
//! An executor says what a task is doing at the start and end of each step, when it turns to
//! another task, and around a blocked `emit`: never per tuple. A reader moves the timeline on too,
//! so a handler that hangs shows as busy while it hangs, and no total ever goes back.

use std::collections::VecDeque;
use std::time::Duration;

use super::counters::TaskCounters;
use super::tasks::Tasks;
use crate::component::Distribution;

/// Capacity is measured over this many minutes, as in Storm, and the part of one since.
const MINUTES: u64 = 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Activity {
    #[default]
    Idle,
    Busy,
    /// Its receivers have no room.
    Blocked,
}

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    activity: Activity,
    since: Duration,
    pub(crate) busy: Duration,
    pub(crate) blocked: Duration,
    /// What `busy` and the count of executed inputs were when the present run of inputs began.
    lap: (Duration, u64),
    /// The start of each recent minute, and what `busy` was then.
    minutes: VecDeque<(Duration, Duration)>,
    pub(crate) execute_latency: Distribution,
    pub(crate) complete_latency: Distribution,
    pub(crate) watermark: Option<i64>,
}

impl Timeline {
    pub(crate) fn advance(&mut self, now: Duration) {
        let (from, to) = (self.since.as_secs() / 60, now.as_secs() / 60);
        for minute in (from + 1).max(to.saturating_sub(MINUTES))..=to {
            let start = Duration::from_secs(minute * 60);
            self.spend(start);
            if self.minutes.len() > MINUTES as usize {
                self.minutes.pop_front();
            }
            self.minutes.push_back((start, self.busy));
        }
        self.spend(now);
    }

    fn spend(&mut self, until: Duration) {
        let time = until.saturating_sub(self.since);
        self.since += time;
        match self.activity {
            Activity::Idle => {}
            Activity::Busy => self.busy += time,
            Activity::Blocked => self.blocked += time,
        }
    }

    pub(crate) fn turn(&mut self, activity: Activity, now: Duration) {
        self.advance(now);
        self.activity = activity;
    }

    /// Shares the busy time since the last lap equally among the inputs executed in it.
    fn lap(&mut self, executed: u64) {
        let (busy, before) = std::mem::replace(&mut self.lap, (self.busy, executed));
        if let inputs @ 1.. = executed - before {
            self.execute_latency.record((self.busy - busy).as_secs_f64() / inputs as f64, inputs);
        }
    }

    /// The share of the last ten minutes, or of the run if that is shorter, that it was busy.
    pub(crate) fn capacity(&self, started: Duration) -> f64 {
        let oldest = self.minutes.front().filter(|_| self.minutes.len() > MINUTES as usize);
        let (start, busy) = oldest.copied().unwrap_or_default();
        let span = self.since.saturating_sub(start.max(started));
        if span.is_zero() { 0.0 } else { (self.busy - busy).div_duration_f64(span) }
    }
}

impl Tasks {
    /// Those of the task that ran last, which may have been packed since.
    fn current(&mut self) -> &TaskCounters {
        let index = self.out().local;
        self.generation.run.counters.task(self.plan().executors[self.executor].tasks.start + index)
    }

    /// The task that ran last is busy from `now`.
    pub(crate) fn start_clock(&mut self, now: Duration) {
        self.current().timeline.lock().turn(Activity::Busy, now);
    }

    /// The task that ran last has ended a run of inputs, and does `next` from `now`.
    pub(crate) fn lap(&mut self, next: Activity, now: Duration) {
        let (watermark, counters) = (self.out().watermark, self.current());
        let timeline = &mut *counters.timeline.lock();
        timeline.turn(next, now);
        timeline.lap(counters.executed.get());
        // The two ends stand for "not yet" and "the input is over".
        if !matches!(watermark, i64::MIN | i64::MAX) {
            timeline.watermark = Some(watermark);
        }
    }

    /// Records how long the roots in `slots` took, once for each step that emitted any.
    pub(crate) fn time_acks(&mut self, task: usize, slots: &[u32]) {
        let (roots, id) = (&self.stage.emitter().roots, self.tasks[task].context.task_id());
        let (now, born) = (self.driver.now().as_micros() as u32, |slot: u32| roots.born[slot as usize]);
        let latency = &mut self.generation.run.counters.task(id).timeline.lock().complete_latency;
        for run in slots.chunk_by(|&a, &b| born(a) == born(b)) {
            latency.record(f64::from(now.wrapping_sub(born(run[0]))) / 1e6, run.len() as u64);
        }
    }

    /// The executor turns to another of its tasks.
    pub(crate) fn switch_clock(&mut self, task: usize) {
        let now = self.driver.now();
        self.lap(Activity::Idle, now);
        self.counters(task).timeline.lock().turn(Activity::Busy, now);
    }
}
