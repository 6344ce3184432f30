//! The executor loop, written once: a step function that threads and the test scheduler both drive.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::bolt::Bolt;
use super::driver::Driver;
use super::generation::{Generation, Halt, Start};
use super::mail::{Control, Event, Fault};
use super::resume::Restored;
use super::spout::Spout;
use super::tasks::{Step, Tasks, panic_text};
use super::timeline::Activity;
use crate::component::describe::Hook;
use crate::component::{Failure, FailureKind};

/// What differs between a spout's executor and a bolt's.
pub(crate) trait Role {
    fn control(&mut self, tasks: &mut Tasks, control: Control) -> Step;
    /// Does a bounded amount of work, and says whether there was any.
    fn work(&mut self, tasks: &mut Tasks) -> Step<bool>;
    /// Its thread has nothing else to do. Says whether this has given it something.
    fn rest(&mut self, tasks: &mut Tasks) -> Step<bool>;
    /// When it next has work if no mail comes.
    fn deadline(&self, tasks: &Tasks) -> Duration;
    /// A task has panicked and will be built anew: fails what it had in flight.
    fn abandon(&mut self, tasks: &mut Tasks, task: usize, why: &Failure) -> Step;
    /// That task has been built and opened again.
    fn restarted(&mut self, _: &mut Tasks, _task: usize) -> Step {
        Ok(())
    }
    /// The generation is ending, to go back to a checkpoint.
    fn roll_back(&mut self, _: &mut Tasks) -> Step {
        Ok(())
    }
    /// Its tasks are about to be packed.
    fn leave(&self, _: &mut Tasks) {}
    /// Its tasks have been unpacked.
    fn arrive(&mut self, _: &Tasks) {}
    /// A test is drawing out a handler call, so it is busy between steps.
    fn is_delayed(&self) -> bool {
        false
    }
    /// It is a spout that is waiting for its source, which a test then polls at every step.
    fn is_listening(&self) -> bool {
        false
    }
    /// A task that panics now can be restarted without repeating or skipping a handler.
    fn can_restart(&self) -> bool {
        true
    }
}

enum State {
    New(Restored),
    Running,
    /// Waiting to build this task anew at this time.
    Restarting(usize, Duration),
    /// It has reported a fault, and waits for the generation to end.
    Faulted,
    Closed,
}

pub(crate) struct Executor {
    tasks: Tasks,
    role: Box<dyn Role>,
    control: Receiver<Control>,
    state: State,
    /// Its inputs go into checkpointed state.
    into_state: bool,
    fused: bool,
}

impl Executor {
    pub(crate) fn new(generation: &Arc<Generation>, start: Start, driver: Rc<dyn Driver>) -> Self {
        let mut tasks = Tasks::new(generation, start.index, driver);
        let role: Box<dyn Role> = if tasks.description().spout {
            Box::new(Spout::new(&mut tasks))
        } else {
            Box::new(Bolt::new(&tasks, start.inbox.data))
        };
        let into_state = tasks.plan().info.checkpoints && tasks.description().is_stateful();
        let fused = tasks.plan().threads[tasks.plan().executors[start.index].thread][0] != start.index;
        Self {
            fused,
            tasks,
            role,
            control: start.inbox.control,
            state: State::New(start.restored),
            into_state,
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        matches!(self.state, State::Closed)
    }

    /// As [`Role::is_listening`].
    pub(crate) fn is_listening(&self) -> bool {
        self.role.is_listening()
    }

    /// Whether it is a fused bolt that has passed more than so many barriers, in a generation that goes on.
    pub(crate) fn is_ahead_of(&self, barriers: u64) -> bool {
        let generation = &self.tasks.generation;
        let passed =
            generation.ports[self.tasks.executor].watch.barriers.load(std::sync::atomic::Ordering::Relaxed);
        self.fused && passed > barriers && generation.halted().is_none()
    }

    /// Handles mail, what is due, and some input. With `brief`, that is a single tuple; otherwise
    /// it goes on until its attention is asked for. Says whether it did anything.
    pub(crate) fn step(&mut self, brief: bool) -> bool {
        self.attempt(|this| {
            let now = this.tasks.driver.now();
            this.tasks.out().now = now;
            this.tasks.out().roots.now = now.as_micros() as u32;
            this.tasks.start_clock(now);
            this.tasks.out().watch.set_attention(brief);
            let worked = match this.state {
                _ if this.tasks.generation.halted().is_some() => return this.close(),
                State::New(_) => this.open()?,
                State::Restarting(task, at) if at <= now => this.restart(task)?,
                State::Running => this.run()?,
                State::Faulted | State::Closed => return Ok(false),
                State::Restarting(..) => false,
            };
            if this.is_closed() {
                return Ok(true);
            }
            let now = if worked { this.tasks.driver.now() } else { now };
            this.flush(Some(now)).map(|()| worked)
        })
    }

    /// Sends all that it has, because its thread is about to wait. Says whether it did anything.
    pub(crate) fn rest(&mut self) -> bool {
        self.attempt(|this| match this.state {
            State::Running => {
                this.flush(None)?;
                Ok(this.role.rest(&mut this.tasks)? | !this.control.is_empty())
            }
            State::Restarting(..) => this.flush(None).map(|()| false),
            _ => Ok(false),
        })
    }

    /// When it next has work if no mail comes.
    pub(crate) fn deadline(&self) -> Duration {
        match self.state {
            State::Running => self.role.deadline(&self.tasks),
            State::Restarting(_, at) => at,
            _ => Duration::MAX,
        }
    }

    fn attempt(&mut self, action: impl FnOnce(&mut Self) -> Step<bool>) -> bool {
        if self.is_closed() {
            return false;
        }
        let shipped = self.tasks.router().0.shipped;
        // Handlers have their own guard. This one catches a state's `Default` or `Drop`, and us.
        let result = catch_unwind(AssertUnwindSafe(|| action(self)))
            .unwrap_or_else(|panic| Err(self.tasks.fault(0, FailureKind::Panic, panic_text(&*panic), false)));
        let worked = result.unwrap_or_else(|fault| {
            if let Err(fault) = self.recover(fault) {
                self.state = State::Faulted;
                self.tasks.send(Event::Fault(fault));
            }
            true
        });
        // A batch that left ahead of a marker may have been what kept it from its input.
        let worked = worked || self.tasks.router().0.shipped != shipped;
        self.stop_clock(worked);
        worked
    }

    fn stop_clock(&mut self, worked: bool) {
        let running = matches!(self.state, State::Running);
        if !(running && self.role.is_delayed()) {
            let now = if worked { self.tasks.driver.now() } else { self.tasks.out().now };
            let blocked = running && self.tasks.router().0.is_congested();
            self.tasks.lap(if blocked { Activity::Blocked } else { Activity::Idle }, now);
        }
    }

    fn open(&mut self) -> Step<bool> {
        // A task that fails to open is not restarted.
        if let State::New(restored) = std::mem::replace(&mut self.state, State::Faulted) {
            if self.tasks.unpack() {
                self.role.arrive(&self.tasks);
            } else {
                self.tasks.open(restored)?;
            }
        }
        self.state = State::Running;
        self.tasks.send(Event::Ready);
        Ok(true)
    }

    fn run(&mut self) -> Step<bool> {
        // No more than are there now, so that a steady flow of acks cannot starve the rest.
        let mail = self.control.len();
        for _ in 0..mail {
            match self.control.try_recv() {
                Ok(Control::Close) => return self.close(),
                Ok(Control::Pack) => return Ok(self.pack()),
                Ok(control) => self.role.control(&mut self.tasks, control)?,
                Err(_) => break,
            }
        }
        Ok(self.role.work(&mut self.tasks)? || mail > 0)
    }

    fn flush(&mut self, now: Option<Duration>) -> Step {
        let (mut router, out) = self.tasks.router();
        router.flush(out, now);
        router.report(out, now, self.into_state);
        drop(router);
        self.tasks.check()
    }

    /// Drops a task that panicked, and restarts it later if its node asks for that.
    fn recover(&mut self, fault: Box<Fault>) -> Step {
        let first = self.tasks.tasks[0].context.task_id();
        let task = fault.failure.task.wrapping_sub(first);
        if fault.failure.kind != FailureKind::Panic || task >= self.tasks.tasks.len() {
            return Err(fault);
        }
        let running = matches!(self.state, State::Running | State::Restarting(..));
        let restart =
            (fault.recoverable && running && self.role.can_restart()).then(|| self.tasks.restart_time(task));
        let outcome = if let Some(at) = restart.flatten() {
            tracing::warn!("restarting: {}", fault.failure);
            self.state = State::Restarting(task, at);
            self.role.abandon(&mut self.tasks, task, &fault.failure)
        } else {
            Err(fault)
        };
        outcome.and(self.tasks.discard(task))
    }

    fn restart(&mut self, task: usize) -> Step<bool> {
        self.tasks.build(task)?;
        self.tasks.hook(task, Hook::Open)?;
        self.state = State::Running;
        self.role.restarted(&mut self.tasks, task).map(|()| true)
    }

    fn pack(&mut self) -> bool {
        self.state = State::Closed;
        self.role.leave(&mut self.tasks);
        self.tasks.pack();
        self.tasks.send(Event::Closed);
        true
    }

    fn close(&mut self) -> Step<bool> {
        if matches!(std::mem::replace(&mut self.state, State::Closed), State::New(_)) {
            // Those that a rebalance left for it are closed too.
            self.tasks.unpack();
        }
        let rollback = self.tasks.generation.halted() == Some(Halt::Rollback);
        let told = if rollback { self.role.roll_back(&mut self.tasks) } else { Ok(()) };
        if let Err(mut fault) = told.and(self.tasks.close()) {
            fault.recoverable = false;
            self.tasks.send(Event::Fault(fault));
        }
        self.tasks.send(Event::Closed);
        Ok(true)
    }
}
