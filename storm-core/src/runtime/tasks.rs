//! An executor's tasks, and the one place where their code is called.
//!
//! Spouts and bolts share all of this: building, opening, saving, restarting and closing a task,
//! and turning an error or a panic into a [`Fault`] that names it.

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::counters::TaskCounters;
use super::driver::Driver;
use super::generation::Generation;
use super::mail::{Event, Fault, Request};
use super::resume::Restored;
use super::router::{self, Router};
use super::snapshot::TaskState;
use super::watermark::START;
use crate::component::call::{Effects, Inputs};
use crate::component::describe::{Description, Hook};
use crate::component::emitter::Emitter;
use crate::component::keys::Keys;
use crate::component::stage::Stage;
use crate::component::watch::TaskWaker;
use crate::component::{Context, Failure, FailureKind, HandlerError};
use crate::topology::Retry;
use crate::topology::plan::{NodePlan, Plan};
use crate::tuple::batch::Batch;
use crate::tuple::tag::Tag;

pub(crate) type Step<T = ()> = Result<T, Box<Fault>>;

pub(crate) struct Task {
    pub(crate) context: Context,
    pub(crate) keys: Keys,
    /// It has an instance.
    pub(crate) live: bool,
    /// A spout that had said `Done` when it was moved.
    pub(crate) done: bool,
    /// What its emits inherit outside an input: a spout's current partition.
    pub(crate) tag: Tag,
    pub(crate) waker: Arc<TaskWaker>,
    pub(crate) wake_at: Option<Duration>,
    /// The interval, and when the next is due.
    pub(crate) tick: Option<(Duration, Duration)>,
    /// How many times in a row it has panicked, and when it last did.
    panics: (u32, Duration),
}

impl Task {
    pub(crate) fn take_woken(&self) -> bool {
        self.waker.woken.load(Relaxed) && self.waker.woken.swap(false, Acquire)
    }
}

pub(crate) struct Tasks {
    pub(crate) generation: Arc<Generation>,
    pub(crate) driver: Rc<dyn Driver>,
    pub(crate) executor: usize,
    pub(crate) node: usize,
    pub(crate) stage: Box<dyn Stage>,
    router: Rc<RefCell<Router>>,
    pub(crate) tasks: Vec<Task>,
    /// No tick, wake or clock timer is due before this.
    pub(crate) next_due: Duration,
    /// No event timer is due before this watermark.
    pub(crate) next_event: i64,
    /// A checkpoint that was saved here and is not known to be committed.
    uncommitted: Option<u64>,
    restart: Option<Retry>,
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> String {
    let text =
        panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("(the panic's value is not text)").to_owned()
}

impl Tasks {
    pub(crate) fn new(generation: &Arc<Generation>, executor: usize, driver: Rc<dyn Driver>) -> Self {
        let plan = generation.plan();
        let (node, ids) = (plan.executors[executor].node, plan.executors[executor].tasks.clone());
        let planned = &plan.nodes[node];
        let rng = Xoshiro256PlusPlus::seed_from_u64(generation.seed.wrapping_add((executor as u64) << 40));
        let (mut out, router) = router::connect(generation, executor, &driver, rng);
        (out.now, out.max_held, out.retries) =
            (driver.now(), plan.node(node).max_held, planned.retry.is_some());
        out.partitions.ids = Arc::clone(&generation.run.partition_ids);
        let tasks = ids.clone().map(|id| {
            let waker =
                Arc::new(TaskWaker { woken: AtomicBool::new(false), watch: Arc::clone(&out.watch).into() });
            let context = Context {
                run: Arc::clone(&plan.info),
                component: plan.node(node).name.clone(),
                index: id - planned.tasks.start,
                tasks: planned.tasks.clone(),
                executor: executor - planned.executors.start,
                retries: out.retries,
                simulated: generation.run.simulated,
                call_timeout: plan.node(node).call_timeout.unwrap_or(plan.info.tuple_timeout),
                waker: Arc::clone(&waker).into(),
                instruments: Arc::clone(&generation.run.counters.task(id).instruments),
            };
            let keys = Keys::new(planned.key.clone(), [out.rng.next_u64(), out.rng.next_u64()]);
            Task {
                context,
                keys,
                live: false,
                done: false,
                tag: Tag::NONE,
                waker,
                wake_at: None,
                tick: None,
                panics: (0, out.now),
            }
        });
        Self {
            generation: Arc::clone(generation),
            driver,
            executor,
            node,
            tasks: tasks.collect(),
            stage: (plan.node(node).new_stage)(out, ids.len()),
            router,
            next_due: Duration::MAX,
            next_event: i64::MAX,
            uncommitted: None,
            // Checkpointed state that a panic left half updated can only be rolled back.
            restart: plan
                .node(node)
                .restart
                .filter(|_| !(plan.info.checkpoints && plan.node(node).description.is_stateful())),
        }
    }

    pub(crate) fn plan(&self) -> &Plan {
        self.generation.plan()
    }

    pub(crate) fn planned(&self) -> &NodePlan {
        &self.plan().nodes[self.node]
    }

    pub(crate) fn description(&self) -> &Description {
        &self.plan().node(self.node).description
    }

    pub(crate) fn out(&mut self) -> &mut Emitter {
        self.stage.emitter()
    }

    pub(crate) fn router(&mut self) -> (RefMut<'_, Router>, &mut Emitter) {
        (self.router.borrow_mut(), self.stage.emitter())
    }

    pub(crate) fn counters(&self, task: usize) -> &TaskCounters {
        self.generation.run.counters.task(self.tasks[task].context.task_id())
    }

    pub(crate) fn send(&self, event: Event) {
        self.generation.run.events.send(event);
    }

    pub(crate) fn fault(
        &self,
        task: usize,
        kind: FailureKind,
        message: String,
        recoverable: bool,
    ) -> Box<Fault> {
        let context = &self.tasks[task].context;
        let failure =
            Failure { component: context.component.clone(), task: context.task_id(), kind, message };
        if kind != FailureKind::RolledBack {
            self.generation.run.counters.note_error(&failure, self.driver.now());
        }
        Box::new(Fault { failure, recoverable })
    }

    /// Fails if something that was emitted or asked for cannot be done.
    pub(crate) fn check(&mut self) -> Step {
        let task = self.out().local;
        match self.out().fault.clone() {
            Some(message) => Err(self.fault(task, FailureKind::Error, message, false)),
            None => Ok(()),
        }
    }

    /// Makes `task` the sender of what is emitted next.
    pub(crate) fn enter(&mut self, task: usize) -> &mut Emitter {
        if self.out().local != task {
            self.switch_clock(task);
        }
        let out = self.stage.emitter();
        out.enter_task(self.tasks[task].context.task_id(), task);
        out.lineage.tag = self.tasks[task].tag;
        out
    }

    /// Runs a user's code as `task`.
    #[inline]
    pub(crate) fn call<T>(
        &mut self,
        index: usize,
        code: impl FnOnce(&mut dyn Stage, &mut Task) -> Result<T, HandlerError>,
    ) -> Step<T> {
        let out = self.enter(index);
        (out.at, out.holding, out.removing) = (0, None, false);
        let result = catch_unwind(AssertUnwindSafe(|| code(&mut *self.stage, &mut self.tasks[index])));
        self.leave(index);
        self.check()?;
        match result {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(self.fault(index, FailureKind::Error, error.0, true)),
            Err(panic) => {
                self.out().forget_half_rows();
                Err(self.fault(index, FailureKind::Panic, panic_text(&*panic), true))
            }
        }
    }

    fn leave(&mut self, index: usize) {
        let (out, task) = (self.stage.emitter(), &mut self.tasks[index]);
        out.watch.set_executing(Tag::NONE);
        if task.tag != Tag::NONE {
            task.tag = out.lineage.tag.origin();
        }
        if std::mem::take(&mut out.rollback_forbidden) {
            self.generation.run.events.send(Event::Request(Request::ForbidRollback));
        }
        if std::mem::take(&mut out.stop_requested) {
            self.generation.run.events.send(Event::Request(Request::Stop));
        }
        if let Some(record) = out.rejected.take() {
            self.generation.run.counters.note_rejection(&task.context, record, out.now);
        }
        if let Some(at) = out.wake_at.take() {
            task.wake_at = Some(at);
            self.next_due = self.next_due.min(at);
        }
        if let Some(every) = out.tick_every.take() {
            let every = every.max(Duration::from_millis(1));
            task.tick = Some((every, out.now.saturating_add(every)));
            self.next_due = self.next_due.min(out.now.saturating_add(every));
        }
    }

    /// Runs a handler that takes no row, and returns what it saved.
    fn hook_with(&mut self, task: usize, hook: Hook, saved: &[Vec<u8>]) -> Step<Vec<u8>> {
        let mut save = Vec::new();
        if self.tasks[task].live && self.description().has(hook) {
            let batch = Batch::default();
            self.call(task, |stage, Task { context, keys, .. }| {
                let inputs = Inputs { saved, ..Inputs::new(context, &batch) };
                stage.handle(task, hook, inputs, Effects { keys, save: &mut save })
            })?;
            self.apply_key_ops(task, &[])?;
        }
        Ok(save)
    }

    /// Runs one task's handler for `hook`, if it has one: once, or once per key.
    pub(crate) fn hook(&mut self, task: usize, hook: Hook) -> Step {
        if self.description().per_key.contains(&hook) {
            return self.for_each_key(task, hook);
        }
        self.hook_with(task, hook, &[]).map(drop)
    }

    pub(crate) fn hook_all(&mut self, hook: Hook) -> Step {
        if self.description().has(hook) {
            (0..self.tasks.len()).try_for_each(|task| self.hook(task, hook))?;
        }
        Ok(())
    }

    /// Builds, restores and opens every task.
    pub(crate) fn open(&mut self, restored: Restored) -> Step {
        let out = self.out();
        (out.checkpoint, out.watermark) = (restored.checkpoint, restored.watermark.unwrap_or(i64::MIN));
        self.resume_marking(restored.marked);
        let mut keyed = restored.keyed.into_iter();
        for task in 0..self.tasks.len() {
            self.build(task)?;
            let entries = keyed.next().unwrap_or_default();
            let restore = self.restore_keys(task, &entries).and_then(|()| match &restored.own {
                Some(saved) => self.hook_with(task, Hook::Restore, saved).map(drop),
                None => Ok(()),
            });
            restore.map_err(|mut fault| {
                let message = &mut fault.failure.message;
                *message = format!("it cannot resume from checkpoint {}: {message}", restored.checkpoint);
                fault
            })?;
            self.hook(task, Hook::Open)?;
        }
        Ok(())
    }

    pub(crate) fn build(&mut self, task: usize) -> Step {
        let (node, construct) = (self.node, Arc::clone(&self.plan().topology.constructors[self.node]));
        if self.description().has(Hook::Tick) {
            self.out().tick_every = Some(self.description().tick.unwrap_or(Duration::from_secs(1)));
        }
        self.call(task, |stage, slot| {
            let instance = stage.construct(&slot.context, &|| construct(node, &slot.context))?;
            stage.replace(task, Some(instance));
            slot.live = true;
            Ok(())
        })
    }

    /// Drops a task's instance, without calling it again.
    pub(crate) fn discard(&mut self, task: usize) -> Step {
        self.call(task, |stage, slot| {
            slot.live = false;
            drop(stage.replace(task, None));
            Ok(())
        })
    }

    /// How often in a row `task` would have panicked if it did so now, and the delay for that.
    fn next_restart(&self, task: usize) -> Option<(u32, Duration)> {
        /// A panic this long after the last starts the count again.
        const HEALTHY: Duration = Duration::from_secs(60);
        let (count, last) = self.tasks[task].panics;
        let count = if self.driver.now().saturating_sub(last) > HEALTHY { 1 } else { count + 1 };
        Some((count, self.restart?.delay(count)?))
    }

    pub(crate) fn may_restart(&self, task: usize) -> bool {
        self.next_restart(task).is_some()
    }

    pub(crate) fn give_up_restarts(&mut self) {
        self.restart = None;
    }

    /// When a task that has just panicked is to be built anew, if it is.
    pub(crate) fn restart_time(&mut self, task: usize) -> Option<Duration> {
        let (count, delay) = self.next_restart(task)?;
        let at = self.driver.now().saturating_add(delay);
        self.tasks[task].panics = (count, at);
        Some(at)
    }

    /// The latest event time that it has marked, in this generation or before.
    pub(crate) fn marked(&mut self) -> Option<i64> {
        let (mut router, out) = self.router();
        router.assign_all(out);
        router.marking.as_ref().map(|marking| marking.latest(out.now)).filter(|&latest| latest != START)
    }

    /// Goes on from what [`marked`](Self::marked) gave in the generation before.
    pub(crate) fn resume_marking(&self, marked: Option<i64>) {
        if let (Some(marking), Some(latest)) = (&mut self.router.borrow_mut().marking, marked) {
            marking.resume(latest, &self.generation);
        }
    }

    /// Sends every task's state to the coordinator.
    pub(crate) fn save(&mut self, checkpoint: u64) -> Step {
        // A checkpoint starts only after the one before is durable, though that news may be behind.
        self.commit(checkpoint - 1)?;
        self.out().checkpoint = checkpoint;
        let (mut tasks, marked) = (Vec::new(), self.marked());
        if self.description().is_stateful() {
            for task in 0..self.tasks.len() {
                let own = self.hook_with(task, Hook::Save, &[])?;
                let keyed = self.save_keys(task)?;
                tasks.push(TaskState { watermark: self.out().watermark, marked, own, keyed });
            }
        } else if marked.is_some() {
            tasks.push(TaskState { watermark: START, marked, ..TaskState::default() });
        }
        self.uncommitted = Some(checkpoint);
        self.send(Event::Saved { executor: self.executor, tasks });
        Ok(())
    }

    /// Runs `commit` if what was last saved here is covered by this durable checkpoint.
    pub(crate) fn commit(&mut self, durable: u64) -> Step {
        match self.uncommitted.take_if(|saved| *saved <= durable) {
            Some(_) => self.hook_all(Hook::Commit),
            None => Ok(()),
        }
    }

    /// Closes and drops every task, whatever happens to the others, and returns the first fault.
    pub(crate) fn close(&mut self) -> Step {
        let mut result = Ok(());
        self.out().fault = None;
        for task in 0..self.tasks.len() {
            result = result.and(self.hook(task, Hook::Close)).and(self.discard(task));
        }
        if self.generation.halted().is_none() {
            let (mut router, out) = self.router();
            router.assign_all(out);
        }
        result.and_then(|()| self.check())
    }
}
