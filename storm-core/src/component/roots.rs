//! The tuple trees that one spout executor has out: 20 bytes each, however large the tree.
//!
//! A slot is reused only when its sum is back to zero, even if its root failed long before, so a
//! late report never reaches another root and slots need no generation.

use std::collections::VecDeque;

use super::ledger::Entry;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Free, complete, or waiting to be retried.
    #[default]
    Quiet,
    /// Its tree is running.
    Out,
    /// Its tree is running, and part of it has gone into checkpointed state.
    InState,
    /// The spout has been told, but part of the tree is still running.
    Failed,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Root {
    /// How many barriers its executor had sent when it was emitted.
    pub(crate) epoch: u32,
    /// Which of the executor's tasks emitted it.
    pub(crate) task: u16,
    /// How many sweeps of the timeout have counted it.
    pub(crate) charges: u8,
    pub(crate) phase: Phase,
}

impl Root {
    pub(crate) fn is_out(&self) -> bool {
        matches!(self.phase, Phase::Out | Phase::InState)
    }
}

#[derive(Default)]
pub(crate) struct Roots {
    pub(crate) slots: Vec<Root>,
    /// By slot, and apart from the rest so that a run of them is added to as a vector.
    sums: Vec<u64>,
    /// Oldest first: roots mostly end in order, so consecutive rows keep consecutive slots.
    pub(crate) free: VecDeque<u32>,
    /// By task: the roots that count toward max pending.
    pub(crate) pending: Vec<usize>,
    pub(crate) max_pending: usize,
    pub(crate) epoch: u32,
    /// By slot, what `now` was when its root was emitted.
    pub(crate) born: Vec<u32>,
    /// When this step began, in microseconds that wrap.
    pub(crate) now: u32,
}

impl Roots {
    #[inline(always)]
    pub(crate) fn open(&mut self, task: usize) -> usize {
        let root = Root { epoch: self.epoch, task: task as u16, phase: Phase::Out, ..Root::default() };
        self.pending[task] += 1;
        if let Some(slot) = self.free.pop_front() {
            self.slots[slot as usize] = root;
            self.born[slot as usize] = self.now;
            slot as usize
        } else {
            self.grow(root)
        }
    }

    #[inline(never)]
    fn grow(&mut self, root: Root) -> usize {
        let limit = crate::tuple::tag::Tag::SLOTS;
        assert!(self.slots.len() < limit, "one executor cannot have more than {limit} tuples pending");
        self.slots.push(root);
        self.born.push(self.now);
        self.sums.push(0);
        self.slots.len() - 1
    }

    pub(crate) fn produce(&mut self, entries: &[Entry]) {
        for entry in entries {
            for sum in &mut self.sums[entry.root.slot()..][..entry.count] {
                *sum = sum.wrapping_add(entry.amount);
            }
        }
    }

    /// Takes off what was executed, and adds the slots of the trees that this completes to `done`
    /// or, if part of them went into checkpointed state, to `in_state`.
    pub(crate) fn consume(
        &mut self,
        entries: &[Entry],
        into_state: bool,
        done: &mut Vec<u32>,
        in_state: &mut Vec<u32>,
    ) {
        for entry in entries {
            let first = entry.root.slot();
            let sums = &mut self.sums[first..][..entry.count];
            // The top bit is set where a sum becomes zero.
            let zeros = sums.iter_mut().fold(0, |zeros, sum| {
                *sum = sum.wrapping_sub(entry.amount);
                zeros | sum.wrapping_sub(1) & !*sum
            });
            if zeros >> 63 == 0 && !into_state {
                continue;
            }
            for ((root, &mut sum), slot) in self.slots[first..].iter_mut().zip(sums).zip(first as u32..) {
                if into_state && root.phase == Phase::Out {
                    root.phase = Phase::InState;
                }
                if sum == 0 {
                    match std::mem::take(&mut root.phase) {
                        Phase::Out => done.push(slot),
                        Phase::InState => in_state.push(slot),
                        Phase::Failed => self.free.push_back(slot),
                        Phase::Quiet => {}
                    }
                }
            }
        }
    }
}
