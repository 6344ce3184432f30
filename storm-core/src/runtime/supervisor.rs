//! A whole run: it starts generations, rolls back to a checkpoint after a fault, and decides the result.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use crossbeam_channel::Receiver;
use crossbeam_utils::sync::Unparker;
use parking_lot::Mutex;

use super::Error;
use super::coordinator::{Coordinator, Wishes};
use super::counters::{Counters, Summary};
use super::generation::{Generation, Halt, Run};
use super::mail::{Event, Events, Fault, Request};
use super::metrics::Status;
use super::rebalance::Rebalance;
use super::resume::{self, Restored};
use super::store::Store;
use crate::topology::Topology;
use crate::topology::plan::Plan;

/// How long a run that has failed waits for handlers to return before it leaves them behind.
pub(crate) const GRACE: Duration = Duration::from_millis(500);

/// What a supervisor needs from whatever runs it.
pub(crate) trait Host {
    /// Starts the executors of a new generation.
    fn launch(&mut self, run: &Arc<Run>, restored: Vec<Restored>) -> Result<Arc<Generation>, Error>;
    /// Does slow work, off the supervisor's thread if there is one.
    fn offload(&mut self, work: Box<dyn FnOnce() + Send>) -> Result<(), Error>;
}

/// A generation is ending at once.
struct Halting {
    error: Error,
    /// After this delay, another starts.
    rollback: Option<Duration>,
    deadline: Duration,
}

pub(crate) struct Supervisor {
    pub(crate) run: Arc<Run>,
    pub(crate) events: Receiver<Event>,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) coordinator: Option<Coordinator>,
    halting: Option<Halting>,
    /// When the next generation starts, while there is none.
    start_at: Duration,
    /// The next generation cannot start until other workers have joined.
    pub(crate) awaits_workers: bool,
    wishes: Wishes,
    /// Why the newest generation is being opened.
    opening: Status,
    /// The first is being carried out.
    rebalances: VecDeque<Rebalance>,
    /// The plan that it asks for, until a generation starts with that.
    next_plan: Option<Plan>,
    drain_deadline: Duration,
    /// Rollbacks since a checkpoint last covered new input.
    rollbacks: u32,
    may_roll_back: bool,
    /// The highest checkpoint number used.
    number: u64,
    /// The tuples that earlier generations left unexecuted.
    dropped: u64,
    /// Every executor has closed.
    pub(crate) clean: bool,
}

impl Supervisor {
    pub(crate) fn new(
        topology: Topology,
        store: Option<Arc<dyn Store>>,
        bell: Unparker,
        simulated: bool,
    ) -> Result<Self, Error> {
        let plan = Plan::new(topology, store.is_some()).map_err(Error::Invalid)?;
        let (queue, events) = crossbeam_channel::unbounded();
        let run = Run {
            counters: Counters::new(&plan),
            plan: Arc::new(plan).into(),
            events: Events { queue, bell },
            simulated,
            luggage: Mutex::default(),
            newcomers: Mutex::default(),
            partition_ids: Arc::default(),
            remotes: Mutex::default(),
        };
        Ok(Self {
            run: Arc::new(run),
            events,
            store,
            coordinator: None,
            halting: None,
            start_at: Duration::ZERO,
            awaits_workers: false,
            wishes: Wishes { active: true, stop: false, hand_over: false },
            opening: Status::Starting,
            rebalances: VecDeque::new(),
            next_plan: None,
            drain_deadline: Duration::MAX,
            rollbacks: 0,
            may_roll_back: true,
            number: 0,
            dropped: 0,
            clean: true,
        })
    }

    pub(crate) fn generation(&self) -> Option<&Arc<Generation>> {
        self.coordinator.as_ref().map(|coordinator| &coordinator.generation)
    }

    pub(crate) fn has_mail(&self) -> bool {
        !self.events.is_empty()
    }

    /// When it next has work if no event comes.
    pub(crate) fn deadline(&self) -> Duration {
        self.deadline_by(Coordinator::deadline)
    }

    pub(crate) fn deadline_by(&self, due: fn(&Coordinator) -> Duration) -> Duration {
        match (&self.halting, &self.coordinator) {
            (Some(halting), _) => halting.deadline,
            (None, Some(coordinator)) => due(coordinator).min(self.drain_deadline),
            (None, None) if self.awaits_workers => self.drain_deadline,
            (None, None) => self.start_at.min(self.drain_deadline),
        }
    }

    /// Handles events and what is due. Returns the run's result once there is one.
    pub(crate) fn step(&mut self, now: Duration, host: &mut dyn Host) -> Option<Result<Summary, Error>> {
        let result = self.decide(now, host);
        let status = match &result {
            Some(Ok(_)) => Status::Finished,
            Some(Err(_)) => Status::Failed,
            None => self.status(),
        };
        self.run.counters.progress.lock().note(status, now);
        result
    }

    fn status(&self) -> Status {
        let opened = self.coordinator.as_ref().is_some_and(Coordinator::has_opened);
        match &self.halting {
            Some(Halting { rollback: None, .. }) => Status::Stopping,
            Some(_) => Status::Recovering,
            None if self.wishes.stop => Status::Stopping,
            None if self.wishes.hand_over => Status::Rebalancing,
            None if opened && self.wishes.active => Status::Active,
            None if opened => Status::Inactive,
            None => self.opening,
        }
    }

    fn decide(&mut self, now: Duration, host: &mut dyn Host) -> Option<Result<Summary, Error>> {
        while let Ok(event) = self.events.try_recv() {
            self.on_event(event, now);
        }
        if now >= self.drain_deadline {
            self.halt(self.unfinished(), None, now);
        }
        if self.halting.is_none()
            && let Err(error) = self.advance(now, host)
        {
            self.halt(error, None, now);
        }

        self.clean = self.coordinator.as_ref().is_none_or(Coordinator::is_closed);
        match self.halting.take_if(|halting| self.clean || now >= halting.deadline) {
            Some(Halting { error, rollback: Some(delay), .. }) if self.clean => {
                tracing::warn!("rolling back to the last checkpoint in {delay:?}: {error}");
                self.number = self.coordinator.take().map_or(self.number, |coordinator| coordinator.number);
                self.run.counters.rollbacks.add(1);
                self.opening = Status::Recovering;
                self.dropped = self.run.counters.undelivered();
                self.start_at = now.saturating_add(delay);
                None
            }
            Some(halting) => Some(Err(halting.error)),
            None => {
                let ended = self.coordinator.as_ref().filter(|_| self.clean && self.halting.is_none())?;
                Some(Ok(self.run.counters.summary(&self.run.plan(), ended.was_stopped())))
            }
        }
    }

    fn advance(&mut self, now: Duration, host: &mut dyn Host) -> Result<(), Error> {
        if self.coordinator.is_none() && now >= self.start_at && !self.awaits_workers {
            self.launch(now, host)?;
        }
        self.rebalance(now, host)?;
        let snapshot =
            self.coordinator.as_mut().and_then(|coordinator| coordinator.advance(now, self.wishes));
        let (Some(snapshot), Some(store)) = (snapshot, self.store.clone()) else { return Ok(()) };
        let events = self.run.events.clone();
        host.offload(Box::new(move || events.send(Event::Written(store.save(&snapshot)))))
    }

    /// Takes the rebalances that are asked for a step further.
    fn rebalance(&mut self, now: Duration, host: &mut dyn Host) -> Result<(), Error> {
        let Some(coordinator) = &self.coordinator else { return Ok(()) };
        if self.wishes.hand_over && coordinator.hands_over() && coordinator.is_closed() {
            *self.run.plan.lock() = self.next_plan.take().map_or_else(|| self.run.plan(), Arc::new);
            let generation = host.launch(&self.run, resume::deal(&self.run.plan(), None)?)?;
            generation.repeating.store(coordinator.generation.repeating.load(Acquire), Release);
            self.coordinator = Some(Coordinator::new(generation, coordinator.number, now));
            (self.wishes.hand_over, self.opening) = (false, Status::Rebalancing);
            // Whoever asked may have stopped waiting.
            self.rebalances.pop_front().map(|request| request.answer.send(Ok(())));
        }
        while let Some(request) =
            self.rebalances.front().filter(|_| !self.wishes.hand_over && !self.wishes.stop)
        {
            match request.plan(&self.run) {
                Ok(plan) => (self.next_plan, self.wishes.hand_over) = (Some(plan), true),
                Err(error) => {
                    drop(self.rebalances.pop_front().map(|request| request.answer.send(Err(error))))
                }
            }
        }
        Ok(())
    }

    fn launch(&mut self, now: Duration, host: &mut dyn Host) -> Result<(), Error> {
        let mut snapshot = None::<super::snapshot::Snapshot>;
        if let Some(store) = &self.store {
            snapshot = store.load()?;
            self.number = self.number.max(store.last_number()?);
        }
        if let Some(snapshot) = &mut snapshot {
            *self.run.newcomers.lock() = resume::prepare(&self.run.plan(), snapshot)?;
        }
        let restored = resume::deal(&self.run.plan(), snapshot)?;
        for task in self.run.plan().nodes.iter().flat_map(|node| node.tasks.clone()) {
            self.run.counters.task(task).pending.set(0);
        }
        self.run.luggage.lock().clear();
        let generation = host.launch(&self.run, restored)?;
        self.coordinator = Some(Coordinator::new(generation, self.number, now));
        Ok(())
    }

    pub(crate) fn on_event(&mut self, event: Event, now: Duration) {
        match (event, &mut self.coordinator) {
            (Event::Request(Request::Activate(active)), _) => self.wishes.active = active,
            (Event::Request(Request::Stop), _) => {
                self.wishes.stop = true;
                let deadline = now.saturating_add(self.run.plan().topology.settings.drain_timeout);
                self.drain_deadline = self.drain_deadline.min(deadline);
            }
            (Event::Request(Request::ForbidRollback), _) => self.may_roll_back = false,
            (Event::Request(Request::Abort), _) => self.halt(self.unfinished(), None, now),
            (Event::Rebalance(request), _) => self.rebalances.push_back(request),
            (Event::Fault(fault), _) => self.on_fault(*fault, now),
            (_, None) => {}
            (Event::Ready, Some(coordinator)) => coordinator.ready += 1,
            (Event::Quiet, Some(coordinator)) => coordinator.quiet += 1,
            (Event::Ended, Some(coordinator)) => coordinator.ended += 1,
            (Event::Closed, Some(coordinator)) => coordinator.closed += 1,
            (Event::Saved { executor, tasks }, Some(coordinator)) => coordinator.saved(executor, tasks),
            (Event::Written(result), Some(coordinator)) => {
                coordinator.writing = false;
                match result {
                    Ok(()) => {
                        coordinator.committed(now);
                        // A checkpoint of the same place must not let one fault repeat for ever.
                        if coordinator.has_advanced() {
                            self.rollbacks = 0;
                        }
                    }
                    Err(error) => self.halt(error, None, now),
                }
            }
        }
    }

    fn on_fault(&mut self, fault: Fault, now: Duration) {
        if self.halting.is_some() {
            return tracing::debug!("while halting: {}", fault.failure);
        }
        let plan = self.run.plan();
        // A spout with neither a position nor acks cannot read again what a rollback would drop.
        let replays = |spout| {
            plan.node(spout).description.task_state.is_some() || plan.node(spout).description.hears_acks
        };
        // What fails as the run first opens is a mistake in its set-up, which waiting does not mend.
        let began = self.run.counters.rollbacks.get() > 0
            || self.coordinator.as_ref().is_some_and(Coordinator::has_opened);
        let possible = fault.recoverable && plan.info.checkpoints && began && plan.spouts().all(replays);
        self.rollbacks += 1;
        let rollback =
            plan.topology.settings.rollbacks.delay(self.rollbacks).filter(|_| possible && self.may_roll_back);
        self.halt(Error::Failed(fault.failure), rollback, now);
    }

    /// A worker has gone with its tasks. `harm` says what a new generation would lose, if anything.
    #[cfg(feature = "cluster")]
    pub(crate) fn on_loss(&mut self, why: &str, harm: Option<String>, now: Duration) {
        /// A loss this long after the last restart starts the count again, checkpoint or not.
        const HEALTHY: Duration = Duration::from_secs(60);
        if self.halting.is_some() {
            return;
        }
        if now > self.start_at.saturating_add(HEALTHY) {
            self.rollbacks = 0;
        }
        self.rollbacks += 1;
        let delay = self.run.plan().topology.settings.rollbacks.delay(self.rollbacks);
        let began = self.coordinator.as_ref().is_some_and(Coordinator::has_opened);
        let refusal = (harm.filter(|_| began))
            .or((!self.may_roll_back).then(|| "a spout cannot read its input again".to_owned()))
            .or(delay
                .is_none()
                .then(|| format!("the run has restarted {} times in a row", self.rollbacks - 1)));
        match refusal {
            Some(refusal) => self.halt(Error::Cluster(format!("{why}, and {refusal}")), None, now),
            None => self.halt(Error::Cluster(why.to_owned()), delay, now),
        }
    }

    pub(crate) fn halt(&mut self, error: Error, rollback: Option<Duration>, now: Duration) {
        if self.halting.as_ref().is_some_and(|halting| halting.rollback.is_none()) {
            return;
        }
        // No task of the next generation may run beside one of this.
        let (why, wait) = match rollback {
            Some(_) => (Halt::Rollback, self.run.plan().topology.settings.drain_timeout),
            None => (Halt::Abort, GRACE),
        };
        self.generation().inspect(|generation| generation.halt(why));
        self.halting = Some(Halting { error, rollback, deadline: now.saturating_add(wait) });
    }

    fn unfinished(&self) -> Error {
        let summary = self.run.counters.summary(&self.run.plan(), true);
        let pending = |spout| {
            summary.components.iter().filter(|c| c.spout == spout).map(|c| c.total.pending).sum::<u64>()
        };
        let queued = self.run.counters.undelivered().saturating_sub(self.dropped);
        Error::Unfinished { unconfirmed: pending(true), unprocessed: queued + pending(false) }
    }
}
