//! A bolt's executor: its inputs, the markers among them, and the inputs that it holds.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::driver::Injection;
use super::executor::Role;
use super::gather::{self, Gather};
use super::mail::{Body, Control, Envelope, Event, Marker};
use super::tasks::{Step, Tasks};
use super::timeline::Activity;
use super::watermark::Watermarks;
use super::{settle, timeout};
use crate::component::describe::Hook;
use crate::component::held::Lineage;
use crate::component::{Failure, FailureKind, TimerKind, ledger};
use crate::topology::plan::EdgePlan;
use crate::tuple::batch::Batch;
use crate::tuple::view::TupleView;

/// How far the executor is through one envelope of rows.
struct Delivery {
    envelope: Envelope,
    started: Duration,
    task: usize,
    offset: usize,
}

/// What happens once the inputs that the bolt holds are settled.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Then {
    Save(u64),
    Finish,
    End { finish: bool },
}

pub(crate) struct Bolt {
    inbox: Receiver<Envelope>,
    senders: usize,
    delivery: Option<Delivery>,
    /// The senders whose barrier or end has come.
    aligned: BTreeSet<usize>,
    /// What those have sent since, with its credit, and then what is left of it to handle.
    paused: VecDeque<Envelope>,
    resumed: VecDeque<Envelope>,
    /// It takes no input until this is done, or gives up at this time.
    waiting: Option<(Then, Duration)>,
    ended: bool,
    watermarks: Watermarks,
    gather: Gather,
    /// It has executed something since its last `flush`.
    unflushed: bool,
    /// A flush marker came, and what it emits for the inputs before that needs one too.
    flushing: bool,
    /// How many rows it had emitted when it last sent a flush marker.
    flushed_rows: u64,
    /// A test is delaying the next row until this time.
    delayed: Option<Duration>,
}

impl Bolt {
    pub(crate) fn new(tasks: &Tasks, inbox: Receiver<Envelope>) -> Self {
        Self {
            inbox,
            senders: tasks.plan().senders(tasks.executor).len(),
            delivery: None,
            aligned: BTreeSet::new(),
            paused: VecDeque::new(),
            resumed: VecDeque::new(),
            waiting: None,
            ended: false,
            watermarks: Watermarks::new(tasks.plan(), tasks.executor),
            gather: Gather::default(),
            unflushed: false,
            flushing: false,
            flushed_rows: 0,
            delayed: None,
        }
    }

    /// Runs the handlers that wakers, the clock and the watermark have made due.
    fn run_due(&mut self, tasks: &mut Tasks) -> Step<bool> {
        let (now, news) = (tasks.out().now, tasks.out().watch.take_news());
        if news {
            for task in 0..tasks.tasks.len() {
                if tasks.tasks[task].take_woken() && !self.ended {
                    tasks.hook(task, Hook::Wake)?;
                }
            }
            settle::holds(tasks)?;
        }
        let due = tasks.next_due <= now && !self.ended;
        if due {
            tasks.next_due = Duration::MAX;
            // A restart in the middle must not lose the times of the tasks after it.
            (0..tasks.tasks.len())
                .try_for_each(|task| self.run_clock(tasks, task))
                .inspect_err(|_| tasks.next_due = now)?;
        }
        let watermark = tasks.out().watermark;
        let reached = tasks.next_event <= watermark && !self.is_ending();
        if reached {
            tasks.next_event = i64::MAX;
            let fired =
                (0..tasks.tasks.len()).try_for_each(|task| tasks.fire(task, TimerKind::Event, watermark));
            fired.inspect_err(|_| tasks.next_event = watermark)?;
        }
        Ok(news || due || reached)
    }

    fn run_clock(&mut self, tasks: &mut Tasks, task: usize) -> Step {
        let now = tasks.out().now;
        if tasks.tasks[task].wake_at.take_if(|at| *at <= now).is_some() {
            tasks.hook(task, Hook::Wake)?;
        }
        if !self.is_ending() {
            if let Some((every, at)) = tasks.tasks[task].tick.as_mut().filter(|(_, at)| *at <= now) {
                // Ticks that were missed are not made up for.
                *at = Some(at.saturating_add(*every))
                    .filter(|&next| next > now)
                    .unwrap_or(now.saturating_add(*every));
                tasks.generation.note_change();
                tasks.hook(task, Hook::Tick)?;
            }
            tasks.fire(task, TimerKind::Clock, now.as_millis() as i64)?;
            tasks.fire(task, TimerKind::Expiry, now.as_millis() as i64)?;
            tasks.next_due = tasks.next_due.min(tasks.tasks[task].tick.map_or(Duration::MAX, |(_, at)| at));
        }
        tasks.next_due = tasks.next_due.min(tasks.tasks[task].wake_at.unwrap_or(Duration::MAX));
        Ok(())
    }

    /// It is past `finish`, or past the last checkpoint of a stop.
    fn is_ending(&self) -> bool {
        self.ended || matches!(self.waiting, Some((Then::End { .. }, _)))
    }

    /// Handles one marker, or rows until the executor's attention is needed.
    fn take_input(&mut self, tasks: &mut Tasks) -> Step<bool> {
        if self.delivery.is_none() {
            let Some(envelope) = self.resumed.pop_front().or_else(|| self.inbox.try_recv().ok()) else {
                return Ok(false);
            };
            if self.aligned.contains(&envelope.from) {
                self.paused.push_back(envelope);
                return Ok(true);
            }
            if let Body::Marker(marker) = envelope.body {
                return self.on_marker(tasks, envelope.from, marker).map(|()| true);
            }
            if is_repeating(tasks) {
                return Ok(true);
            }
            self.delivery = Some(Delivery { envelope, started: tasks.out().now, task: 0, offset: 0 });
        }
        let Some(delivery) = &mut self.delivery else { return Ok(false) };
        let Body::Rows { edge, subscription, shipment } = &delivery.envelope.body else { return Ok(false) };
        let generation = Arc::clone(&tasks.generation);
        let input = tasks.planned().inputs.partition_point(|other| other < edge);
        let (edge, batch) = (&generation.plan().edges[*edge], &shipment.batch);
        let picks = &shipment.picks[*subscription][tasks.tasks[0].context.index..][..tasks.tasks.len()];
        let injecting = tasks.driver.injects(tasks.node);
        self.unflushed = true;
        let mut may_go_on = true;
        while let Some(pick) = picks.get(delivery.task) {
            let (task, rows) = (delivery.task, &pick.rows()[delivery.offset..]);
            if rows.is_empty() {
                (delivery.task, delivery.offset) = (task + 1, 0);
                continue;
            } else if !may_go_on {
                return Ok(true);
            }
            let holds = tasks.out().holds_made;
            let (done, result) = if injecting {
                let Some(outcome) = inject(&mut self.delayed, tasks, task, edge, batch, rows[0]) else {
                    return Ok(true);
                };
                (1, outcome)
            } else {
                tasks.execute(task, edge, batch, rows)
            };
            delivery.offset += done;
            tasks.counters(task).received[input].add(done);
            ledger::enter_rows(&mut tasks.out().ledger.consumed, batch, &rows[..done], batch.weight);
            let row = usize::from(rows[done - 1]);
            settle::executed(tasks, task, done, holds, result, || {
                let tag = batch.tag(row);
                let set = tag.is_shared().then(|| Arc::clone(&batch.anchor_sets[tag.slot()]));
                (Lineage { tag, set }, TupleView { source: &edge.source, batch, row })
            })?;
            may_go_on = !tasks.out().watch.needs_attention();
        }
        let took = tasks.driver.now().saturating_sub(delivery.started).as_micros();
        shipment.slowest.fetch_max(took.try_into().unwrap_or(u32::MAX), Relaxed);
        self.delivery = None;
        Ok(true)
    }

    fn on_marker(&mut self, tasks: &mut Tasks, from: usize, marker: Marker) -> Step {
        let then = match marker {
            Marker::Watermark(clock, mark) => {
                let out = tasks.out();
                if let Some(time) = self.watermarks.receive(from, clock, mark, out.holds_made) {
                    out.watermark = out.watermark.max(time);
                }
                return Ok(());
            }
            Marker::Sealed(root, weight) => {
                self.gather.receive(tasks, root, weight);
                return Ok(());
            }
            Marker::Flush => {
                self.flushing = true;
                return if self.unflushed { self.flush(tasks) } else { Ok(()) };
            }
            Marker::Barrier(checkpoint) => Then::Save(checkpoint),
            Marker::End { finish: true } => Then::Finish,
            Marker::End { finish: false } => Then::End { finish: false },
        };
        self.aligned.insert(from);
        if self.aligned.len() < self.senders { Ok(()) } else { self.flush_then(tasks, then) }
    }

    fn flush(&mut self, tasks: &mut Tasks) -> Step {
        self.unflushed = false;
        tasks.hook_all(Hook::Flush)
    }

    fn flush_then(&mut self, tasks: &mut Tasks, then: Then) -> Step {
        self.waiting = Some((then, tasks.out().now.saturating_add(tasks.plan().info.tuple_timeout)));
        self.flush(tasks)?;
        // Whatever `flush` asked to be woken for, or settled, is heard before going on.
        tasks.out().watch.tell();
        Ok(())
    }

    /// Goes on from a barrier or the end, if no held input stands in the way.
    fn proceed(&mut self, tasks: &mut Tasks, then: Then, deadline: Duration) -> Step<bool> {
        if settle::holds(tasks)? {
            return Ok(true);
        }
        // A tracked input that cannot roll the run back is its spout's affair. And `finish` may be
        // what lets go of inputs, unless the bolt is working on them in the background.
        let all = tasks.planned().rolls_back || tasks.description().own_stage.is_some();
        let waits = then != Then::Finish || tasks.description().has(Hook::Wake);
        let holds = tasks.stage.emitter().watch.holds.lock();
        let blocking = holds.live.iter().filter(|(_, hold)| waits && (all || !hold.lineage.tag.is_tracked()));
        let oldest = blocking.map(|(&id, hold)| (id, hold.grace)).next();
        let unsettled = !holds.settled.is_empty();
        drop(holds);
        if let Some((id, grace)) = oldest {
            let (now, timeout) = (tasks.out().now, tasks.plan().info.tuple_timeout);
            if now < deadline {
                return Ok(false);
            }
            let holds = &mut tasks.out().watch.holds.lock();
            match holds.live.get_mut(&id) {
                Some(hold) if !grace.is_zero() => {
                    self.waiting = Some((then, now.saturating_add(std::mem::take(&mut hold.grace))));
                }
                _ => holds.settle(id, Err((FailureKind::Timeout, timeout::message(timeout)))),
            }
            return Ok(true);
        } else if unsettled {
            return Ok(true);
        }

        match then {
            Then::Save(checkpoint) => {
                tasks.save(checkpoint)?;
                let (mut router, out) = tasks.router();
                router.force(out, Marker::Barrier(checkpoint));
                out.watch.barriers.fetch_add(1, Relaxed);
                self.aligned.clear();
                self.resumed.append(&mut self.paused);
                self.waiting = None;
            }
            Then::Finish => {
                if !is_repeating(tasks) {
                    tasks.out().watermark = i64::MAX;
                    for task in 0..tasks.tasks.len() {
                        tasks.fire(task, TimerKind::Event, i64::MAX)?;
                        tasks.fire(task, TimerKind::Clock, i64::MAX)?;
                        tasks.hook(task, Hook::Finish)?;
                    }
                }
                let then = Then::End { finish: true };
                if tasks.description().has(Hook::Finish) || tasks.description().has(Hook::Timer) {
                    self.flush_then(tasks, then)?;
                } else {
                    self.waiting = Some((then, deadline));
                }
            }
            Then::End { finish } => {
                if finish && tasks.plan().info.checkpoints && tasks.description().has(Hook::Commit) {
                    let last = tasks.out().checkpoint + 1;
                    // Its watermark from before the end is the one that a later run goes on from.
                    tasks.out().watermark = i64::MIN;
                    tasks.save(last)?;
                }
                let (mut router, out) = tasks.router();
                router.force(out, Marker::End { finish });
                router.report(out, None, false);
                drop(router);
                tasks.check()?;
                (self.waiting, self.ended) = (None, true);
                tasks.send(Event::Ended);
            }
        }
        Ok(true)
    }

    /// Passes on the watermarks and the flush marker that are waiting, as credit allows.
    fn forward(&mut self, tasks: &mut Tasks, resting: bool) {
        let timers_are_due = tasks.next_event <= tasks.out().watermark;
        let (mut router, out) = tasks.router();
        if self.watermarks.is_waiting() && !timers_are_due && !self.ended {
            let oldest = out.watch.holds.lock().live.keys().next().copied().unwrap_or(u64::MAX);
            self.watermarks.release(oldest, |clock, mark| router.offer(out, Marker::Watermark(clock, mark)));
        }
        if self.flushing && !self.ended && (resting || out.held() == 0) {
            let emitted = router.emitted(out);
            if emitted == self.flushed_rows || router.offer(out, Marker::Flush) {
                (self.flushed_rows, self.flushing) = (emitted, out.held() > 0);
            }
        }
    }
}

/// Whether this bolt has committed, in an earlier run, all that could reach it now.
fn is_repeating(tasks: &Tasks) -> bool {
    tasks.generation.repeating.load(Acquire)
        && tasks.description().has(Hook::Commit)
        && !tasks.generation.run.newcomers.lock().contains(&tasks.node)
}

/// Executes one row as a test wants it, or returns `None` while the test delays it.
fn inject(
    delayed: &mut Option<Duration>,
    tasks: &mut Tasks,
    task: usize,
    edge: &EdgePlan,
    batch: &Batch,
    row: u16,
) -> Option<Step> {
    let view = TupleView { source: &edge.source, batch, row: row.into() };
    let injection = if delayed.take().is_some() { None } else { tasks.driver.inject(tasks.node, view) };
    let execute = |tasks: &mut Tasks| tasks.execute(task, edge, batch, &[row]).1;
    tasks.enter(task).holding = None;
    Some(match injection {
        None => execute(tasks),
        Some(Injection::Duplicate) => execute(tasks).and_then(|()| execute(tasks)),
        Some(Injection::Fail(message)) => Err(tasks.fault(task, FailureKind::Error, message, true)),
        Some(Injection::Panic(message)) => Err(tasks.fault(task, FailureKind::Panic, message, true)),
        Some(Injection::Delay(delay)) => {
            let (out, tag) = (tasks.out(), batch.tag(row.into()));
            if tag.is_shared() {
                out.inherit_set(&batch.anchor_sets[tag.slot()]);
            }
            out.watch.set_executing(tag);
            *delayed = Some(out.now.saturating_add(delay));
            return None;
        }
    })
}

impl Role for Bolt {
    fn control(&mut self, tasks: &mut Tasks, control: Control) -> Step {
        match control {
            Control::Committed(checkpoint) => tasks.commit(checkpoint),
            _ => Ok(()),
        }
    }

    fn work(&mut self, tasks: &mut Tasks) -> Step<bool> {
        if self.delayed.is_some_and(|until| tasks.out().now < until) {
            return Ok(false);
        }
        let mut worked = self.delayed.is_none() && self.run_due(tasks)?;
        if worked {
            // Ticks and timers are no part of the next inputs' latency.
            tasks.lap(Activity::Busy, tasks.driver.now());
        }
        if !self.ended && self.delayed.is_none() {
            worked |= self.gather.complete(tasks)?;
            gather::pass_on(tasks);
        }
        if let Some((then, deadline)) = self.waiting {
            worked |= self.proceed(tasks, then, deadline)?;
        } else if self.delayed.is_some()
            || !tasks.router().0.is_congested() && tasks.out().held() < tasks.out().max_held
        {
            worked |= self.take_input(tasks)?;
            // A `wake` that is asked for at once comes before these inputs are reported as done.
            if self.delayed.is_none() && tasks.stage.emitter().now >= tasks.next_due {
                self.run_due(tasks)?;
            }
        }
        self.forward(tasks, false);
        Ok(worked)
    }

    fn rest(&mut self, tasks: &mut Tasks) -> Step<bool> {
        // A bolt that holds all that it may and waits for more would wait for ever.
        let stuck = self.unflushed
            && tasks.out().held() >= tasks.out().max_held
            && tasks.description().has(Hook::Flush);
        if stuck {
            self.flush(tasks)?;
        }
        self.forward(tasks, true);
        Ok(stuck)
    }

    fn deadline(&self, tasks: &Tasks) -> Duration {
        let due = if self.ended { Duration::MAX } else { tasks.next_due };
        self.delayed.unwrap_or(self.waiting.map_or(due, |(_, deadline)| deadline.min(due)))
    }

    fn abandon(&mut self, tasks: &mut Tasks, _task: usize, why: &Failure) -> Step {
        let mut holds = tasks.out().watch.holds.lock();
        let held: Vec<_> =
            holds.live.iter().filter(|(_, hold)| hold.task == why.task).map(|(&id, _)| id).collect();
        held.into_iter().for_each(|id| holds.settle(id, Err((why.kind, why.message.clone()))));
        drop(holds);
        settle::holds(tasks).map(drop)
    }

    fn is_delayed(&self) -> bool {
        self.delayed.is_some()
    }

    fn can_restart(&self) -> bool {
        self.waiting.is_none() && !self.ended
    }
}
