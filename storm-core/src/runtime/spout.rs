//! A spout's executor: when its tasks are polled, and the markers that start from it.

use std::time::Duration;

use super::executor::Role;
use super::gather;
use super::mail::{Control, Event, Marker};
use super::spout_clock::SpoutClock;
use super::tasks::{Step, Tasks};
use super::trees::Trees;
use super::watermark::Clock;
use crate::component::describe::Hook;
use crate::component::partitions::Progress;
use crate::component::{Failure, Next};
use crate::tuple::tag::Tag;

/// How long a task is held at max pending before bolts are asked to let go of what they buffer.
const PATIENCE: Duration = Duration::from_millis(100);
/// A busy spout sends watermarks this often, or after this many steps.
const WATERMARK_EVERY: (Duration, u32) = (Duration::from_millis(10), 64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Poll {
    Now,
    /// It has said `Idle` since the first time, and is polled again at the second.
    Idle(Duration, Duration),
    /// It has said when to wake it.
    Asleep,
    Done,
}

#[allow(clippy::struct_excessive_bools)]
pub(crate) struct Spout {
    trees: Trees,
    polls: Vec<Poll>,
    /// The task to try first.
    turn: usize,
    /// The longest wait between polls of an idle task.
    longest_wait: Duration,
    max_pending: usize,
    active: bool,
    stopping: bool,
    quiet: bool,
    ended: bool,
    /// A checkpoint that has been asked for and not yet taken.
    checkpoint: Option<u64>,
    /// Since when every task with more to emit has been at max pending.
    capped: Option<Duration>,
    /// How many rows it had emitted when it last sent a flush marker.
    flushed_rows: u64,
    /// When a task is next to be polled.
    next_poll: Duration,

    clocks: Vec<SpoutClock>,
    /// When the watermarks were last worked out, and the steps since.
    marked: (Duration, u32),
    /// When the last step was, and how much of the time since may count as silence.
    listened: (Duration, Duration),
}

impl Spout {
    pub(crate) fn new(tasks: &mut Tasks) -> Self {
        let plan = tasks.plan();
        // Idle spouts together wake the process about 250 times a second, however many there are.
        let cost = |node: usize| 4000 * plan.nodes[node].executors.len() + 40 * plan.nodes[node].tasks.len();
        let longest_wait = Duration::from_micros(plan.spouts().map(cost).sum::<usize>() as u64);
        let (clocks, max_pending) =
            (SpoutClock::all(plan, tasks.executor), plan.topology.settings.max_pending);
        let out = tasks.stage.emitter();
        out.roots.pending = vec![0; tasks.tasks.len()];
        out.roots.max_pending = max_pending;
        out.timed = !clocks.is_empty();
        for task in &mut tasks.tasks {
            let partition = out.timed.then(|| out.partitions.open(task.context.task_id()));
            out.implicit.push(partition);
            if out.timed || out.retries {
                task.tag = Tag::new(tasks.executor, partition.map_or(0, |partition| partition.0));
            }
        }
        let now = out.now;
        Self {
            trees: Trees::new(tasks),
            polls: vec![Poll::Now; tasks.tasks.len()],
            turn: 0,
            longest_wait,
            max_pending,
            active: false,
            stopping: false,
            quiet: false,
            ended: false,
            checkpoint: None,
            capped: None,
            flushed_rows: 0,
            next_poll: Duration::MAX,
            clocks,
            marked: (now, 0),
            listened: (now, Duration::ZERO),
        }
    }

    fn set_active(&mut self, tasks: &mut Tasks, active: bool) -> Step {
        if std::mem::replace(&mut self.active, active) == active {
            return Ok(());
        }
        tasks.hook_all(if active { Hook::Activate } else { Hook::Deactivate })
    }

    /// Polls tasks in turn, until one has been busy or all have been tried.
    fn poll(&mut self, tasks: &mut Tasks) -> Step<bool> {
        let (now, news) = (tasks.out().now, tasks.out().watch.take_news());
        if news {
            (0..self.polls.len())
                .filter(|&task| tasks.tasks[task].take_woken())
                .for_each(|task| self.wake(task, false));
        }
        let (mut capped, mut listening) = (false, Duration::ZERO);
        for _ in 0..self.polls.len() {
            let task = self.turn;
            self.turn = (task + 1) % self.polls.len();
            let due = match self.polls[task] {
                Poll::Done => continue,
                _ if tasks.out().roots.pending[task] >= self.max_pending => {
                    capped = true;
                    continue;
                }
                Poll::Now => now,
                Poll::Idle(_, at) => at,
                Poll::Asleep => tasks.tasks[task].wake_at.unwrap_or(now),
            };
            listening = Duration::MAX;
            if due > now {
                self.next_poll = self.next_poll.min(due);
            } else if self.poll_task(tasks, task)? {
                // A step of a busy spout may have been spent blocked, which is not silence.
                (self.capped, self.listened.1) = (None, Duration::from_millis(10));
                return Ok(true);
            }
        }
        self.capped = capped.then(|| self.capped.unwrap_or(now));
        self.listened.1 = listening;
        Ok(false)
    }

    /// Says whether the task did anything.
    fn poll_task(&mut self, tasks: &mut Tasks, task: usize) -> Step<bool> {
        let emitted = |tasks: &mut Tasks| {
            let (router, out) = tasks.router();
            router.emitted(out) + out.ledger.len() as u64
        };
        let (before, now) = (emitted(tasks), tasks.out().now);
        tasks.tasks[task].wake_at = None;
        let next = tasks.call(task, |stage, slot| stage.poll(task, &slot.context))?;
        let worked = next != Next::Idle || emitted(tasks) != before;
        let out = tasks.stage.emitter();
        if let Some(partition) = out.implicit[task] {
            out.partitions.set_backlog(partition, next == Next::More);
        }
        self.polls[task] = match (next, tasks.tasks[task].wake_at, self.polls[task]) {
            (Next::More, ..) => Poll::Now,
            (Next::Done, ..) => {
                out.implicit[task].take().inspect(|&partition| out.partitions.close(partition));
                Poll::Done
            }
            (Next::Idle, Some(at), _) => {
                self.next_poll = self.next_poll.min(at);
                Poll::Asleep
            }
            // A test's clock does not tick by itself, so there an idle spout is polled at every step.
            _ if tasks.generation.run.simulated => Poll::Now,
            (Next::Idle, None, last) => {
                let since = if let (Poll::Idle(since, _), false) = (last, worked) { since } else { now };
                let at = now + ((now - since) / 4).clamp(Duration::from_micros(50), self.longest_wait);
                self.next_poll = self.next_poll.min(at);
                Poll::Idle(since, at)
            }
        };
        Ok(worked)
    }

    /// Has a task polled at once. Only a failure does that to one which is done.
    fn wake(&mut self, task: usize, failed: bool) {
        if failed || self.polls[task] != Poll::Done {
            self.polls[task] = Poll::Now;
        }
    }

    fn has_no_more(&self) -> bool {
        self.stopping || self.polls.iter().all(|&poll| poll == Poll::Done)
    }

    /// Takes the checkpoint that is asked for, unless it must wait for roots.
    fn take_checkpoint(&mut self, tasks: &mut Tasks) -> Step<bool> {
        // Where a failure comes back to the spout instead of rolling back, a saved position must
        // not pass a tuple that can still fail.
        let must_drain = tasks.description().task_state.is_some() && !tasks.planned().rolls_back;
        let Some(checkpoint) = self.checkpoint.take_if(|_| !must_drain || Trees::pending(tasks) == 0) else {
            return Ok(false);
        };
        tasks.save(checkpoint)?;
        let (mut router, out) = tasks.router();
        router.force(out, Marker::Barrier(checkpoint));
        out.roots.epoch += 1;
        Ok(true)
    }

    /// Asks bolts to flush if nothing else will settle its roots.
    fn nudge(&mut self, tasks: &mut Tasks) {
        let now = tasks.out().now;
        let stuck = self.capped.is_some_and(|since| now >= since + PATIENCE);
        if (stuck || !self.active || self.checkpoint.is_some() || self.has_no_more())
            && Trees::pending(tasks) > 0
        {
            let (mut router, out) = tasks.router();
            let emitted = router.emitted(out);
            if emitted != self.flushed_rows && router.offer(out, Marker::Flush) {
                self.flushed_rows = emitted;
            }
        }
        if stuck {
            self.capped = Some(now);
        }
    }

    fn send_watermarks(&mut self, tasks: &mut Tasks) {
        let (node, ended) = (tasks.node, self.quiet && !self.stopping);
        self.marked = (tasks.out().now, 0);
        for clock in &mut self.clocks {
            let out = tasks.stage.emitter();
            let mark = clock.advance(&out.partitions, ended, out.now, &tasks.generation);
            let marker = Marker::Watermark(Clock::Toward(clock.node()).leaving(node), mark);
            let (mut router, out) = tasks.router();
            if mark == clock.sent || router.offer(out, marker) {
                clock.sent = mark;
            } else {
                // It takes the next credit, or a steady flow of rows would leave it none.
                self.marked.1 = WATERMARK_EVERY.1;
            }
        }
    }
}

impl Role for Spout {
    fn control(&mut self, tasks: &mut Tasks, control: Control) -> Step {
        match control {
            Control::Activate(active) => self.set_active(tasks, active && !self.stopping)?,
            Control::Stop => {
                self.stopping = true;
                self.set_active(tasks, false)?;
            }
            Control::Checkpoint(checkpoint) => self.checkpoint = Some(checkpoint),
            Control::Committed(checkpoint) => {
                tasks.commit(checkpoint)?;
                self.trees.cover(tasks);
            }
            Control::End { finish } => {
                self.trees.deliver(tasks, &mut |_, _| {})?;
                let (mut router, out) = tasks.router();
                router.force(out, Marker::End { finish });
                drop(router);
                tasks.check()?;
                self.ended = true;
                tasks.send(Event::Ended);
            }
            Control::Report { ledger, into_state } => self.trees.report(tasks, &ledger, into_state),
            Control::Failed(root, why) => self.trees.fail(tasks, root.slot(), *why)?,
            Control::Reply(root, text) => {
                if let Some(replies) = tasks.out().replied.get_mut(&root.slot()) {
                    replies.push(text);
                }
            }
            Control::Charges(roots) => self.trees.charge(tasks, &roots)?,
            Control::Progress { node, partition, latest, suspect } => {
                let partitions = &mut tasks.out().partitions;
                if let Some(open) = partitions.open.get_mut(&partition) {
                    let latest = open.progress.get(&node).map_or(latest, |known| known.latest.max(latest));
                    open.progress.insert(node, Progress { latest, suspect, heard: partitions.listening });
                }
            }
            Control::Resumed { node, latest } => {
                self.clocks
                    .iter_mut()
                    .filter(|clock| clock.node() == node)
                    .for_each(|clock| clock.resume(latest));
            }
            Control::Standing { to, from, standing } => {
                self.clocks
                    .iter_mut()
                    .filter(|clock| clock.node() == to)
                    .for_each(|clock| clock.hear(from, standing));
            }
            Control::Close | Control::Pack => {}
        }
        Ok(())
    }

    fn work(&mut self, tasks: &mut Tasks) -> Step<bool> {
        let out = tasks.out();
        let now = out.now;
        let (last, most) = std::mem::replace(&mut self.listened, (now, Duration::ZERO));
        out.partitions.listening += (now - last).min(most);

        let mut heard = Vec::new();
        let delivered = self.trees.deliver(tasks, &mut |task, failed| heard.push((task, failed)));
        heard.into_iter().for_each(|(task, failed)| self.wake(task, failed));
        let mut worked = delivered?;
        if self.ended {
            return Ok(worked);
        }
        worked |= self.take_checkpoint(tasks)?;
        self.next_poll = Duration::MAX;
        if !tasks.router().0.is_congested() {
            worked |= self.trees.retry(tasks)?;
            self.next_poll = self.trees.next_retry();
            if self.active && self.checkpoint.is_none() && !self.trees.is_backlogged() {
                worked |= self.poll(tasks)?;
            }
        }
        gather::pass_on(tasks);
        self.trees.publish(tasks);
        if !self.quiet && self.has_no_more() && Trees::pending(tasks) == 0 && !self.trees.is_gathering(tasks)
        {
            self.quiet = true;
            tasks.send(Event::Quiet);
        }
        self.marked.1 += 1;
        if now >= self.marked.0 + WATERMARK_EVERY.0 || self.marked.1 >= WATERMARK_EVERY.1 {
            self.send_watermarks(tasks);
        }
        Ok(worked)
    }

    fn rest(&mut self, tasks: &mut Tasks) -> Step<bool> {
        if !self.ended {
            self.nudge(tasks);
            self.send_watermarks(tasks);
        }
        Ok(!tasks.out().ledger.consumed.is_empty())
    }

    fn deadline(&self, _: &Tasks) -> Duration {
        if self.ended {
            return Duration::MAX;
        }
        let listening = self
            .clocks
            .iter()
            .filter(|clock| !self.listened.1.is_zero() || self.quiet && clock.follows_the_clock());
        let marks = listening.map(|clock| self.marked.0 + clock.period());
        marks.chain(self.capped.map(|since| since + PATIENCE)).fold(self.next_poll, Duration::min)
    }

    fn abandon(&mut self, tasks: &mut Tasks, task: usize, why: &Failure) -> Step {
        self.trees.fail_all(tasks, task, why)
    }

    fn restarted(&mut self, tasks: &mut Tasks, task: usize) -> Step {
        self.polls[task] = Poll::Now;
        if self.active { tasks.hook(task, Hook::Activate) } else { Ok(()) }
    }

    fn leave(&self, tasks: &mut Tasks) {
        tasks.tasks.iter_mut().zip(&self.polls).for_each(|(task, &poll)| task.done = poll == Poll::Done);
    }

    fn arrive(&mut self, tasks: &Tasks) {
        self.polls = tasks.tasks.iter().map(|task| if task.done { Poll::Done } else { Poll::Now }).collect();
    }

    fn roll_back(&mut self, tasks: &mut Tasks) -> Step {
        self.trees.roll_back(tasks)
    }

    fn is_listening(&self) -> bool {
        !self.listened.1.is_zero()
    }

    fn can_restart(&self) -> bool {
        !self.quiet && self.checkpoint.is_none()
    }
}
