//! One executor's instances of a component, behind a trait that hides their type.

use std::any::Any;

use super::call::{Call, Effects, Inputs};
use super::describe::Hook;
use super::emitter::Emitter;
use super::table::{Table, Values};
use super::{Component, Context, Failure, HandlerError, HandlerResult, Next, Out};

/// The most calls of `next_tuple` in a row, so that a spout which emits nothing still yields.
const POLLS: usize = 1 << 15;

/// Tasks are named by their index in the executor. Those that run a handler must have an instance.
pub(crate) trait Stage {
    fn emitter(&mut self) -> &mut Emitter;
    /// Runs a node's constructor, in the surroundings that its handlers will have.
    fn construct(
        &mut self,
        _: &Context,
        build: &dyn Fn() -> Result<Box<dyn Any>, HandlerError>,
    ) -> Result<Box<dyn Any>, HandlerError> {
        build()
    }
    /// Gives a task a new instance, or takes its instance away, and returns the one that it had.
    fn replace(&mut self, task: usize, instance: Option<Box<dyn Any>>) -> Option<Box<dyn Any>>;
    fn values(&mut self, task: usize) -> &mut dyn Values;
    fn handle(&mut self, task: usize, hook: Hook, inputs: Inputs<'_>, effects: Effects<'_>) -> HandlerResult;

    /// Calls `next_tuple` while it says `More` and the executor's attention is not needed, as it
    /// is when the task reaches max pending.
    fn poll(&mut self, task: usize, context: &Context) -> Result<Next, HandlerError>;
    /// Acks the roots in `slots`, all of one task, as far as it gets.
    fn ack(&mut self, task: usize, context: &Context, slots: &mut std::slice::Iter<'_, u32>)
    -> HandlerResult;
    fn fail(&mut self, task: usize, context: &Context, slot: usize, why: Failure) -> HandlerResult;
    fn position(&mut self, task: usize, slot: usize) -> String;
    fn move_id(&mut self, from: usize, to: usize);
}

struct Task<C: Component> {
    instance: Option<Box<C>>,
    values: Table<C::State>,
}

struct Tasks<C: Component> {
    out: Out<C>,
    tasks: Vec<Task<C>>,
}

pub(crate) fn new_stage<C: Component>(emitter: Emitter, tasks: usize) -> Box<dyn Stage> {
    let tasks = (0..tasks).map(|_| Task { instance: None, values: Table::default() }).collect();
    Box::new(Tasks::<C> { out: Out { raw: emitter, ids: Vec::new() }, tasks })
}

fn live<C>(instance: &mut Option<Box<C>>) -> &mut C {
    instance.as_mut().expect("a task is called only while it has an instance")
}

impl<C: Component> Tasks<C> {
    #[inline]
    fn take_id(out: &mut Out<C>, slot: usize) -> Option<C::Id> {
        out.ids.get_mut(slot)?.take()
    }
}

impl<C: Component> Stage for Tasks<C> {
    fn emitter(&mut self) -> &mut Emitter {
        &mut self.out.raw
    }

    fn replace(&mut self, task: usize, instance: Option<Box<dyn Any>>) -> Option<Box<dyn Any>> {
        let instance = instance.map(|any| any.downcast().expect("a node's constructor builds its component"));
        let before: Box<C> = std::mem::replace(&mut self.tasks[task].instance, instance)?;
        Some(before)
    }

    fn values(&mut self, task: usize) -> &mut dyn Values {
        &mut self.tasks[task].values
    }

    fn handle(&mut self, task: usize, hook: Hook, inputs: Inputs<'_>, effects: Effects<'_>) -> HandlerResult {
        let Task { instance, values } = &mut self.tasks[task];
        let effects = Effects { keys: effects.keys, save: effects.save };
        live(instance).handle(hook, Call { inputs, effects, out: &mut self.out, values })
    }

    fn poll(&mut self, task: usize, context: &Context) -> Result<Next, HandlerError> {
        if !C::MAY_BE_SPOUT {
            return Ok(Next::Done);
        }
        let (spout, out) = (live(&mut self.tasks[task].instance), &mut self.out);
        let watch = std::sync::Arc::clone(&out.raw.watch);
        for _ in 0..POLLS {
            match spout.next_tuple(context, out)? {
                Next::More if !watch.needs_attention() => {}
                next => return Ok(next),
            }
        }
        Ok(Next::More)
    }

    fn ack(
        &mut self,
        task: usize,
        context: &Context,
        slots: &mut std::slice::Iter<'_, u32>,
    ) -> HandlerResult {
        if !C::MAY_BE_SPOUT {
            return Ok(());
        }
        let spout = live(&mut self.tasks[task].instance);
        for &slot in slots {
            if let Some(id) = Self::take_id(&mut self.out, slot as usize) {
                spout.ack(id, context, &mut self.out)?;
            }
        }
        Ok(())
    }

    fn fail(&mut self, task: usize, context: &Context, slot: usize, why: Failure) -> HandlerResult {
        if !C::MAY_BE_SPOUT {
            return Ok(());
        }
        match Self::take_id(&mut self.out, slot) {
            Some(id) => live(&mut self.tasks[task].instance).fail(id, why, context, &mut self.out),
            None => Ok(()),
        }
    }

    fn position(&mut self, task: usize, slot: usize) -> String {
        if !C::MAY_BE_SPOUT {
            return String::new();
        }
        match self.out.ids.get(slot) {
            Some(Some(id)) => live(&mut self.tasks[task].instance).position(id),
            _ => String::new(),
        }
    }

    fn move_id(&mut self, from: usize, to: usize) {
        if !C::MAY_BE_SPOUT {
            return;
        }
        let id = Self::take_id(&mut self.out, from);
        if self.out.ids.len() <= to {
            self.out.ids.resize_with(to + 1, || None);
        }
        self.out.ids[to] = id;
    }
}
