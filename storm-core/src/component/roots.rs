//! The tuple trees that one spout executor has out: 20 bytes each, however large the tree.
//!
//! A slot is reused only when its sum is back to zero, even if its root failed long before, so a
//! late report never reaches another root and slots need no generation.

use std::ops::Range;

use super::ledger::Entry;
use crate::tuple::tag::Tag;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Free,
    /// Complete, or waiting to be retried.
    Quiet,
    /// Its tree is running.
    Out,
    /// Its tree is running, and part of it has gone into checkpointed state.
    InState,
    /// The spout has been told, but part of the tree is still running.
    Failed,
}

#[derive(Debug, Clone, Copy, Default)]
#[repr(align(8))]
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
    /// The free slots to use next. They are taken in order, round and round, so that consecutive
    /// rows have consecutive slots and one ledger entry serves them all.
    vacant: Range<usize>,
    /// How many slots are free, apart from those.
    free: usize,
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
        if self.vacant.is_empty() {
            self.find_vacancy();
        }
        self.pending[task] += 1;
        let slot = self.vacant.start;
        self.vacant.start += 1;
        (self.slots[slot], self.born[slot]) = (root, self.now);
        slot
    }

    #[cold]
    fn find_vacancy(&mut self) {
        assert!(
            !self.pending.is_empty(),
            "only a spout can emit with an id: a bolt's emits are anchored to its input"
        );
        let is_free = |root: &Root| root.phase == Phase::Free;
        let (size, from) = (self.slots.len(), self.vacant.end);
        if let Some(gap) = self.slots[from..].iter().position(is_free) {
            let run = self.slots[from + gap..].iter().take(4096).take_while(|root| is_free(root)).count();
            (self.vacant, self.free) = (from + gap..from + gap + run, self.free - run);
            return;
        }
        // Another round pays for itself only if it finds a good share of the slots free.
        if self.free * 3 > size || size == Tag::SLOTS {
            assert!(self.free > 0, "one executor cannot have more than {size} tuples pending");
            self.vacant = 0..0;
        } else {
            let larger = (size + size / 2 + 16).min(Tag::SLOTS);
            self.slots.resize(larger, Root::default());
            self.born.resize(larger, 0);
            self.sums.resize(larger, 0);
            self.free += larger - size;
        }
        self.find_vacancy();
    }

    /// Frees the slots of one task's roots, which its spout has heard of.
    pub(crate) fn release(&mut self, task: usize, slots: &[u32]) {
        self.pending[task] -= slots.len();
        self.free += slots.len();
        let roots = &mut self.slots[..];
        slots.iter().for_each(|&slot| roots[slot as usize].phase = Phase::Free);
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
            // The top bit of `zeros` is set where a sum becomes zero.
            let (zeros, others) = sums.iter_mut().fold((0, 0), |(zeros, others), sum| {
                *sum = sum.wrapping_sub(entry.amount);
                (zeros | sum.wrapping_sub(1) & !*sum, others | *sum)
            });
            if zeros >> 63 == 0 && !into_state {
                continue;
            }
            let roots = &mut self.slots[first..][..entry.count];
            if others == 0 && !into_state && roots.iter().all(|root| root.phase == Phase::Out) {
                roots.iter_mut().for_each(|root| root.phase = Phase::Quiet);
                done.extend(first as u32..(first + entry.count) as u32);
                continue;
            }
            for ((root, &mut sum), slot) in roots.iter_mut().zip(sums).zip(first as u32..) {
                if into_state && root.phase == Phase::Out {
                    root.phase = Phase::InState;
                }
                if sum == 0 {
                    match root.phase {
                        Phase::Out => done.push(slot),
                        Phase::InState => in_state.push(slot),
                        Phase::Failed => self.free += 1,
                        Phase::Quiet | Phase::Free => continue,
                    }
                    root.phase = if root.phase == Phase::Failed { Phase::Free } else { Phase::Quiet };
                }
            }
        }
    }
}
