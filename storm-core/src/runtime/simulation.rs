//! Tests: the same executors and supervisor on one thread, in an order that a seed decides, under
//! a clock that moves only when told to.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use crossbeam_utils::sync::Parker;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::coordinator::Coordinator;
use super::driver::{Driver, Injection};
use super::executor::Executor;
use super::generation::{Generation, Run};
use super::rebalance::{self, Shelf};
use super::resume::Restored;
use super::store::{Memory, Store};
use super::supervisor::{Host, Supervisor};
use super::{Error, Handle, Summary};
use crate::component::watch::Watch;
use crate::topology::Topology;
use crate::tuple::TupleView;

type Injector = Box<dyn FnMut(TupleView<'_>) -> Option<Injection>>;

#[derive(Clone, Copy, PartialEq)]
enum Alertness {
    Awake,
    /// Its last step found nothing to do.
    Idle,
    Parked,
}

/// An executor that parks as its thread would, so that a wake-up which production would miss is
/// missed here too.
struct Actor {
    executor: Executor,
    watch: Arc<Watch>,
    alertness: Alertness,
}

impl Actor {
    fn step(&mut self, brief: bool, now: Duration) -> bool {
        let rung = self.watch.rung.swap(false, Acquire) || self.executor.is_listening();
        if self.alertness == Alertness::Parked && !rung && self.executor.deadline() > now {
            return false;
        }
        let worked = self.executor.step(brief);
        self.alertness = if worked { Alertness::Awake } else { Alertness::Idle };
        worked
    }

    fn rest(&mut self) -> bool {
        let worked = self.alertness != Alertness::Parked && self.executor.rest();
        let awake = worked || self.alertness == Alertness::Awake;
        self.alertness = if awake { Alertness::Awake } else { Alertness::Parked };
        worked
    }
}

struct World {
    now: Cell<Duration>,
    shelf: Shelf,
    rng: RefCell<Xoshiro256PlusPlus>,
    /// Senders before their receivers.
    executors: RefCell<Rc<[RefCell<Actor>]>>,
    injectors: RefCell<BTreeMap<usize, Vec<Injector>>>,
}

impl World {
    /// Steps one of the executors from `first` on that has work, and says whether there was one.
    fn step(&self, first: usize) -> bool {
        let executors = Rc::clone(&self.executors.borrow());
        let mut order: Vec<_> = executors.iter().skip(first).collect();
        order.shuffle(&mut *self.rng.borrow_mut());
        let dice = self.rng.borrow_mut().next_u32();
        let (brief, rest_early) = (dice & 3 != 0, dice & 12 == 0);
        let step = |actor: &RefCell<Actor>| actor.borrow_mut().step(brief, self.now.get());
        order.iter().any(|actor| step(actor) | (rest_early && actor.borrow_mut().rest()))
            || order.iter().any(|actor| actor.borrow_mut().rest() || step(actor))
            // Resting can send a marker to one that has had its turn.
            || order.iter().any(|actor| step(actor))
    }
}

impl Driver for World {
    fn now(&self) -> Duration {
        self.now.get()
    }

    fn wait(&self, executor: usize) -> bool {
        // Only those downstream can run: the others may be blocked further up this stack.
        self.step(executor + 1)
    }

    fn shelf(&self) -> &Shelf {
        &self.shelf
    }

    fn injects(&self, node: usize) -> bool {
        self.injectors.borrow().contains_key(&node)
    }

    fn inject(&self, node: usize, input: TupleView<'_>) -> Option<Injection> {
        self.injectors.borrow_mut().get_mut(&node)?.iter_mut().find_map(|decide| decide(input))
    }
}

struct Scheduler {
    world: Rc<World>,
    parker: Parker,
    /// A checkpoint that is being written.
    writing: Option<Box<dyn FnOnce() + Send>>,
}

impl Host for Scheduler {
    fn launch(&mut self, run: &Arc<Run>, restored: Vec<Restored>) -> Result<Arc<Generation>, Error> {
        let seed = self.world.rng.borrow_mut().next_u64();
        let (generation, starts) = Generation::new(run, restored, seed, &|_| self.parker.unparker().clone());
        let executors = starts.into_iter().map(|start| {
            let watch = Arc::clone(&generation.ports[start.index].watch);
            let executor = Executor::new(&generation, start, self.world.clone());
            RefCell::new(Actor { executor, watch, alertness: Alertness::Awake })
        });
        self.world.executors.replace(executors.collect());
        Ok(generation)
    }

    fn offload(&mut self, work: Box<dyn FnOnce() + Send>) -> Result<(), Error> {
        self.writing = Some(work);
        Ok(())
    }
}

/// A topology run on this thread, one step at a time. The same seed gives the same steps.
pub struct Simulation {
    scheduler: Scheduler,
    supervisor: Supervisor,
    store: Option<Arc<dyn Store>>,
    result: Option<Result<Summary, Error>>,
}

impl Simulation {
    /// Plans a run whose clock starts at the Unix epoch. If the topology has a state directory,
    /// checkpoints are taken into memory instead.
    ///
    /// # Errors
    /// The topology has a mistake.
    pub fn new(topology: Topology, seed: u64) -> Result<Self, Error> {
        let store =
            topology.settings.state_dir.is_some().then(|| Arc::new(Memory::default()) as Arc<dyn Store>);
        let world = World {
            now: Cell::default(),
            shelf: Shelf::default(),
            rng: RefCell::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            executors: RefCell::new(Rc::new([])),
            injectors: RefCell::default(),
        };
        let scheduler = Scheduler { world: Rc::new(world), parker: Parker::new(), writing: None };
        let supervisor = Supervisor::new(topology, store.clone(), scheduler.parker.unparker().clone(), true)?;
        Ok(Self { scheduler, supervisor, store, result: None })
    }

    /// Drops every task without a word, as a kill would, and starts `topology` from the last
    /// durable checkpoint. The clock goes on. Injections are kept for nodes at the same places.
    ///
    /// # Errors
    /// The topology has a mistake.
    pub fn crash(&mut self, topology: Topology) -> Result<(), Error> {
        self.scheduler.writing = None;
        self.scheduler.world.shelf.take();
        self.scheduler.world.executors.replace(Rc::new([]));
        self.supervisor =
            Supervisor::new(topology, self.store.clone(), self.scheduler.parker.unparker().clone(), true)?;
        self.result = None;
        Ok(())
    }

    /// What steers the run.
    pub fn handle(&self) -> Handle {
        Handle { run: Arc::clone(&self.supervisor.run) }
    }

    /// Shows `decide` each input of a bolt before its handler, and does what it says instead. Of
    /// several that are given for one bolt, the first to name a fault has its way.
    ///
    /// # Errors
    /// There is no such bolt.
    pub fn inject(
        &mut self,
        bolt: &str,
        decide: impl FnMut(TupleView<'_>) -> Option<Injection> + 'static,
    ) -> Result<(), Error> {
        let plan = self.supervisor.run.plan();
        let node = plan.topology.position(bolt).map_err(|mistake| Error::Invalid(vec![mistake]))?;
        if plan.node(node).description.spout {
            return Err(Error::Invalid(vec![format!(
                "`{bolt}` is a spout, so it has no inputs to put faults in"
            )]));
        }
        self.scheduler.world.injectors.borrow_mut().entry(node).or_default().push(Box::new(decide));
        Ok(())
    }

    /// As [`Handle::rebalance`], running the topology until that is done.
    ///
    /// # Errors
    /// As [`Handle::rebalance`].
    ///
    /// # Panics
    /// What is in flight can never drain.
    pub fn rebalance(&mut self, component: &str, executors: usize) -> Result<(), Error> {
        let answer = self.handle().request_rebalance(component, executors);
        while answer.is_empty() && self.result.is_none() {
            if !self.step() {
                assert!(self.deadline() < Duration::MAX, "the run can never drain for this rebalance");
                self.set_time(self.deadline());
            }
        }
        answer.try_recv().unwrap_or_else(|_| Err(rebalance::too_late(component)))
    }

    /// The run's result, once it has one.
    pub fn result(&self) -> Option<&Result<Summary, Error>> {
        self.result.as_ref()
    }

    /// The time since the Unix epoch.
    pub fn now(&self) -> Duration {
        self.scheduler.world.now.get()
    }

    /// Moves the clock on to `time`, running nothing.
    pub fn set_time(&mut self, time: Duration) {
        self.scheduler.world.now.set(time.max(self.now()));
        self.supervisor.run.counters.progress.lock().set_time(self.now());
    }

    /// Whether the run takes checkpoints.
    pub fn takes_checkpoints(&self) -> bool {
        self.store.is_some()
    }

    /// Has the next checkpoint begin now, if none is under way and anything has changed.
    pub fn request_checkpoint(&mut self) {
        self.supervisor.coordinator.iter_mut().for_each(Coordinator::hasten_checkpoint);
    }

    /// When something is next due, if nothing else happens: `Duration::MAX` if nothing ever is.
    pub fn deadline(&self) -> Duration {
        if self.result.is_some() {
            return Duration::MAX;
        }
        let executors = self.scheduler.world.executors.borrow();
        executors
            .iter()
            .map(|actor| actor.borrow().executor.deadline())
            .fold(self.supervisor.deadline_by(Coordinator::next_change), Duration::min)
    }

    /// Blocks until another thread wakes a task or settles a held input, or `timeout` of real time
    /// has passed. It may return early.
    pub fn wait_for_wake(&self, timeout: Duration) {
        self.scheduler.parker.park_timeout(timeout);
    }

    /// Takes one step. `false` says that nothing can happen until the clock moves or something
    /// comes from outside, or that the run has ended.
    pub fn step(&mut self) -> bool {
        if self.result.is_some() {
            return false;
        }
        let eager = self.scheduler.world.rng.borrow_mut().next_u32().is_multiple_of(4);
        eager && self.supervise() || self.scheduler.world.step(0) || self.supervise()
    }

    fn supervise(&mut self) -> bool {
        if self.supervisor.has_mail() || self.supervisor.deadline() <= self.now() {
            self.result = self.supervisor.step(self.now(), &mut self.scheduler);
            return true;
        }
        self.scheduler.writing.take().map(|write| write()).is_some()
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        // The executors hold the world as their driver.
        self.scheduler.world.executors.replace(Rc::new([]));
    }
}
