//! A component's role, streams and inputs.

use std::any::Any;
use std::marker::PhantomData;

use super::{Answer, Found, Has, KindSlot, Of, Same, StreamSlot, Table, never_run};
use crate::component::describe::{StreamDescription, state_name};
use crate::{Component, Context, Failed, HandlerError, Node, State, Tuple};

#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a spout nor a bolt",
    label = "not a component",
    note = "put `#[spout]` or `#[bolt]` on the `impl` block with its handlers; if this is a `Result`, add `?`"
)]
pub trait Declared: Sized {
    type Role;
    /// A struct with a field for each stream.
    type Streams;
    /// A struct with a field for each input.
    type Inputs;

    fn role(_: Of<Self>) -> Self::Role {
        never_run()
    }
}

pub struct SpoutRole;
pub struct BoltRole;

#[diagnostic::on_unimplemented(
    message = "`{C}` is a bolt, but this declares it as a spout",
    label = "write `bolt` here"
)]
pub trait IsSpout<C, Checked>: Sized {
    fn check(_: Of<C>, _: Of<Checked>, _: Self) {}
}

#[diagnostic::do_not_recommend]
impl<C> IsSpout<C, C> for SpoutRole {}

#[diagnostic::on_unimplemented(
    message = "`{C}` is a spout, but this declares it as a bolt",
    label = "write `spout` here"
)]
pub trait IsBolt<C, Checked>: Sized {
    fn check(_: Of<C>, _: Of<Checked>, _: Self) {}
}

#[diagnostic::do_not_recommend]
impl<C> IsBolt<C, C> for BoltRole {}

/// A spout whose tasks share out its input.
pub trait SeesTask {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` declares its own schema, so its node cannot give it one",
    label = "remove this option",
    note = "`reads(..)` and `emits(..)` on a node are for components marked `dynamic`"
)]
pub trait Dynamic: Sized {
    fn check(_: Of<Self>) {}
}

pub fn streams<C: Declared>(_: Of<C>) -> C::Streams {
    never_run()
}

pub fn inputs<C: Declared>(_: Of<C>) -> C::Inputs {
    never_run()
}

pub struct OrdinaryStream;
pub struct DirectStream;

/// One stream of `C`.
pub trait Port<C> {
    type Kind;
    type Tuple;
}

/// A stream in the component's attribute.
pub struct Own<const INDEX: usize>;

impl<C: Has<StreamSlot<INDEX>> + Has<KindSlot<INDEX>>, const INDEX: usize> Port<C> for Own<INDEX> {
    type Kind = <C as Has<KindSlot<INDEX>>>::Type;
    type Tuple = <C as Has<StreamSlot<INDEX>>>::Type;
}

/// A stream that the node adds.
pub struct Added<Kind, T>(PhantomData<(Kind, T)>);

impl<C, Kind, T> Port<C> for Added<Kind, T> {
    type Kind = Kind;
    type Tuple = T;
}

pub type Failures = Added<OrdinaryStream, Failed>;

pub fn added<Kind, T>(_: Kind, _: Of<T>) -> Of<Added<Kind, T>> {
    never_run()
}

type KindAndTuple<P, C> = (<P as Port<C>>::Kind, Of<<P as Port<C>>::Tuple>);

pub fn port<P: IsOf<Type: Port<C>>, C>(_: P, _: Of<C>) -> KindAndTuple<P::Type, C> {
    never_run()
}

/// Reaches the type in an [`Of`] without guessing at it when an earlier check failed.
pub trait IsOf {
    type Type;
}

impl<T> IsOf for Of<T> {
    type Type = T;
}

/// One input of a bolt.
pub trait Input {
    type Name;
    /// [`ByName`](super::ByName) or [`AnyFields`](super::AnyFields).
    type Needs;
    /// [`Unkeyed`](super::Unkeyed), or a type with the same methods that asks for more.
    type Keys;
    /// The slot of its `#[whole]` struct, or [`AnyTuple`](super::AnyTuple).
    type Whole;
}

/// The inputs that have edges are a table of their names.
impl<I: Input<Name: Same<N>>, N> Table<N> for Of<I> {
    type Answer = <<I::Name as Same<N>>::Answer as Answer>::And<Found<()>>;
}

/// What a trait that must always fail is implemented for, lest the compiler suggest an impl.
pub enum Nothing {}

#[diagnostic::on_unimplemented(
    message = "`save` returns `{Self}`, but `restore` takes `Saved<{S}>`",
    label = "expected `{S}` or `Result<{S}, E>`",
    note = "`restore` is given what `save` returned, so give both the same type"
)]
pub trait Saves<S> {
    fn into_result(self) -> Result<S, HandlerError>;
}

#[diagnostic::do_not_recommend]
impl<S> Saves<S> for S {
    fn into_result(self) -> Result<S, HandlerError> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl<S, E: Into<HandlerError>> Saves<S> for Result<S, E> {
    fn into_result(self) -> Result<S, HandlerError> {
        self.map_err(Into::into)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be state",
    label = "not a state type",
    note = "state is a `Default + Send` type that derives serde's `Serialize` and `Deserialize`"
)]
pub trait StateType {
    type Checked: State;
}

#[diagnostic::do_not_recommend]
impl<S: State> StateType for S {
    type Checked = S;
}

pub fn keyed_state<C: Component>() -> String {
    state_name::<C::State>()
}

/// Tells the constructor closure its signature.
pub fn constructor<F>(construct: F) -> F
where
    F: Fn(usize, &Context) -> Result<Box<dyn Any>, HandlerError>,
{
    construct
}

pub fn made<C: 'static>(_: Of<C>, component: C) -> Result<Box<dyn Any>, HandlerError> {
    Ok(Box::new(component))
}

pub fn node<C: Component>(_: Of<C>, name: &str) -> Node {
    Node::new::<C>(name)
}

pub fn stream<T: Tuple>(_: Of<T>, name: &'static str, direct: bool, required: bool) -> StreamDescription {
    StreamDescription { name, schema: T::schema(), direct, required }
}
