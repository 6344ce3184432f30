//! The types and traits through which the compiler checks a topology's wiring.
//!
//! `#[tuple]`, `#[spout]` and `#[bolt]` turn declarations into types, and `topology!` writes one
//! call for each rule, in a closure that never runs. The rest is what their
//! output calls, so that it stays small.
//!
//! A mistake gives one error because whatever depends on a check takes its types from that check's
//! result. When the check fails they stay unknown, and the compiler says nothing more about them.
//!
//! A rule is a trait whose `Self` is the last thing to become known. The compiler judges it as soon
//! as `Self` is known, and would otherwise print `_` for the rest, or guess them from the one impl.

mod components;
mod fields;
mod groupings;
mod movable;
mod names;
mod outline;

use std::marker::PhantomData;

pub use components::*;
pub use fields::*;
pub use groupings::*;
pub use movable::IfSend;
pub use names::*;
pub use outline::*;

/// Carries a type from one expression to another.
pub struct Of<T>(PhantomData<fn() -> T>);

impl<T> Clone for Of<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Of<T> {}

pub const fn of<T>() -> Of<T> {
    Of(PhantomData)
}

/// Makes two types one.
pub fn unify<T>(_: Of<T>, _: Of<T>) {}

/// Lets an argument span several of the user's tokens.
pub fn same<T>(value: T) -> T {
    value
}

fn never_run<T>() -> T {
    unreachable!("wiring checks are only compiled")
}

pub fn inner<T>(_: Of<T>) -> T {
    never_run()
}

pub trait Settled {
    type Then<T>;
}

impl<A> Settled for A {
    type Then<T> = T;
}

/// `T`, provided that the check whose result is `A` passed.
pub fn after<A: Settled, T>(_: A, _: T) -> A::Then<T> {
    never_run()
}

/// Names a type whose lifetime may be left out: in `fn(&'static ()) -> Word` it is `'static`.
pub trait Returns {
    type Type;
}

impl<T> Returns for fn(&'static ()) -> T {
    type Type = T;
}

/// One of a component's types. An impl binds `Type` in its `where` clause, through [`Returns`],
/// because that is how a public component can have a private state, id or tuple.
pub trait Has<Slot> {
    type Type;
}

pub struct StateSlot;
pub struct IdSlot;
pub struct WholeSlot<const INDEX: usize>;
pub struct StreamSlot<const INDEX: usize>;
pub struct KindSlot<const INDEX: usize>;
