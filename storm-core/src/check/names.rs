//! Names as types, and looking one up among others.
//!
//! A lookup always has an answer, [`Found`] or [`Missing`], so it never fails itself: the trait
//! that rejects the answer does, and no name's digits reach an error message.

use std::marker::PhantomData;

/// The hexadecimal digits of a 32-bit hash of a name.
pub struct Name<
    const A: u8,
    const B: u8,
    const C: u8,
    const D: u8,
    const E: u8,
    const F: u8,
    const G: u8,
    const H: u8,
>;

pub struct Found<V>(PhantomData<V>);
pub struct Missing;
pub struct Yes;
pub struct No;

pub trait Answer {
    /// This answer if it is one, and otherwise `Next`.
    type Or<Next: Answer>: Answer;
    /// `Then` if this was found, and otherwise [`Missing`].
    type And<Then: Answer>: Answer;
    /// The type that was found, or else `Fallback`.
    type Value<Fallback>;
    type IsFound;
}

impl<V> Answer for Found<V> {
    type Or<Next: Answer> = Self;
    type And<Then: Answer> = Then;
    type Value<Fallback> = V;
    type IsFound = Yes;
}

impl Answer for Missing {
    type Or<Next: Answer> = Next;
    type And<Then: Answer> = Self;
    type Value<Fallback> = Fallback;
    type IsFound = No;
}

/// [`Found`] when two names, digits or masks are the same.
pub trait Same<Other> {
    type Answer: Answer;
}

impl Same<Self> for Yes {
    type Answer = Found<()>;
}

impl Same<Self> for No {
    type Answer = Found<()>;
}

impl Same<No> for Yes {
    type Answer = Missing;
}

impl Same<Yes> for No {
    type Answer = Missing;
}

impl<A: Same<C>, B: Same<D>, C, D> Same<(C, D)> for (A, B) {
    type Answer = <A::Answer as Answer>::And<B::Answer>;
}

pub struct Digit<const N: u8>;

macro_rules! digits {
    () => {};
    ($first:literal $($rest:literal)*) => {
        impl Same<Digit<$first>> for Digit<$first> { type Answer = Found<()>; }
        $(impl Same<Digit<$first>> for Digit<$rest> { type Answer = Missing; }
          impl Same<Digit<$rest>> for Digit<$first> { type Answer = Missing; })*
        digits!($($rest)*);
    };
}
digits!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

macro_rules! all_same {
    () => { Found<()> };
    ($a:ident $b:ident $($rest:ident)*) => {
        <<Digit<$a> as Same<Digit<$b>>>::Answer as Answer>::And<all_same!($($rest)*)>
    };
}

macro_rules! same_name {
    ($($a:ident $b:ident),*) => {
        impl<$(const $a: u8, const $b: u8),*> Same<Name<$($b),*>> for Name<$($a),*>
        where
            $(Digit<$a>: Same<Digit<$b>>),*
        {
            type Answer = all_same!($($a $b)*);
        }
    };
}
same_name!(A0 B0, A1 B1, A2 B2, A3 B3, A4 B4, A5 B5, A6 B6, A7 B7);

/// A name and what looking it up gives.
pub struct Entry<N, A>(PhantomData<(N, A)>);

/// A table of entries: one, none as `()`, or a pair of tables of which the first has precedence.
/// Macros build balanced trees, so that a wide tuple stays within the recursion limit.
pub trait Table<N> {
    type Answer: Answer;
}

impl<N> Table<N> for () {
    type Answer = Missing;
}

impl<N, M: Same<N>, A: Answer> Table<N> for Entry<M, A> {
    type Answer = <M::Answer as Answer>::And<A>;
}

impl<N, A: Table<N>, B: Table<N>> Table<N> for (A, B) {
    type Answer = <A::Answer as Answer>::Or<B::Answer>;
}

/// The answer of table `T` for name `N`.
pub type Lookup<T, N> = <T as Table<N>>::Answer;

/// Answers for each entry of this table whether `Other` has its name, keeping the table's shape.
pub trait Mask<Other> {
    type Mask;
}

impl<N, A, Other: Table<N>> Mask<Other> for Entry<N, A> {
    type Mask = <Other::Answer as Answer>::IsFound;
}

impl<A: Mask<Other>, B: Mask<Other>, Other> Mask<Other> for (A, B) {
    type Mask = (A::Mask, B::Mask);
}
