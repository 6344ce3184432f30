//! Changing a component's executors while it runs.
//!
//! The generation drains as for a stop, without `finish`. Its executors then pack their tasks
//! instead of closing them, and a generation with the new plan unpacks them. Threads outlive the
//! change, so an instance that is not `Send` waits on its own thread's shelf.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::generation::Run;
use super::mail::Event;
use super::tasks::{Task, Tasks};
use super::{Error, Handle};
use crate::component::TimerKind;
use crate::component::partitions::PartitionState;
use crate::topology::plan::Plan;
use crate::tuple::TaskId;
use crate::tuple::tag::Tag;

/// The instances that stay on one thread between generations.
pub(crate) type Shelf = std::cell::RefCell<BTreeMap<TaskId, Box<dyn Any>>>;

/// A task between generations.
pub(crate) struct Luggage {
    task: Task,
    /// `None` when it is on its thread's shelf.
    instance: Option<Box<dyn Any + Send>>,
    values: Box<dyn Any + Send>,
    watermark: i64,
    marked: Option<i64>,
    checkpoint: u64,
    /// A spout's partitions, if it has opened its own.
    partitions: Option<Vec<(u32, PartitionState)>>,
}

/// A request, and where its answer goes.
pub(crate) struct Rebalance {
    pub(crate) component: String,
    pub(crate) executors: usize,
    pub(crate) answer: Sender<Result<(), Error>>,
}

impl Handle {
    /// Gives a component another number of executors, and returns once they run.
    ///
    /// Spouts are deactivated while what is in flight drains. The live instances then move, with
    /// their state, so no constructor runs again and the number of tasks stays.
    ///
    /// # Errors
    /// There is no such component, it has fewer tasks than that, an instance that would have to
    /// move is not `Send`, or the run ends first. Nothing has changed.
    pub fn rebalance(&self, component: &str, executors: usize) -> Result<(), Error> {
        self.request_rebalance(component, executors).recv().unwrap_or_else(|_| Err(too_late(component)))
    }

    pub(crate) fn request_rebalance(&self, component: &str, executors: usize) -> Receiver<Result<(), Error>> {
        let (answer, answered) = crossbeam_channel::bounded(1);
        if self.run.remotes.lock().len() > 1 {
            let refusal = format!(
                "`{component}` cannot be rebalanced live, because its instances would have to move between \
                 processes: stop the run, and resume it from its state directory with the new numbers"
            );
            let _ = answer.send(Err(Error::Invalid(vec![refusal])));
            return answered;
        }
        self.run.events.send(Event::Rebalance(Rebalance {
            component: component.to_owned(),
            executors,
            answer,
        }));
        answered
    }
}

pub(crate) fn too_late(component: &str) -> Error {
    Error::Invalid(vec![format!("the run ended before `{component}` was rebalanced")])
}

/// What names a thread from one plan to the next: its first executor's node, and which of that node's it is.
pub(crate) fn thread_name(plan: &Plan, thread: usize) -> (usize, usize) {
    let executor = plan.threads[thread][0];
    let node = plan.executors[executor].node;
    (node, executor - plan.nodes[node].executors.start)
}

impl Rebalance {
    /// The plan after this request.
    pub(crate) fn plan(&self, run: &Run) -> Result<Plan, Error> {
        let before = run.plan();
        let mut topology = before.topology.clone();
        for (node, planned) in topology.nodes.iter_mut().zip(&before.nodes) {
            node.tasks = Some(planned.tasks.len());
        }
        let topology = topology.configure(&self.component, |node| node.executors(self.executors));
        let after = Plan::new(topology, before.info.checkpoints).map_err(Error::Invalid)?;

        let threads = |plan: &Plan, node: usize| -> Vec<_> {
            let executors = plan.executors[plan.nodes[node].executors.clone()].iter();
            executors
                .flat_map(|executor| executor.tasks.clone().map(|_| thread_name(plan, executor.thread)))
                .collect()
        };
        let stuck = (0..after.nodes.len())
            .filter(|&node| {
                after.node(node).mover.is_none() && threads(&before, node) != threads(&after, node)
            })
            .map(|node| after.node(node))
            .map(|node| {
                format!(
                    "`{}` cannot move to another thread, because `{}` is not `Send`",
                    node.name, node.type_name
                )
            });
        let stuck: Vec<_> = stuck.collect();
        if stuck.is_empty() { Ok(after) } else { Err(Error::Invalid(stuck)) }
    }
}

impl Tasks {
    /// Leaves every task where the next generation will find it.
    pub(crate) fn pack(&mut self) {
        let (mover, marked) = (self.plan().node(self.node).mover, self.marked());
        // What is still held belongs to trees that have ended.
        self.out().watch.holds.lock().live.clear();
        for (index, task) in std::mem::take(&mut self.tasks).into_iter().enumerate() {
            let (id, mut instance) = (task.context.task_id(), self.stage.replace(index, None));
            let moving = mover.and_then(|mover| instance.take().map(mover));
            self.driver.shelf().borrow_mut().extend(instance.map(|instance| (id, instance)));
            let values = self.stage.values(index).take();
            let out = self.stage.emitter();
            let own = out.partitions.open.extract_if(.., |_, partition| partition.task == id).collect();
            let luggage = Luggage {
                task,
                instance: moving,
                values,
                watermark: out.watermark,
                marked,
                checkpoint: out.checkpoint,
                partitions: out.implicit.get(index).is_some_and(Option::is_none).then_some(own),
            };
            self.generation.run.luggage.lock().insert(id, luggage);
        }
    }

    /// Takes over the tasks that the last generation packed, and says whether it did.
    pub(crate) fn unpack(&mut self) -> bool {
        for index in 0..self.tasks.len() {
            let id = self.tasks[index].context.task_id();
            let Some(luggage) = self.generation.run.luggage.lock().remove(&id) else { return false };
            let shelved = self.driver.shelf().borrow_mut().remove(&id);
            self.stage.replace(index, luggage.instance.map(|instance| instance as Box<dyn Any>).or(shelved));
            self.stage.values(index).put(luggage.values);
            self.resume_marking(luggage.marked);

            let out = self.stage.emitter();
            let (slot, mut task) = (&mut self.tasks[index], luggage.task);
            (out.watermark, out.checkpoint) = (out.watermark.max(luggage.watermark), luggage.checkpoint);
            // The instance may have kept its waker, so that goes on serving.
            *task.waker.watch.lock() = Arc::clone(&out.watch);
            task.context.executor = slot.context.executor;
            let partition = task.tag.partition();
            task.tag = slot.tag;
            if task.done || luggage.partitions.is_some() {
                out.implicit[index].take().inspect(|&implicit| out.partitions.close(implicit));
            }
            if let Some(partitions) = luggage.partitions {
                for (partition, mut state) in partitions {
                    state.since = Duration::ZERO;
                    state.progress.values_mut().for_each(|progress| progress.heard = Duration::ZERO);
                    out.partitions.open.insert(partition, state);
                }
                if out.timed {
                    task.tag = Tag::new(self.executor, partition);
                }
            }
            if task.keys.timers[TimerKind::Event as usize].next().is_some() {
                self.next_event = i64::MIN;
            }
            *slot = task;
        }
        self.next_due = Duration::ZERO;
        self.out().watch.tell();
        true
    }
}
