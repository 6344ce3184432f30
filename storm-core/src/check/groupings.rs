//! Which groupings suit a stream, and which keep each of a bolt's keys on one task.

use std::marker::PhantomData;

use super::{
    Answer, DirectStream, Found, Input, IsOf, Lookup, Mask, Missing, Of, OrdinaryStream, Same, Table,
    never_run,
};
use crate::Tuple;
use crate::topology::edge::Grouping;

/// A type for each grouping, named as it is written.
#[allow(non_camel_case_types)]
pub mod grouping {
    pub struct shuffle;
    pub struct fields;
    pub struct all;
    pub struct global;
    pub struct none;
    pub struct direct;
    pub struct local_or_shuffle;
    pub struct partial_key;
    pub struct custom;
}

#[diagnostic::on_unimplemented(
    message = "`{C}` emits `{T}` on a direct stream, so this edge needs the `direct` grouping",
    label = "write `direct` here",
    note = "or remove `direct` from the stream's `emits(..)`, and use `emit` instead of `emit_direct`"
)]
pub trait IsOrdinary<C, T>: Sized {
    fn check(_: Of<C>, _: Of<T>, _: Self) {}
}

#[diagnostic::do_not_recommend]
impl<C, T> IsOrdinary<C, T> for OrdinaryStream {}

#[diagnostic::on_unimplemented(
    message = "`{C}` emits `{T}` on an ordinary stream, so this edge cannot use the `direct` grouping",
    label = "choose another grouping",
    note = "or declare the stream as `emits(direct NAME = ..)`, and use `emit_direct` instead of `emit`"
)]
pub trait IsDirect<C, T, Then>: Sized {
    fn check(_: Of<C>, _: Of<T>, _: Self) -> Then {
        never_run()
    }
}

#[diagnostic::do_not_recommend]
impl<C, T> IsDirect<C, T, ()> for DirectStream {}

pub fn keys<I: IsOf<Type: Input>>(_: I) -> <I::Type as Input>::Keys {
    never_run()
}

/// An input without a key, which takes any grouping.
pub struct Unkeyed;

impl Unkeyed {
    pub fn grouped<G>(self, _: G) {}

    /// Returns the type that must be a key. A keyed input has checked its own.
    pub fn grouped_by<N, V>(self, _: Of<N>, field: Of<V>) -> Of<V> {
        field
    }
}

/// The groupings that send all of a key's tuples to one task.
pub trait KeepsKeysTogether {}

impl KeepsKeysTogether for grouping::fields {}

impl KeepsKeysTogether for grouping::global {}

/// An input with a key.
pub trait Keyed {
    /// The names of its key's fields, in order.
    type Table;
}

/// Looks for the field `N` in an input's key.
pub trait FindKey<N> {
    type Answer;
}

impl<K: Keyed<Table: Table<N>>, N> FindKey<N> for K {
    type Answer = Lookup<K::Table, N>;
}

/// `fields(..)`: before [`shape`] with the names that it lists, and after it with a `Yes` or `No`
/// for each part of the key.
pub struct Fields<Parts>(PhantomData<Parts>);

pub trait Shape<G> {
    type Shape;
}

impl<G> Shape<G> for Unkeyed {
    type Shape = Self;
}

impl<K: Keyed> Shape<grouping::global> for K {
    type Shape = grouping::global;
}

impl<K: Keyed<Table: Mask<Names>>, Names> Shape<Fields<Names>> for K {
    type Shape = Fields<<K::Table as Mask<Names>>::Mask>;
}

/// How grouping `G` shares out the keys of an input.
pub fn shape<G, K: Shape<G>>(_: K) -> K::Shape {
    never_run()
}

/// Finds the shape of two edges into one bolt, if they share out its keys alike.
pub trait Agree<Next> {
    type Answer;
}

impl<Next> Agree<Next> for Unkeyed {
    type Answer = Found<Next>;
}

impl Agree<Unkeyed> for grouping::global {
    type Answer = Found<Self>;
}

impl Agree<Self> for grouping::global {
    type Answer = Found<Self>;
}

impl<Parts> Agree<Fields<Parts>> for grouping::global {
    type Answer = Missing;
}

impl<Parts> Agree<Unkeyed> for Fields<Parts> {
    type Answer = Found<Self>;
}

impl<Parts> Agree<grouping::global> for Fields<Parts> {
    type Answer = Missing;
}

impl<Parts: Same<Other>, Other> Agree<Fields<Other>> for Fields<Parts> {
    type Answer = <Parts::Answer as Answer>::And<Found<Self>>;
}

pub fn agree<A: Agree<B>, B>(_: A, _: B) -> A::Answer {
    never_run()
}

/// What a custom grouping returns. `Form` only keeps the two impls apart.
#[diagnostic::on_unimplemented(
    message = "a custom grouping cannot return `{Self}`",
    label = "expected a `usize`, or a list of them",
    note = "return the index of each task that gets the tuple, from 0 to the number of tasks less one"
)]
pub trait Indices<Form> {
    fn append(self, indices: &mut Vec<usize>);
}

#[diagnostic::do_not_recommend]
impl Indices<usize> for usize {
    fn append(self, indices: &mut Vec<usize>) {
        indices.push(self);
    }
}

#[diagnostic::do_not_recommend]
impl<I: IntoIterator<Item = usize>> Indices<[usize; 0]> for I {
    fn append(self, indices: &mut Vec<usize>) {
        indices.extend(self);
    }
}

pub fn custom_grouping<T: Tuple, R: Indices<Form>, Form>(
    _: Of<T>,
    choose: impl Fn(&T::At<'_>, usize) -> R + Send + Sync + 'static,
) -> Grouping {
    Grouping::custom::<T>(move |tuple, tasks, indices| choose(tuple, tasks).append(indices))
}
