//! Telling bolts that all of a tree's tuples for them have come, even if none did.
//!
//! A spout that seals a tree sends a marker behind its tuples. A bolt's executor runs `gathered` once
//! it has the marker from every sender that the tree could come through, and then passes it on. The
//! markers carry weight like rows, so the tree is complete only after the last `gathered`.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::mail::Marker;
use super::settle;
use super::tasks::{Step, Tasks};
use crate::component::describe::Hook;
use crate::component::held::Lineage;
use crate::component::{FailureKind, ledger};
use crate::topology::plan::Plan;
use crate::tuple::tag::Tag;

#[derive(Default)]
pub(crate) struct Gather {
    /// By spout executor, how many senders pass its markers here.
    senders: HashMap<usize, usize>,
    /// How many markers each root has had, and their weight.
    arriving: HashMap<Tag, (usize, u64)>,
    /// Roots with all their markers, which wait only for inputs that the bolt holds.
    arrived: VecDeque<(Tag, u64)>,
}

fn senders_from(plan: &Plan, spout: usize, executor: usize) -> usize {
    let mut reached = BTreeSet::from([spout]);
    for later in spout + 1..executor {
        if !plan.senders(later).is_disjoint(&reached) {
            reached.insert(later);
        }
    }
    plan.senders(executor).intersection(&reached).count()
}

impl Gather {
    pub(crate) fn receive(&mut self, tasks: &Tasks, root: Tag, weight: u64) {
        let senders = self.senders.entry(root.spout());
        let senders = *senders.or_insert_with(|| senders_from(tasks.plan(), root.spout(), tasks.executor));
        let (count, sum) = self.arriving.remove(&root).unwrap_or_default();
        if count + 1 < senders {
            self.arriving.insert(root, (count + 1, sum.wrapping_add(weight)));
        } else {
            self.arrived.push_back((root, sum.wrapping_add(weight)));
        }
    }

    /// Runs `gathered` for the trees that are all here, and says whether there were any.
    pub(crate) fn complete(&mut self, tasks: &mut Tasks) -> Step<bool> {
        let mut any = false;
        for _ in 0..self.arrived.len() {
            let Some((root, weight)) = self.arrived.pop_front() else { break };
            let holds = tasks.out().watch.holds.lock();
            let held =
                holds.live.values().any(|hold| hold.lineage.roots().iter().any(|tag| tag.root() == root));
            let held = held || !holds.settled.is_empty();
            drop(holds);
            if held {
                self.arrived.push_back((root, weight));
                continue;
            }
            any = true;
            tasks.out().sealed.push_back((root, weight));
            // Every task must free its state, even after one has panicked.
            let mut panic = None;
            for task in 0..tasks.tasks.len() {
                tasks.tasks[task].tag = root;
                let result = tasks.hook(task, Hook::Gathered);
                tasks.tasks[task].tag = Tag::NONE;
                if let Err(fault) = result {
                    let (goes_on, again) =
                        (fault.recoverable && fault.failure.kind == FailureKind::Error, fault.clone());
                    settle::fail(tasks, task, Lineage { tag: root, set: None }, None, fault)?;
                    panic = panic.or((!goes_on).then_some(again));
                }
            }
            panic.map_or(Ok(()), Err)?;
        }
        Ok(any)
    }
}

/// Sends the markers of the trees that this executor is done with, as credit allows.
pub(crate) fn pass_on(tasks: &mut Tasks) {
    while let Some(&(root, received)) = tasks.out().sealed.front() {
        let (mut router, out) = tasks.router();
        let weight = out.new_weight();
        if !router.offer(out, Marker::Sealed(root, weight)) {
            return;
        }
        ledger::enter(&mut out.ledger.produced, &[root], weight.wrapping_mul(router.receivers() as u64));
        ledger::enter(&mut out.ledger.consumed, &[root], received);
        out.sealed.pop_front();
    }
}
