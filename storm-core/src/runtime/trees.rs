//! A spout executor's tuple trees, from the reports on them to the one `ack` or `fail` of each.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::time::Duration;

use super::mail::Fault;
use super::retry::Copy;
use super::tasks::{Step, Tasks};
use super::timeout;
use crate::component::ledger::{self, Ledger};
use crate::component::roots::Phase;
use crate::component::{Failure, FailureKind};
use crate::topology::Retry;
use crate::tuple::tag::Tag;
use crate::tuple::{Failed, TaskId, Tuple};

pub(crate) struct Trees {
    /// Complete, and to be acked.
    done: Vec<u32>,
    /// Complete, and waiting for a checkpoint to cover them.
    in_state: Vec<u32>,
    /// By task, how many of those there are.
    uncovered: Vec<usize>,
    /// How many of its barriers are committed.
    committed: u32,
    /// Failed, and the spout is to be told. Each has a slot of its own, which holds its id.
    failed: VecDeque<(usize, Failure)>,
    /// Sealed trees that have failed, and may not have been gathered everywhere yet.
    unsealing: Vec<usize>,
    policy: Option<Retry>,
    /// Failed, and to be emitted again, likewise in a slot of their own.
    retries: BinaryHeap<Reverse<(Duration, usize)>>,
    waiting: HashMap<usize, Copy>,
}

impl Trees {
    pub(crate) fn new(tasks: &Tasks) -> Self {
        Self {
            done: Vec::new(),
            in_state: Vec::new(),
            uncovered: vec![0; tasks.tasks.len()],
            committed: 0,
            failed: VecDeque::new(),
            unsealing: Vec::new(),
            policy: tasks.planned().retry,
            retries: BinaryHeap::new(),
            waiting: HashMap::new(),
        }
    }

    /// The roots that have not been acked or failed, but for those that only await a checkpoint.
    pub(crate) fn pending(tasks: &mut Tasks) -> usize {
        tasks.out().roots.pending.iter().sum()
    }

    /// Whether a bolt has yet to run `gathered` for a tree that has failed.
    pub(crate) fn is_gathering(&mut self, tasks: &mut Tasks) -> bool {
        self.unsealing.retain(|&slot| tasks.out().roots.slots[slot].phase == Phase::Failed);
        !self.unsealing.is_empty()
    }

    pub(crate) fn publish(&self, tasks: &mut Tasks) {
        if !tasks.out().roots.slots.is_empty() {
            for (task, uncovered) in self.uncovered.iter().enumerate() {
                let pending = tasks.out().roots.pending[task];
                tasks.counters(task).pending.set(pending + uncovered);
            }
        }
    }

    /// Enters what the spout itself has sent. That must come before any report on it.
    fn enter_own(&mut self, tasks: &mut Tasks) {
        let (mut router, out) = tasks.router();
        if !out.ledger.consumed.is_empty() {
            // These roots may have rows in several batches, which must all be counted first.
            router.assign_all(out);
        }
        out.roots.produce(&out.ledger.produced);
        out.roots.consume(&out.ledger.consumed, false, &mut self.done, &mut self.in_state);
        out.ledger.produced.clear();
        out.ledger.consumed.clear();
    }

    pub(crate) fn report(&mut self, tasks: &mut Tasks, ledger: &Ledger, into_state: bool) {
        self.enter_own(tasks);
        let (roots, known) = (&mut tasks.out().roots, self.in_state.len());
        roots.produce(&ledger.produced);
        roots.consume(&ledger.consumed, into_state, &mut self.done, &mut self.in_state);
        let covered = self.in_state.extract_if(known.., |slot| {
            let root = &roots.slots[*slot as usize];
            let covered = root.epoch < self.committed;
            roots.pending[usize::from(root.task)] -= usize::from(!covered);
            self.uncovered[usize::from(root.task)] += usize::from(!covered);
            covered
        });
        self.done.extend(covered);
    }

    /// Its last barrier has been committed.
    pub(crate) fn cover(&mut self, tasks: &mut Tasks) {
        let roots = &mut tasks.out().roots;
        self.committed = roots.epoch;
        for slot in self.in_state.extract_if(.., |slot| roots.slots[*slot as usize].epoch < self.committed) {
            let task = usize::from(roots.slots[slot as usize].task);
            self.uncovered[task] -= 1;
            roots.pending[task] += 1;
            self.done.push(slot);
        }
    }

    pub(crate) fn charge(&mut self, tasks: &mut Tasks, roots: &[(Tag, TaskId)]) -> Step {
        for &(tag, task) in roots {
            let Some(root) = tasks.out().roots.slots.get_mut(tag.slot()).filter(|root| root.is_out()) else {
                continue;
            };
            root.charges += 1;
            if root.charges > timeout::CHARGES {
                let component = tasks.plan().node_of(task).name.clone();
                let message = timeout::message(tasks.plan().info.tuple_timeout);
                let why = Failure { component, task, kind: FailureKind::Timeout, message };
                tasks.generation.run.counters.note_error(&why, tasks.driver.now());
                self.fail(tasks, tag.slot(), why)?;
            }
        }
        Ok(())
    }

    /// Fails the root in `slot`, unless it has failed already.
    pub(crate) fn fail(&mut self, tasks: &mut Tasks, slot: usize, why: Failure) -> Step {
        let root = tasks.out().roots.slots[slot];
        if !root.is_out() {
            return Ok(());
        }
        if tasks.planned().rolls_back || self.policy.is_none() && !tasks.description().hears_failures {
            return Err(Box::new(Fault { failure: why, recoverable: true }));
        }
        let task = usize::from(root.task);
        tasks.counters(task).failed(why.kind).add(1);
        self.is_gathering(tasks);
        self.unsealing.extend(tasks.out().replied.remove(&slot).map(|_| slot));
        // What is left of the tree keeps the old slot, and the id moves to a new one.
        let roots = &mut tasks.out().roots;
        roots.slots[slot].phase = Phase::Failed;
        roots.pending[task] -= 1;
        let next = roots.open(task);
        roots.slots[next].phase = Phase::Quiet;
        tasks.stage.move_id(slot, next);

        let (mut router, out) = tasks.router();
        router.assign_all(out);
        let copy = router.kept.as_mut().map(|kept| std::mem::take(kept.copy(slot)));
        drop(router);
        let (Some(policy), Some(mut copy)) = (self.policy, copy) else {
            self.failed.push_back((next, why));
            return Ok(());
        };
        copy.failures += 1;
        match policy.delay(copy.failures) {
            Some(delay) if !copy.dead => {
                self.retries.push(Reverse((tasks.out().now.saturating_add(delay), next)));
                self.waiting.insert(next, copy);
                Ok(())
            }
            _ => give_up(tasks, next, &copy, why),
        }
    }

    /// Fails the roots of one task.
    pub(crate) fn fail_all(&mut self, tasks: &mut Tasks, task: usize, why: &Failure) -> Step {
        for slot in 0..tasks.out().roots.slots.len() {
            if task == usize::from(tasks.out().roots.slots[slot].task) {
                self.fail(tasks, slot, why.clone())?;
            }
        }
        Ok(())
    }

    /// So many tuples wait for a retry that reading more would only add to them.
    pub(crate) fn is_backlogged(&self) -> bool {
        const MOST_WAITING: usize = 10_000;
        self.waiting.len() >= MOST_WAITING
    }

    pub(crate) fn next_retry(&self) -> Duration {
        self.retries.peek().map_or(Duration::MAX, |&Reverse((at, _))| at)
    }

    /// Emits again the tuples whose back-off is over, and says whether there were any.
    pub(crate) fn retry(&mut self, tasks: &mut Tasks) -> Step<bool> {
        let mut any = false;
        while self.next_retry() <= tasks.out().now && !tasks.router().0.is_congested() {
            let Some(Reverse((_, slot))) = self.retries.pop() else { break };
            let copy = self.waiting.remove(&slot).unwrap_or_default();
            revive(tasks, slot, copy.failures, false);
            copy.emit(slot, tasks.out());
            any = true;
        }
        tasks.check().map(|()| any)
    }

    /// Calls `ack` and `fail` for what has been settled, and `heard` with each task that hears of
    /// any and whether that is a failure. Says whether there was anything.
    pub(crate) fn deliver(&mut self, tasks: &mut Tasks, heard: &mut dyn FnMut(usize, bool)) -> Step<bool> {
        self.enter_own(tasks);
        let any = !self.done.is_empty() || !self.failed.is_empty();
        let mut start = 0;
        let mut result = Ok(());
        while start < self.done.len() && result.is_ok() {
            let (slots, rest) = (&tasks.out().roots.slots, &self.done[start..]);
            let task = slots[rest[0] as usize].task;
            let run = if self.uncovered.len() == 1 {
                rest.len()
            } else {
                rest.iter().take_while(|&&slot| slots[slot as usize].task == task).count()
            };
            let (task, mut left) = (usize::from(task), rest[..run].iter());
            result = tasks.call(task, |stage, slot| stage.ack(task, &slot.context, &mut left));
            let acked = &rest[..run - left.len()];
            tasks.counters(task).acked.add(acked.len());
            tasks.time_acks(task, acked);
            release(tasks, task, acked);
            start += acked.len();
            heard(task, false);
        }
        self.done.drain(..start);
        result?;
        while let Some((slot, why)) = self.failed.pop_front() {
            let task = usize::from(tasks.out().roots.slots[slot].task);
            let result = tasks.call(task, |stage, owner| stage.fail(task, &owner.context, slot, why));
            release(tasks, task, &[slot as u32]);
            heard(task, true);
            result?;
        }
        if any {
            self.publish(tasks);
        }
        Ok(any)
    }

    /// Tells the spout of every id that it has not heard of: the generation is over.
    pub(crate) fn roll_back(&mut self, tasks: &mut Tasks) -> Step {
        for slot in 0..tasks.out().roots.slots.len() {
            let task = usize::from(tasks.out().roots.slots[slot].task);
            if tasks.tasks[task].live {
                let message = "the topology went back to its last checkpoint".to_owned();
                let why = tasks.fault(task, FailureKind::RolledBack, message, true).failure;
                tasks.call(task, |stage, owner| stage.fail(task, &owner.context, slot, why))?;
            }
        }
        for (task, uncovered) in self.uncovered.iter().enumerate() {
            let pending = tasks.out().roots.pending[task];
            tasks.counters(task).failed(FailureKind::RolledBack).add(pending + uncovered);
        }
        Ok(())
    }
}

/// Frees the slots of roots that the spout has heard of.
fn release(tasks: &mut Tasks, task: usize, slots: &[u32]) {
    let (mut router, out) = tasks.router();
    out.roots.release(task, slots);
    if !out.replied.is_empty() {
        slots.iter().for_each(|&slot| drop(out.replied.remove(&(slot as usize))));
    }
    if let Some(kept) = &mut router.kept {
        slots.iter().for_each(|&slot| kept.forget(slot as usize));
    }
}

/// Makes a waiting slot a running root again, with its task as the sender.
fn revive(tasks: &mut Tasks, slot: usize, failures: u32, dead: bool) {
    let (mut router, out) = tasks.router();
    let root = &mut out.roots.slots[slot];
    (root.phase, root.epoch) = (Phase::Out, out.roots.epoch);
    let task = root.task.into();
    out.roots.born[slot] = out.roots.now;
    if let Some(copy) = router.kept.as_mut().map(|kept| kept.copy(slot)) {
        (copy.failures, copy.dead) = (failures, dead);
    }
    // It may have rows in several batches, or none.
    ledger::enter(&mut out.ledger.consumed, &[Tag::new(out.executor, 0).with_slot(slot)], 0);
    drop(router);
    tasks.enter(task);
}

/// Sends a root's tuples to the `failures` stream in its place, or else stops the run.
fn give_up(tasks: &mut Tasks, slot: usize, copy: &Copy, mut why: Failure) -> Step {
    let task = usize::from(tasks.out().roots.slots[slot].task);
    let position = tasks
        .call(task, |stage, owner| Ok(if owner.live { stage.position(task, slot) } else { String::new() }))?;
    let wired = tasks.out().failures_are_wired() && !copy.dead;
    let Some(tuples) = copy.to_json(tasks.out()).ok().filter(|_| wired) else {
        let from = if position.is_empty() { position } else { format!(" from {position}") };
        let spout = &tasks.plan().node(tasks.node).name;
        why.message += &if copy.dead {
            format!(" (on the dead letter for a tuple of `{spout}`{from})")
        } else {
            format!(
                " (`{spout}` gave up on the tuple{from} after {} attempts; wire `{spout}.failures` to keep going)",
                copy.failures
            )
        };
        return Err(Box::new(Fault { failure: why, recoverable: false }));
    };
    tracing::warn!("giving up after {} attempts: {why}", copy.failures);
    revive(tasks, slot, copy.failures, true);
    let mut failed = Failed {
        component: why.component,
        cause: why.message,
        attempts: copy.failures,
        position,
        ..Failed::default()
    };
    let out = tasks.out();
    for tuple in tuples {
        failed.tuple = tuple;
        out.push_tagged(out.failures(), Tag::new(out.executor, 0).with_slot(slot), |row| failed.write(row));
    }
    tasks.check()
}
