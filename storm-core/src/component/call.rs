//! One call into a component, and the loop over its rows.
//!
//! The loop is generic over the handler, so it has no `dyn` call in it and the handler inlines. It
//! handles at least one row, stops early at an error or when the executor's attention is needed,
//! and leaves the position of the last row that it began in `Emitter::at`.

use std::marker::PhantomData;
use std::sync::Arc;

use super::keys::Keys;
use super::table::{self, Table};
use super::{Component, Context, HandlerError, HandlerResult, Held, Out, Saved, State, States, Timer};
use crate::tuple::batch::Batch;
use crate::tuple::row::{Column, RowReader};
use crate::tuple::tag::Tag;
use crate::tuple::view::Source;
use crate::tuple::{FieldError, Tuple, TupleView, codec, stored};

/// Everything that a call can read. For a handler that runs per key, the rows are keys.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub(crate) context: &'a Context,
    pub(crate) batch: &'a Batch,
    /// The batch's column for each field that the handler reads.
    pub(crate) columns: &'a [usize],
    pub(crate) rows: &'a [u16],
    /// Where the state of each of `rows` is in the table.
    pub(crate) places: &'a [u32],
    pub(crate) source: Option<&'a Source>,
    /// By row.
    pub(crate) timers: &'a [Timer],
    /// What each task saved.
    pub(crate) saved: &'a [Vec<u8>],
}

/// What a call can change, besides the component and its `Out`.
pub(crate) struct Effects<'a> {
    pub(crate) keys: &'a mut Keys,
    pub(crate) save: &'a mut Vec<u8>,
}

/// The argument of `Component::handle`.
pub struct Call<'a, C: Component> {
    pub(crate) inputs: Inputs<'a>,
    pub(crate) effects: Effects<'a>,
    pub(crate) out: &'a mut Out<C>,
    pub(crate) values: &'a mut Table<C::State>,
}

impl<'a> Inputs<'a> {
    /// With no rows.
    pub(crate) fn new(context: &'a Context, batch: &'a Batch) -> Self {
        Self { context, batch, columns: &[], rows: &[], places: &[], source: None, timers: &[], saved: &[] }
    }

    /// The task's context.
    pub fn context(self) -> &'a Context {
        self.context
    }

    /// The column of the field at this index of the input's `reads`, or of the key.
    #[inline(always)]
    pub fn column(self, field: usize) -> Column<'a> {
        self.batch.column(self.columns[field])
    }

    /// Reads a row as a struct whose fields are in the input's `reads` from `first` on.
    #[inline(always)]
    pub fn whole<T: Tuple>(self, first: usize, row: usize) -> Result<T::At<'a>, FieldError> {
        T::read(RowReader { batch: self.batch, columns: Some(&self.columns[first..]), near: None, row })
    }

    /// A row, whatever its schema.
    #[inline]
    pub fn view(self, row: usize) -> TupleView<'a> {
        TupleView { source: self.source.expect("only input handlers take a view"), batch: self.batch, row }
    }

    /// The timer that is due for the key in `row`.
    pub fn timer(self, row: usize) -> Timer {
        self.timers[row]
    }

    /// Holds a row.
    pub fn hold<C: Component>(self, row: usize, out: &mut Out<C>) -> Held {
        let tuple = out.raw.failures_are_wired().then(|| self.view(row).to_json());
        out.raw.hold(tuple)
    }

    /// Decodes what the component's tasks saved.
    pub fn saved<S: State>(self) -> Result<Saved<S>, HandlerError> {
        let states = self.saved.iter().map(|bytes| stored::decode(bytes)).collect::<Result<_, _>>();
        let states = states.map_err(|error| {
            format!(
                "the type of its saved state has changed: {error}. Convert it with `Upgrade::migrate_saved`, \
                 or forget it with `Upgrade::drop_state`"
            )
        })?;
        Ok(Saved { states, index: self.context.index(), count: self.context.count() })
    }
}

impl<'a, C: Component> Call<'a, C> {
    /// What the call can read.
    #[inline(always)]
    pub fn inputs(&self) -> Inputs<'a> {
        self.inputs
    }

    /// For a handler that runs once.
    pub fn out(&mut self) -> &mut Out<C> {
        self.out
    }

    /// For a handler that runs once and walks all keys.
    pub fn states<K>(self) -> (States<'a, K, C::State>, &'a mut Out<C>) {
        (States { keys: self.effects.keys, values: self.values, key: PhantomData }, self.out)
    }

    /// Keeps what `save` returned.
    pub fn save<S: State>(self, state: &S) -> HandlerResult {
        Ok(codec::encode(state, self.effects.save)?)
    }

    /// Runs `handler` on each row.
    #[inline(always)]
    pub fn each(self, mut handler: impl FnMut(usize, &mut Out<C>) -> HandlerResult) -> HandlerResult {
        each_row(self.inputs, self.out, |_, row, out| handler(row, out))
    }

    /// Runs `handler` on each row, with its key's state.
    #[inline(always)]
    pub fn each_keyed(
        self,
        mut handler: impl FnMut(usize, &mut C::State, &mut Out<C>) -> HandlerResult,
    ) -> HandlerResult {
        let places = &self.inputs.places[..self.inputs.rows.len()];
        let (words, packed) = (&mut self.values.words.slots[..], &mut self.values.packed.slots[..]);
        each_row(self.inputs, self.out, |at, row, out| {
            let state = table::state_at(words, packed, places[at]);
            let result = handler(row, state, out);
            if out.raw.removing {
                out.raw.removing = false;
                *state = C::State::default();
            }
            result
        })
    }
}

#[inline(always)]
fn each_row<C: Component>(
    inputs: Inputs<'_>,
    out: &mut Out<C>,
    mut handler: impl FnMut(usize, usize, &mut Out<C>) -> HandlerResult,
) -> HandlerResult {
    let watch = Arc::clone(&out.raw.watch);
    let (tags, mut at) = (&inputs.batch.tags[..], 0);
    while let Some(&first) = inputs.rows.get(at) {
        // Rows without tags all go through the inner loop, which then has no test for them.
        let mut rows = inputs.rows;
        if !tags.is_empty() {
            let tag = tags.get(usize::from(first)).copied().unwrap_or(Tag::NONE);
            if tag.is_shared() {
                out.raw.inherit_set(&inputs.batch.anchor_sets[tag.slot()]);
            }
            out.raw.lineage.tag = tag;
            watch.set_executing(tag);
            rows = &rows[..=at];
        }
        while let Some(&row) = rows.get(at) {
            out.raw.at = at;
            handler(at, usize::from(row), out)?;
            if watch.needs_attention() {
                return Ok(());
            }
            at += 1;
        }
    }
    Ok(())
}
