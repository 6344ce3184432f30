//! Production: a thread for each executor and those fused onto it, and the supervisor on its own.
//!
//! The supervisor's thread also gives the *pulse*: each millisecond it asks every executor for its
//! attention, which is how they pause between handler calls without reading a clock. It beats
//! only while some thread is busy. A thread that wakes for a lone tuple handles it in a brief
//! step, and does not start the pulse.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::Sender;
use crossbeam_utils::sync::{Parker, Unparker};

use super::driver::Driver;
use super::executor::Executor;
use super::generation::{Generation, Halt, Run, Start};
use super::rebalance::{Shelf, thread_name};
use super::resume::Restored;
use super::supervisor::{Host, Supervisor};
use super::{Error, Summary};
use crate::component::watch::Watch;

const PULSE: Duration = Duration::from_millis(1);
/// How many rounds of brief steps a thread takes after waking before it starts the pulse.
const BRIEF_ROUNDS: u32 = 4;
/// How often a thread with nothing to do offers its core to others before it parks.
const YIELDS: u32 = 2;

/// The wall clock as the run began, carried on by the monotonic clock.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Duration, Instant);

impl Clock {
    fn start() -> Self {
        Self(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now())
    }

    pub(crate) fn now(self) -> Duration {
        self.0 + self.1.elapsed()
    }

    fn park(self, parker: &Parker, until: Duration) {
        match self.1.checked_add(until.saturating_sub(self.0)) {
            Some(deadline) => parker.park_deadline(deadline),
            None => parker.park(),
        }
    }
}

struct Pulse {
    busy: AtomicUsize,
    /// The supervisor has stopped it, and must be woken to start it again.
    stopped: AtomicBool,
    bell: Unparker,
}

/// With their indices in the plan, which ascend.
type Executors = [(usize, RefCell<Executor>)];

struct Thread {
    clock: Clock,
    parker: Parker,
    pulse: Arc<Pulse>,
    shelf: Rc<Shelf>,
    /// Rounds with work since it last parked, up to the one in which it asks for the pulse.
    rounds: Cell<u32>,
    yields: Cell<u32>,
    executors: OnceCell<Weak<Executors>>,
    /// Of all its executors but the first.
    fused: Vec<Arc<Watch>>,
}

impl Thread {
    fn count_round(&self) {
        if self.rounds.get() < BRIEF_ROUNDS && self.rounds.replace(self.rounds.get() + 1) + 1 == BRIEF_ROUNDS
        {
            self.pulse.busy.fetch_add(1, SeqCst);
            if self.pulse.stopped.swap(false, SeqCst) {
                self.pulse.bell.unpark();
            }
        }
    }

    fn end_rounds(&self) {
        if self.rounds.take() == BRIEF_ROUNDS {
            self.pulse.busy.fetch_sub(1, SeqCst);
        }
    }

    /// Steps each of `executors` once, or else lets them rest, or else parks.
    fn turn(&self, executors: &Executors) {
        // A fused bolt that has passed a barrier waits for its siblings to: if it blocked in `emit`
        // on a receiver that is still aligning, the barrier which that awaits would never be sent.
        // Those that are blocked further up the stack count too.
        let slowest = self.fused.iter().map(|watch| watch.barriers.load(SeqCst)).min().unwrap_or(0);
        let ready = || {
            let executors = executors.iter().map(|(_, executor)| executor.borrow_mut());
            executors.filter(|executor| !executor.is_ahead_of(slowest))
        };
        let brief = self.rounds.get() < BRIEF_ROUNDS;
        if ready().fold(false, |worked, mut executor| executor.step(brief) | worked) {
            self.yields.set(0);
            return self.count_round();
        }
        if ready().fold(false, |worked, mut executor| executor.rest() | worked) {
            return;
        }
        if !brief && self.yields.replace(self.yields.get() + 1) < YIELDS {
            return std::thread::yield_now();
        }
        let deadline = ready().map(|executor| executor.deadline()).min();
        self.end_rounds();
        self.clock.park(&self.parker, deadline.unwrap_or(Duration::MAX));
    }

    fn run(self, generation: &Arc<Generation>, starts: Vec<Start>) {
        let thread = Rc::new(self);
        let executors = starts
            .into_iter()
            .map(|start| (start.index, RefCell::new(Executor::new(generation, start, thread.clone()))));
        let executors: Rc<[_]> = executors.collect();
        thread.executors.get_or_init(|| Rc::downgrade(&executors));
        while !executors.iter().all(|(_, executor)| executor.borrow().is_closed()) {
            thread.turn(&executors);
        }
        thread.end_rounds();
    }
}

impl Driver for Thread {
    fn now(&self) -> Duration {
        self.clock.now()
    }

    fn shelf(&self) -> &Shelf {
        &self.shelf
    }

    fn wait(&self, executor: usize) -> bool {
        let Some(executors) = self.executors.get().and_then(Weak::upgrade) else { return false };
        self.turn(&executors[executors.partition_point(|&(index, _)| index <= executor)..]);
        true
    }
}

struct Threads {
    clock: Clock,
    pulse: Arc<Pulse>,
    handles: Vec<JoinHandle<()>>,
    /// A thread waits for the next generation's job for as long as its sender is here.
    jobs: BTreeMap<(usize, usize), Sender<Job>>,
}

/// One thread's part of a generation.
struct Job {
    generation: Arc<Generation>,
    starts: Vec<Start>,
    parker: Parker,
}

impl Threads {
    fn hire(&mut self, name: String) -> Result<Sender<Job>, Error> {
        let (sender, jobs) = crossbeam_channel::bounded(1);
        let (clock, pulse) = (self.clock, Arc::clone(&self.pulse));
        self.handles.push(spawn(name, move || {
            let shelf = Rc::default();
            for Job { generation, starts, parker } in jobs {
                let (pulse, shelf) = (Arc::clone(&pulse), Rc::clone(&shelf));
                let (rounds, yields) = Default::default();
                let fused = starts[1..]
                    .iter()
                    .map(|start| Arc::clone(&generation.ports[start.index].watch))
                    .collect();
                Thread { clock, parker, pulse, shelf, rounds, yields, executors: OnceCell::new(), fused }
                    .run(&generation, starts);
            }
        })?);
        Ok(sender)
    }
}

pub(crate) fn spawn<T: Send + 'static>(
    name: String,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    Builder::new()
        .name(name)
        .spawn(work)
        .map_err(|error| Error::System(format!("cannot start a thread: {error}")))
}

impl Host for Threads {
    fn launch(&mut self, run: &Arc<Run>, restored: Vec<Restored>) -> Result<Arc<Generation>, Error> {
        let plan = run.plan();
        let parkers: Vec<_> = plan.threads.iter().map(|_| Parker::new()).collect();
        let seed = RandomState::new().hash_one(0);
        let (generation, starts) =
            Generation::new(run, restored, seed, &|thread| parkers[thread].unparker().clone());
        let mut starts: Vec<_> = starts.into_iter().map(Some).collect();
        let mut idle = std::mem::take(&mut self.jobs);
        for (thread, parker) in parkers.into_iter().enumerate() {
            if generation.ports[plan.threads[thread][0]].remote.is_some() {
                continue;
            }
            let name = thread_name(&plan, thread);
            let jobs = match idle.remove(&name) {
                Some(jobs) => jobs,
                None => self
                    .hire(format!("{}-{}", plan.node(name.0).name, name.1))
                    .inspect_err(|_| generation.halt(Halt::Abort))?,
            };
            let starts =
                plan.threads[thread].iter().filter_map(|&executor| starts[executor].take()).collect();
            let _ = jobs.send(Job { generation: Arc::clone(&generation), starts, parker });
            self.jobs.insert(name, jobs);
        }
        Ok(generation)
    }

    fn offload(&mut self, work: Box<dyn FnOnce() + Send>) -> Result<(), Error> {
        self.handles.retain(|handle| !handle.is_finished());
        self.handles.push(spawn("checkpoint".to_owned(), work)?);
        Ok(())
    }
}

/// What has charge of the executors in this process: a supervisor, or a worker of a cluster.
pub(crate) trait Overseer {
    fn run(&self) -> &Arc<Run>;
    /// As [`Supervisor::step`].
    fn step(&mut self, now: Duration, host: &mut dyn Host) -> Option<Result<Summary, Error>>;
    /// When it next has work if nothing wakes it.
    fn deadline(&self) -> Duration;
    fn generation(&self) -> Option<&Arc<Generation>>;
    /// Every executor has closed.
    fn is_clean(&self) -> bool;
}

impl Overseer for Supervisor {
    fn run(&self) -> &Arc<Run> {
        &self.run
    }

    fn step(&mut self, now: Duration, host: &mut dyn Host) -> Option<Result<Summary, Error>> {
        self.step(now, host)
    }

    fn deadline(&self) -> Duration {
        self.deadline()
    }

    fn generation(&self) -> Option<&Arc<Generation>> {
        self.generation()
    }

    fn is_clean(&self) -> bool {
        self.clean
    }
}

/// Runs a topology to its end. `parker` is the one that the supervisor's events wake.
pub(crate) fn supervise(mut supervisor: impl Overseer, parker: &Parker) -> Result<Summary, Error> {
    let pulse =
        Pulse { busy: AtomicUsize::new(0), stopped: AtomicBool::new(false), bell: parker.unparker().clone() };
    let mut threads =
        Threads { clock: Clock::start(), pulse: Arc::new(pulse), handles: Vec::new(), jobs: BTreeMap::new() };
    supervisor.run().counters.progress.lock().clock = Some(threads.clock);
    loop {
        let now = threads.clock.now();
        if let Some(result) = supervisor.step(now, &mut threads) {
            threads.jobs.clear();
            // A handler that never returns is left behind, rather than hanging the caller.
            for handle in threads.handles.into_iter().filter(|_| supervisor.is_clean()) {
                let _ = handle.join();
            }
            return result;
        }
        let pulse = &threads.pulse;
        pulse.stopped.store(true, SeqCst);
        let mut deadline = supervisor.deadline();
        if pulse.busy.load(SeqCst) > 0 {
            pulse.stopped.store(false, SeqCst);
            supervisor
                .generation()
                .into_iter()
                .flat_map(|generation| &generation.ports)
                .for_each(|port| port.watch.set_attention(true));
            deadline = deadline.min(now + PULSE);
        }
        threads.clock.park(parker, deadline);
    }
}
