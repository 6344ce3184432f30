//! Calling handlers with their keys' state: for inputs, for every key, and for due timers.

use std::sync::Arc;
use std::time::Duration;

use super::resume;
use super::snapshot::Entry;
use super::tasks::{Step, Task, Tasks};
use crate::component::call::{Effects, Inputs};
use crate::component::describe::Hook;
use crate::component::emitter::KeyOp;
use crate::component::keys::BLOCK;
use crate::component::{FailureKind, Timer, TimerKind};
use crate::topology::plan::EdgePlan;
use crate::tuple::batch::{ALL_ROWS, Batch};
use crate::tuple::key;

impl Tasks {
    /// Executes some of `rows`, at least one. Returns how many, and the fault of the last if it had one.
    pub(crate) fn execute(
        &mut self,
        task: usize,
        edge: &EdgePlan,
        batch: &Batch,
        mut rows: &[u16],
    ) -> (usize, Step) {
        let mut block = [0; BLOCK];
        let mut places: &mut [u32] = &mut [];
        if self.description().inputs[edge.input].stateful {
            rows = &rows[..rows.len().min(BLOCK)];
            places = &mut block[..rows.len()];
            self.stage.values(task).look_up(
                &mut self.tasks[task].keys,
                batch,
                &edge.key_columns,
                rows,
                places,
            );
        }
        let result = self.call(task, |stage, Task { context, keys, .. }| {
            let inputs = Inputs {
                columns: &edge.columns,
                rows,
                places,
                source: Some(&edge.source),
                ..Inputs::new(context, batch)
            };
            stage.handle(task, Hook::Input(edge.input), inputs, Effects { keys, save: &mut Vec::new() })
        });
        let done = self.out().at + 1;
        if !self.out().key_ops.is_empty() {
            let ids = self.stage.values(task).ids();
            places.iter_mut().for_each(|place| *place = ids[*place as usize]);
        }
        // Keys that were added for rows which must wait do not exist yet.
        let keys = &mut self.tasks[task].keys;
        while let Some((at, id)) = keys.added.pop() {
            if at >= done {
                self.stage.values(task).remove(keys, id);
            }
        }
        let applied = self.apply_key_ops(task, places.get(..done).unwrap_or_default());
        (done, applied.and(result))
    }

    /// Does what the handlers of the last call asked for their keys, which are `ids`.
    pub(crate) fn apply_key_ops(&mut self, task: usize, ids: &[u32]) -> Step {
        let out = self.stage.emitter();
        if out.key_ops.is_empty() {
            return Ok(());
        }
        let mut ops = std::mem::take(&mut out.key_ops);
        if ids.is_empty() {
            let message = "only a handler that takes `#[state]` can remove its key or set its timers";
            return Err(self.fault(task, FailureKind::Error, message.to_owned(), false));
        }
        for &(at, op) in &ops {
            let timers = &mut self.tasks[task].keys.timers;
            match op {
                KeyOp::Set(kind, time) => self.set_timer(task, ids[at], kind, time),
                KeyOp::Cancel(kind) => timers[kind as usize].cancel(ids[at]),
                KeyOp::Remove => timers.iter_mut().for_each(|timers| timers.cancel(ids[at])),
            }
        }
        for (at, op) in ops.drain(..) {
            // A later row with the same key has started it afresh.
            if matches!(op, KeyOp::Remove) && !ids[at + 1..].contains(&ids[at]) {
                self.remove_key(task, ids[at]);
            }
        }
        self.out().key_ops = ops;
        Ok(())
    }

    fn remove_key(&mut self, task: usize, id: u32) {
        if self.tasks[task].keys.contains(id as usize) {
            self.stage.values(task).remove(&mut self.tasks[task].keys, id);
        }
    }

    fn set_timer(&mut self, task: usize, id: u32, kind: TimerKind, at: i64) {
        self.tasks[task].keys.timers[kind as usize].set(id, at);
        self.expect_timer(kind, at);
    }

    fn expect_timer(&mut self, kind: TimerKind, at: i64) {
        if kind == TimerKind::Event {
            self.next_event = self.next_event.min(at);
        } else {
            self.next_due = self.next_due.min(Duration::from_millis(at.max(0) as u64));
        }
    }

    /// Runs a handler for each of `ids`, at most a block of distinct keys.
    fn for_keys(&mut self, task: usize, hook: Hook, ids: &[u32], timers: &[Timer]) -> Step {
        let (keys, values) = (&self.tasks[task].keys, self.stage.values(task));
        let columns: Vec<_> = (0..keys.kinds.len()).collect();
        let mut batch = Batch::new(columns.len(), ids.len());
        for &id in ids {
            batch.push(|row| {
                key::write(values.key(keys, id as usize, &mut Default::default()), &keys.kinds, row)
            });
        }
        let mut start = 0;
        while start < ids.len() && self.generation.halted().is_none() {
            // These run to their end: nothing else may see some keys done and others not.
            self.out().watch.set_attention(false);
            let (rows, ids) = (&ALL_ROWS[start..ids.len()], &ids[start..]);
            let places = &mut [0; BLOCK][..ids.len()];
            places
                .iter_mut()
                .zip(ids)
                .for_each(|(place, &id)| *place = self.tasks[task].keys.places[id as usize]);
            let result = self.call(task, |stage, Task { context, keys, .. }| {
                let inputs =
                    Inputs { columns: &columns, rows, places, timers, ..Inputs::new(context, &batch) };
                stage.handle(task, hook, inputs, Effects { keys, save: &mut Vec::new() })
            });
            let done = self.out().at + 1;
            self.apply_key_ops(task, &ids[..done]).and(result)?;
            start += done;
        }
        self.out().watch.set_attention(true);
        Ok(())
    }

    pub(crate) fn for_each_key(&mut self, task: usize, hook: Hook) -> Step {
        let bound = self.tasks[task].keys.id_bound();
        for start in (0..bound).step_by(BLOCK) {
            let keys = &self.tasks[task].keys;
            let ids: Vec<_> = (start..bound.min(start + BLOCK))
                .filter(|&id| keys.contains(id))
                .map(|id| id as u32)
                .collect();
            self.for_keys(task, hook, &ids, &[])?;
        }
        Ok(())
    }

    /// Fires a task's timers of one kind that are due by `now`, those that they set too. At the end
    /// of input, `i64::MAX`, only those that are set already fire.
    pub(crate) fn fire(&mut self, task: usize, kind: TimerKind, now: i64) -> Step {
        let (handled, last) = (self.description().has(Hook::Timer), now == i64::MAX);
        loop {
            let timers = &mut self.tasks[task].keys.timers[kind as usize];
            let due = std::iter::from_fn(|| timers.pop(now)).take(if last { usize::MAX } else { BLOCK });
            let (ids, due): (Vec<_>, Vec<_>) = due.map(|(id, at)| (id, Timer { kind, at, now })).unzip();
            if ids.is_empty() {
                break;
            }
            self.generation.note_change();
            if handled {
                ids.chunks(BLOCK)
                    .zip(due.chunks(BLOCK))
                    .try_for_each(|(ids, due)| self.for_keys(task, Hook::Timer, ids, due))?;
            }
            for id in ids {
                if kind == TimerKind::Expiry && self.tasks[task].keys.timers[kind as usize].get(id).is_none()
                {
                    self.remove_key(task, id);
                }
            }
            if last || self.generation.halted().is_some() {
                break;
            }
        }
        if let Some(next) = self.tasks[task].keys.timers[kind as usize].next() {
            self.expect_timer(kind, next);
        }
        Ok(())
    }

    pub(crate) fn save_keys(&mut self, task: usize) -> Step<Vec<u8>> {
        self.call(task, |stage, Task { keys, .. }| {
            let values = stage.values(task);
            let mut bytes = Vec::with_capacity(keys.len() * 24);
            for id in (0..keys.id_bound()).filter(|&id| keys.contains(id)) {
                let timers = TimerKind::ALL.map(|kind| keys.timers[kind as usize].get(id as u32));
                Entry::write(&mut bytes, values.key(keys, id, &mut Default::default()), timers, |bytes| {
                    values.encode(keys, id, bytes)
                })
                .map_err(|error| format!("its `#[state]` cannot be saved: {error}"))?;
            }
            Ok(bytes)
        })
    }

    pub(crate) fn restore_keys(&mut self, task: usize, entries: &[u8]) -> Step {
        let generation = Arc::clone(&self.generation);
        self.call(task, |stage, Task { keys, context, .. }| {
            let changed = |error| {
                let name = context.component();
                let problem = format!("the type of its `#[state]` has changed: {error}");
                resume::advise(
                    generation.plan(),
                    name,
                    &problem,
                    &format!("migrate(\"{name}\", |old: OLD_TYPE| ..)"),
                )
            };
            let values = stage.values(task);
            for entry in Entry::all(entries) {
                let entry = entry?;
                let id = values.restore(keys, entry.key, entry.state).map_err(changed)?;
                for (timers, at) in keys.timers.iter_mut().zip(entry.timers) {
                    at.inspect(|&at| timers.set(id, at));
                }
            }
            Ok(())
        })?;
        for kind in TimerKind::ALL {
            if let Some(next) = self.tasks[task].keys.timers[kind as usize].next() {
                self.expect_timer(kind, next);
            }
        }
        Ok(())
    }
}
