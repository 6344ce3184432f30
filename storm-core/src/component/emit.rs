//! The typed ways to emit, and the traits that tie a tuple struct to one of a component's streams.
//!
//! Each method's bound is on the tuple's type rather than the component's, so that the compiler
//! judges the argument as it is instead of guessing its type from the streams.

use super::{Component, Out, Stream};
use crate::check::{DirectStream, Has, KindSlot, OrdinaryStream, Settled, StreamSlot};
use crate::tuple::{TaskId, Tuple};

/// `emit` sends a `T` to the component's stream number `INDEX`.
pub trait Emits<T, const INDEX: usize> {}

/// `emit_direct` sends a `T` to the component's stream number `INDEX`.
pub trait EmitsDirect<T, const INDEX: usize> {}

/// A tuple that `C` emits on an ordinary stream.
#[diagnostic::on_unimplemented(
    message = "`{C}` has no ordinary stream for `{Self}`",
    label = "`{C}` cannot emit this",
    note = "declare the stream in the attribute's `emits(..)`",
    note = "a `direct` stream needs `out.emit_direct(task, ..)`, and a struct on several named streams `out.emit_to(Self::NAME, ..)`"
)]
pub trait EmittedBy<C, const INDEX: usize>: Tuple {}

#[diagnostic::do_not_recommend]
impl<T: Tuple, C: Emits<T::Static, INDEX>, const INDEX: usize> EmittedBy<C, INDEX> for T {}

/// A tuple that `C` emits on a direct stream.
#[diagnostic::on_unimplemented(
    message = "`{C}` has no direct stream for `{Self}`",
    label = "`{C}` cannot emit this to a task",
    note = "declare the stream as `emits(direct NAME = ..)`, or use `out.emit(..)` for an ordinary one",
    note = "a struct on several direct streams needs `out.emit_direct_to(Self::NAME, task, ..)`"
)]
pub trait EmittedDirectlyBy<C, const INDEX: usize>: Tuple {}

#[diagnostic::do_not_recommend]
impl<T: Tuple, C: EmitsDirect<T::Static, INDEX>, const INDEX: usize> EmittedDirectlyBy<C, INDEX> for T {}

/// The tuple of a stream that was declared with `Declared`.
#[diagnostic::on_unimplemented(
    message = "this stream carries `{Declared}`, not `{Self}`",
    label = "expected `{Declared}`",
    note = "name the stream that `emits(..)` declares with `{Self}`"
)]
pub trait CarriedAs<Declared>: Tuple {}

#[diagnostic::do_not_recommend]
impl<T: Tuple, Declared: Tuple<Static = T::Static>> CarriedAs<Declared> for T {}

/// The kind of stream that a method needs.
#[diagnostic::on_unimplemented(
    message = "this method does not suit the stream",
    label = "`emit_to` is for ordinary streams, and `emit_direct_to` for `direct` ones"
)]
pub trait Suits<Needed> {}

#[diagnostic::do_not_recommend]
impl<Kind> Suits<Kind> for Kind {}

/// The id type of `C`, if that is `Given`.
#[diagnostic::on_unimplemented(
    message = "`{C}` has ids of type `{Self}`, but this one is `{Given}`",
    label = "expected `{Self}`",
    note = "the id's type is the one that `ack` and `fail` take, or `()` in a spout that has neither"
)]
pub trait IdFrom<Given, C> {
    fn from(id: Given) -> Self;
}

#[diagnostic::do_not_recommend]
impl<Id, C> IdFrom<Id, C> for Id {
    #[inline(always)]
    fn from(id: Id) -> Id {
        id
    }
}

/// Holds a type back until the last of some arguments is known. An id is then judged as it was
/// written, and yet one such as `text.into()` is still inferred.
pub trait Arguments {
    type Then<T>;
}

impl<First, Last: Settled> Arguments for (First, Last) {
    type Then<T> = Last::Then<T>;
}

type Slot<C, S> = <C as Has<S>>::Type;

impl<C: Component> Out<C> {
    /// Emits on the stream that carries this struct, or on the default stream if several do. It
    /// waits if the receivers are behind.
    #[inline(always)]
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit<T: EmittedBy<C, INDEX>, const INDEX: usize>(&mut self, tuple: T) {
        self.raw.push(INDEX, |row| tuple.write(row));
    }

    /// Emits on a named stream, `Self::NAME`, where several carry this struct.
    #[inline(always)]
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit_to<T, const INDEX: usize>(&mut self, _stream: Stream<C, INDEX>, tuple: T)
    where
        C: Has<StreamSlot<INDEX>> + Has<KindSlot<INDEX>>,
        T: CarriedAs<Slot<C, StreamSlot<INDEX>>>,
        Slot<C, KindSlot<INDEX>>: Suits<OrdinaryStream>,
    {
        self.raw.push(INDEX, |row| tuple.write(row));
    }

    /// Emits, and returns the ids of the tasks that receive the tuple.
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit_routed<T: EmittedBy<C, INDEX>, const INDEX: usize>(&mut self, tuple: T) -> Vec<TaskId> {
        self.raw.push_routed(INDEX, |row| tuple.write(row))
    }

    /// Emits from a spout and tracks the tuple's tree: `ack` or `fail` is called with `id`, once.
    #[inline(always)]
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit_with_id<Id, T: EmittedBy<C, INDEX>, const INDEX: usize>(&mut self, id: Id, tuple: T)
    where
        <(Id, T) as Arguments>::Then<C::Id>: IdFrom<Id, C>,
    {
        let tag = self.open_root(IdFrom::from(id));
        self.raw.push_tagged(INDEX, tag, |row| tuple.write(row));
    }

    /// Emits to one task on the direct stream that carries this struct. A task that does not
    /// subscribe to it stops the run.
    #[inline]
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit_direct<T: EmittedDirectlyBy<C, INDEX>, const INDEX: usize>(
        &mut self,
        task: TaskId,
        tuple: T,
    ) {
        self.push_direct(INDEX, task, &tuple);
    }

    /// As [`emit_direct`](Self::emit_direct), on a named stream.
    #[inline]
    #[allow(clippy::needless_pass_by_value)]
    pub fn emit_direct_to<T, const INDEX: usize>(&mut self, _stream: Stream<C, INDEX>, task: TaskId, tuple: T)
    where
        C: Has<StreamSlot<INDEX>> + Has<KindSlot<INDEX>>,
        T: CarriedAs<Slot<C, StreamSlot<INDEX>>>,
        Slot<C, KindSlot<INDEX>>: Suits<DirectStream>,
    {
        self.push_direct(INDEX, task, &tuple);
    }

    #[inline]
    fn push_direct(&mut self, stream: usize, task: TaskId, tuple: &impl Tuple) {
        if self.raw.aim(stream, task) {
            self.raw.push(stream, |row| tuple.write(row));
        }
    }
}
