//! Takes one generation from its start to its orderly end.
//!
//! All tasks open; spouts are activated; checkpoints are taken, one at a time. When every spout is
//! quiet, a last checkpoint covers all input, and only then does the end marker go downstream. What
//! `finish` sends to bolts that commit is covered by one more, and then every task is closed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::time::Duration;

use super::generation::Generation;
use super::mail::Control;
use super::snapshot::{ComponentState, Shape, Snapshot, TaskState};
use super::timeout;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Opening,
    Running,
    /// Every spout is quiet, and the checkpoint that covers all input has begun.
    Covering,
    Ending,
    /// The checkpoint after `finish` is being written.
    Committing,
    Closing,
}

/// What users have asked of the run. It outlasts a generation.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Wishes {
    pub(crate) active: bool,
    pub(crate) stop: bool,
    /// Drain, and leave the tasks for another generation.
    pub(crate) hand_over: bool,
}

pub(crate) struct Coordinator {
    pub(crate) generation: Arc<Generation>,
    phase: Phase,
    /// What the spouts have been told.
    told: Wishes,
    /// How many executors have said each of these.
    pub(crate) ready: usize,
    pub(crate) quiet: usize,
    pub(crate) ended: usize,
    pub(crate) closed: usize,

    /// The number of the last checkpoint begun.
    pub(crate) number: u64,
    /// By executor, for the checkpoint being taken.
    parts: BTreeMap<usize, Vec<Arc<TaskState>>>,
    taking: bool,
    pub(crate) writing: bool,
    /// A part came after the end marker.
    finished_parts: bool,
    /// How many tuples the spouts had emitted when it started, and when its last checkpoint began.
    emitted: (u64, u64),
    next_checkpoint: Duration,
    next_sweep: Duration,
}

fn emitted(generation: &Generation) -> u64 {
    let tasks = generation.plan().spouts().flat_map(|spout| generation.plan().nodes[spout].tasks.clone());
    tasks.map(|task| generation.run.counters.task(task).emitted.get()).sum()
}

impl Coordinator {
    pub(crate) fn new(generation: Arc<Generation>, number: u64, now: Duration) -> Self {
        let settings = &generation.plan().topology.settings;
        Self {
            next_checkpoint: now.saturating_add(settings.checkpoint_interval),
            next_sweep: now.saturating_add(timeout::period(settings.tuple_timeout)),
            emitted: (emitted(&generation), 0),
            generation,
            phase: Phase::Opening,
            told: Wishes { active: false, stop: false, hand_over: false },
            ready: 0,
            quiet: 0,
            ended: 0,
            closed: 0,
            number,
            parts: BTreeMap::new(),
            taking: false,
            writing: false,
            finished_parts: false,
        }
    }

    pub(crate) fn has_opened(&self) -> bool {
        self.phase != Phase::Opening
    }

    /// Whether its last checkpoint covers input that the one it started from did not.
    pub(crate) fn has_advanced(&self) -> bool {
        self.emitted.1 > self.emitted.0
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed == self.generation.ports.len() && !self.writing
    }

    /// Whether a stop request came before the end of input.
    pub(crate) fn was_stopped(&self) -> bool {
        self.told.stop
    }

    /// Whether its tasks are packed for another generation, once it has closed.
    pub(crate) fn hands_over(&self) -> bool {
        self.told.hand_over
    }

    pub(crate) fn saved(&mut self, executor: usize, tasks: Vec<TaskState>) {
        self.finished_parts |= self.phase == Phase::Ending;
        self.parts.insert(executor, tasks.into_iter().map(Arc::new).collect());
    }

    /// The checkpoint that was being written is durable.
    pub(crate) fn committed(&mut self, now: Duration) {
        self.generation.run.counters.checkpoints.add(1);
        self.generation.run.counters.progress.lock().last_checkpoint = Some(now);
        self.generation.ports.iter().for_each(|port| port.tell(Control::Committed(self.number)));
        self.next_checkpoint =
            now.saturating_add(self.generation.plan().topology.settings.checkpoint_interval);
        if self.phase == Phase::Running {
            self.parts.clear();
        }
    }

    fn tell_spouts(&self, control: impl Fn() -> Control) {
        self.generation.spouts().for_each(|port| port.tell(control()));
    }

    /// Does what is due, and returns a snapshot if one is to be written.
    pub(crate) fn advance(&mut self, now: Duration, wishes: Wishes) -> Option<Snapshot> {
        let generation = Arc::clone(&self.generation);
        let (plan, executors) = (generation.plan(), generation.ports.len());
        if now >= self.next_sweep {
            timeout::sweep(&generation);
            self.next_sweep = now.saturating_add(timeout::period(plan.info.tuple_timeout));
        }
        if self.phase == Phase::Opening && self.ready == executors {
            self.phase = Phase::Running;
        }
        let all_quiet = self.quiet == generation.spouts().count();
        if self.phase == Phase::Running && !all_quiet {
            self.pass_on(wishes);
        }
        if self.taking && self.parts.len() == executors {
            self.taking = false;
            return Some(self.snapshot(generation.repeating.load(Acquire)));
        } else if self.taking || self.writing {
            return None;
        }

        let checkpoints = plan.info.checkpoints;
        match self.phase {
            Phase::Running if all_quiet && checkpoints => {
                self.phase = Phase::Covering;
                self.begin_checkpoint();
            }
            Phase::Running if checkpoints && now >= self.next_checkpoint => {
                self.next_checkpoint = now
                    .saturating_add(plan.topology.settings.checkpoint_interval.max(Duration::from_millis(1)));
                if generation.changed.swap(false, AcqRel) {
                    self.begin_checkpoint();
                }
            }
            Phase::Running | Phase::Covering if all_quiet => {
                self.phase = Phase::Ending;
                // A resumed run would repeat the partial totals of a `finish` after a stop.
                let finish = !(self.told.hand_over || checkpoints && self.told.stop);
                self.tell_spouts(|| Control::End { finish });
            }
            Phase::Ending if self.ended == executors && self.finished_parts => {
                (self.phase, self.number) = (Phase::Committing, self.number + 1);
                return Some(self.snapshot(true));
            }
            Phase::Ending | Phase::Committing if self.ended == executors => {
                self.phase = Phase::Closing;
                generation.ports.iter().for_each(|port| {
                    port.tell(if self.told.hand_over { Control::Pack } else { Control::Close })
                });
            }
            _ => {}
        }
        None
    }

    fn pass_on(&mut self, wishes: Wishes) {
        if self.told.stop || self.told.hand_over {
            return;
        }
        if wishes.stop || wishes.hand_over {
            self.tell_spouts(|| Control::Stop);
        } else if wishes.active != self.told.active {
            self.tell_spouts(|| Control::Activate(wishes.active));
        }
        self.told = wishes;
    }

    fn begin_checkpoint(&mut self) {
        (self.taking, self.number) = (true, self.number + 1);
        self.emitted.1 = emitted(&self.generation);
        self.parts.clear();
        self.tell_spouts(|| Control::Checkpoint(self.number));
    }

    fn snapshot(&mut self, finished: bool) -> Snapshot {
        let plan = self.generation.plan();
        let newcomers = self.generation.run.newcomers.lock();
        let components = (0..plan.nodes.len()).map(|node| {
            let tasks =
                self.parts.range(plan.nodes[node].executors.clone()).flat_map(|(_, tasks)| tasks.clone());
            let newcomer = finished && self.phase != Phase::Committing && newcomers.contains(&node);
            let state = ComponentState { shape: Shape::of(plan, node), newcomer, tasks: tasks.collect() };
            (plan.node(node).name.clone(), state)
        });
        let (version, components) = (plan.topology.state_version(), components.collect());
        self.writing = true;
        Snapshot { number: self.number, finished, version, components }
    }

    pub(crate) fn hasten_checkpoint(&mut self) {
        self.next_checkpoint = Duration::ZERO;
    }

    fn checkpoint_due(&self) -> Duration {
        let idle = self.phase == Phase::Running && !self.taking && !self.writing;
        if idle && self.generation.plan().info.checkpoints { self.next_checkpoint } else { Duration::MAX }
    }

    pub(crate) fn deadline(&self) -> Duration {
        self.next_sweep.min(self.checkpoint_due())
    }

    /// As `deadline` while no executor runs, without the sweeps and checkpoints that would find nothing.
    pub(crate) fn next_change(&self) -> Duration {
        let sweep = timeout::has_candidates(&self.generation).then_some(self.next_sweep);
        let checkpoint = self.generation.changed.load(Acquire).then(|| self.checkpoint_due());
        sweep.into_iter().chain(checkpoint).fold(Duration::MAX, Duration::min)
    }
}
