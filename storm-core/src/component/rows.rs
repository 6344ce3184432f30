//! Handling and emitting many tuples in one call, for work so light that a call for each would show.

use std::marker::PhantomData;

use super::call::{Call, Inputs};
use super::emit::EmittedBy;
use super::{Component, HandlerResult, Out};
use crate::tuple::Tuple;
use crate::tuple::batch::Batch;
use crate::tuple::row::{NEAR, RowReader, RowWriter};
use crate::tuple::tag::Tag;

/// A run of inputs, which a handler takes as `#[whole] rows: Rows<'_, Order>` and nothing else of
/// its input. It is never empty, and has just one where inputs must be told apart: when they are
/// tracked, have event time, or could go to a `failures` stream.
pub struct Rows<'a, T> {
    first: RowReader<'a>,
    rows: std::slice::Iter<'a, u16>,
    tuple: PhantomData<fn() -> T>,
}

impl<'a, T: Tuple> Iterator for Rows<'a, T> {
    type Item = T::At<'a>;

    /// # Panics
    /// A serde field does not read back.
    #[inline(always)]
    fn next(&mut self) -> Option<T::At<'a>> {
        let row = usize::from(*self.rows.next()?);
        Some(T::read(RowReader { row, ..self.first }).unwrap_or_else(|error| panic!("{error}")))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rows.size_hint()
    }
}

impl<T: Tuple> ExactSizeIterator for Rows<'_, T> {}

impl<'a> Inputs<'a> {
    /// The tuples in `rows`.
    #[inline(always)]
    pub fn run<T>(self, rows: &'a [u16]) -> Rows<'a, T> {
        let words =
            |field| self.columns.get(field).map_or(&[][..], |&column| self.batch.column(column).words);
        let near = Some(std::array::from_fn::<_, NEAR, _>(words));
        let first = RowReader { batch: self.batch, columns: Some(self.columns), near, row: 0 };
        Rows { first, rows: rows.iter(), tuple: PhantomData }
    }
}

impl<'a, C: Component> Call<'a, C> {
    /// Runs `handler` on all rows at once, if they need not be told apart.
    #[inline(always)]
    pub fn each_run(self, mut handler: impl FnMut(&'a [u16], &mut Out<C>) -> HandlerResult) -> HandlerResult {
        let rows = self.inputs.rows;
        if self.inputs.batch.tags.is_empty() && !self.out.raw.failures_are_wired() {
            self.out.raw.at = rows.len() - 1;
            return handler(rows, self.out);
        }
        self.each(|_, out| handler(&rows[out.raw.at..=out.raw.at], out))
    }
}

/// Fills a batch, and gives `tuples` back if it may have more. Being a function tells the compiler that
/// nothing else touches the batch.
#[inline(never)]
fn fill<I: Iterator<Item: Tuple>>(batch: &mut Batch, mut tuples: I) -> Option<I> {
    let stride = batch.stride;
    while batch.len < batch.limit {
        let tuple = tuples.next()?;
        tuple.write(&mut RowWriter { row: batch.len, batch, stride });
        batch.len += 1;
    }
    Some(tuples)
}

impl<C: Component> Out<C> {
    /// Emits each of these tuples, as [`emit`](Self::emit) would, in a tighter loop.
    #[inline]
    pub fn emit_all<T: EmittedBy<C, INDEX>, const INDEX: usize>(
        &mut self,
        tuples: impl IntoIterator<Item = T>,
    ) {
        let mut tuples = tuples.into_iter();
        if self.raw.lineage.tag != Tag::NONE {
            return tuples.for_each(|tuple| self.emit(tuple));
        }
        while let Some(rest) = fill(self.raw.batch(INDEX), tuples) {
            tuples = rest;
            self.raw.make_room(INDEX);
        }
    }
}
