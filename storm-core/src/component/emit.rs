//! The typed ways to emit, and the traits that tie a tuple struct to one of a component's streams.

use super::{Component, Out, Stream};
use crate::tuple::{TaskId, Tuple};

/// The component's stream number `INDEX` is an ordinary one that carries `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no ordinary stream of `{T}`",
    label = "not declared in `emits(..)`, or declared `direct`"
)]
pub trait Emits<T, const INDEX: usize> {}

/// The component's stream number `INDEX` is a direct one that carries `T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no direct stream of `{T}`",
    label = "not declared with `emits(direct NAME = ..)`"
)]
pub trait EmitsDirect<T, const INDEX: usize> {}

impl<C: Component> Out<C> {
    /// Emits on the stream that carries this struct. It waits if the receivers are behind.
    #[inline(always)]
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit<T: Tuple, const INDEX: usize>(&mut self, tuple: T)
    where
        C: Emits<T::Static, INDEX>,
    {
        self.raw.push(INDEX, |row| tuple.write(row));
    }

    /// Emits on a named stream, `Self::NAME`, where several carry this struct.
    #[inline(always)]
    pub fn emit_to<T: Tuple, const INDEX: usize>(&mut self, _stream: Stream<C, INDEX>, tuple: T)
    where
        C: Emits<T::Static, INDEX>,
    {
        self.emit(tuple);
    }

    /// Emits, and returns the ids of the tasks that receive the tuple.
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit_routed<T: Tuple, const INDEX: usize>(&mut self, tuple: T) -> Vec<TaskId>
    where
        C: Emits<T::Static, INDEX>,
    {
        self.raw.push_routed(INDEX, |row| tuple.write(row))
    }

    /// Emits from a spout and tracks the tuple's tree: `ack` or `fail` is called with `id`, once.
    #[inline(always)]
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit_with_id<T: Tuple, const INDEX: usize>(&mut self, id: C::Id, tuple: T)
    where
        C: Emits<T::Static, INDEX>,
    {
        let tag = self.open_root(id);
        self.raw.push_tagged(INDEX, tag, |row| tuple.write(row));
    }

    /// Emits to one task on the direct stream that carries this struct. A task that does not
    /// subscribe to it stops the run.
    #[inline]
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit_direct<T: Tuple, const INDEX: usize>(&mut self, task: TaskId, tuple: T)
    where
        C: EmitsDirect<T::Static, INDEX>,
    {
        if self.raw.aim(INDEX, task) {
            self.raw.push(INDEX, |row| tuple.write(row));
        }
    }

    /// As [`emit_direct`](Self::emit_direct), on a named stream.
    #[inline]
    pub fn emit_direct_to<T: Tuple, const INDEX: usize>(
        &mut self,
        _stream: Stream<C, INDEX>,
        task: TaskId,
        tuple: T,
    ) where
        C: EmitsDirect<T::Static, INDEX>,
    {
        self.emit_direct(task, tuple);
    }
}
