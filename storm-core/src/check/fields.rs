//! The fields of a tuple, and what a bolt asks of them.

use std::marker::PhantomData;

use super::{Answer, Has, Input, IsOf, Lookup, Of, Table, WholeSlot, never_run};
use crate::component::HandlerResult;
use crate::component::call::Call;
use crate::component::call::Inputs;
use crate::component::describe::state_name;
use crate::tuple::row::{Column, RowReader, RowWriter};
use crate::{Component, Field, FieldError, HandlerError, Key, Saved, State, Tuple, Value};

/// A tuple's fields, or what an edge's renames make of them.
#[diagnostic::on_unimplemented(
    message = "the fields of `{Self}` are not known here",
    label = "this needs a stream with known fields",
    note = "a stream whose tuple is a type parameter can only feed a `#[whole]` or `TupleView` parameter"
)]
pub trait HasFields {
    type Tuple;
    /// The type of each field, by name.
    type Table;
    /// A struct with the tuple's field names, each an [`Of`] that name. The bound of its method
    /// `read_by` is located at the tuple's fields, so that an error about it quotes them.
    type Mirror;
}

pub fn fields<T: HasFields>(_: Of<T>) -> T::Mirror {
    never_run()
}

type TypeOfField<T, N> = <Lookup<<T as HasFields>::Table, N> as Answer>::Value<()>;

/// The type of the field of `T` that has this name.
pub fn field<N: IsOf, T: HasFields<Table: Table<N::Type>>>(_: N, _: Of<T>) -> Of<TypeOfField<T, N::Type>> {
    never_run()
}

/// A tuple `T` as an edge with renames `R` shows it.
pub struct Renamed<T, R>(PhantomData<(T, R)>);

pub trait Renames<Table> {
    type Table;
}

impl<T: HasFields, R: Renames<T::Table>> HasFields for Renamed<T, R> {
    type Tuple = T;
    type Table = R::Table;
    type Mirror = T::Mirror;
}

pub fn renamed<T: IsOf, R>(_: T, _: R) -> Of<Renamed<T::Type, R>> {
    never_run()
}

/// Input number `INPUT` of this bolt finds all of its fields in `T`.
pub trait Reads<T, const INPUT: usize = 0> {}

/// [`Reads`] from the other side. An error lists the impls of the outermost trait, but not this one.
pub trait ReadBy<Bolt, const INPUT: usize = 0> {}

impl<T, Bolt: Reads<T, INPUT>, const INPUT: usize> ReadBy<Bolt, INPUT> for T {}

/// Input number `INPUT` names fields.
pub struct ByName<const INPUT: usize>;

/// The input names no field.
pub struct AnyFields;

impl AnyFields {
    pub fn read_by<Bolt, T>(self, _: Self, _: Bolt, _: T) {}
}

pub trait Needs<T> {
    type Mirror;
}

impl<T: HasFields, const INPUT: usize> Needs<T> for ByName<INPUT> {
    type Mirror = T::Mirror;
}

impl<T> Needs<T> for AnyFields {
    type Mirror = Self;
}

pub fn needs<I: IsOf<Type: Input>>(_: I) -> <I::Type as Input>::Needs {
    never_run()
}

/// The mirror of `T`, if the input needs it.
pub fn offered<N: Needs<T::Type>, T: IsOf>(_: N, _: T) -> N::Mirror {
    never_run()
}

/// The input has no `#[whole]` parameter.
pub struct AnyTuple;

/// The struct that an input of `Bolt` takes, when it is offered `T`.
pub trait Wants<Bolt, T> {
    type Type;
}

impl<Bolt, T> Wants<Bolt, T> for AnyTuple {
    type Type = T;
}

impl<Bolt: Has<Self>, T, const INDEX: usize> Wants<Bolt, T> for WholeSlot<INDEX> {
    type Type = Bolt::Type;
}

type Wanted<I, Bolt, T> = (Of<Bolt>, Of<<<I as Input>::Whole as Wants<Bolt, T>>::Type>);

pub fn wanted<I: IsOf<Type: Input<Whole: Wants<Bolt, T::Type>>>, Bolt, T: IsOf>(
    _: I,
    _: Of<Bolt>,
    _: T,
) -> Wanted<I::Type, Bolt, T::Type> {
    never_run()
}

#[diagnostic::on_unimplemented(
    message = "`{Bolt}` takes a whole `{Wanted}`, but this stream carries `{Self}`",
    label = "expected `{Wanted}`, found `{Self}`",
    note = "use one struct on both sides, or put a bolt between them that emits `{Wanted}`"
)]
pub trait TakenWhole<Bolt, Wanted>: Sized {
    fn check(_: (Of<Bolt>, Of<Wanted>), _: Of<Self>) {}
}

#[diagnostic::do_not_recommend]
impl<Bolt, T> TakenWhole<Bolt, T> for T {}

#[diagnostic::on_unimplemented(
    message = "event time is an `i64` or `u64`, but this field has type `{Self}`",
    label = "not a time",
    note = "give the time in milliseconds since the Unix epoch"
)]
pub trait Timestamp: Sized {
    fn check(_: Of<Self>) {}
}

#[diagnostic::do_not_recommend]
impl Timestamp for i64 {}

#[diagnostic::do_not_recommend]
impl Timestamp for u64 {}

/// Every use of a field's type goes through this one trait, so that the compiler's errors about a
/// type that is no [`Value`] are identical, and it prints one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tuple field",
    label = "not a field type",
    note = "a field is a number, `bool`, text, bytes, or a `Clone + Send` type that derives serde's `Serialize` and `Deserialize`"
)]
pub trait FieldType: Sized {
    fn field(name: &'static str) -> Field;
    fn write(&self, row: &mut RowWriter<'_>, column: usize);
    fn read(row: RowReader<'_>, field: usize) -> Result<Self, FieldError>;
    fn get(column: Column<'_>, row: usize) -> Result<Self, FieldError>;
    fn lend<'s>(
        column: Column<'_>,
        row: usize,
        scratch: &'s mut Option<Self>,
    ) -> Result<&'s Self, FieldError>;
}

#[diagnostic::do_not_recommend]
impl<V: Value> FieldType for V {
    fn field(name: &'static str) -> Field {
        Field::new::<V>(name)
    }

    #[inline(always)]
    fn write(&self, row: &mut RowWriter<'_>, column: usize) {
        row.value(column, self);
    }

    #[inline(always)]
    fn read(row: RowReader<'_>, field: usize) -> Result<Self, FieldError> {
        row.get(field)
    }

    #[inline(always)]
    fn get(column: Column<'_>, row: usize) -> Result<Self, FieldError> {
        column.get(row)
    }

    #[inline(always)]
    fn lend<'s>(
        column: Column<'_>,
        row: usize,
        scratch: &'s mut Option<Self>,
    ) -> Result<&'s Self, FieldError> {
        column.lend(row, scratch)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    label = "not a key type",
    note = "a key is a field type that is `Eq + Hash`, so it holds no float, `HashMap` or `HashSet`: use an integer or a `BTreeSet`, and derive `PartialEq, Eq, Hash` on a type of your own"
)]
pub trait KeyType: Sized {
    fn check(_: Of<Self>) {}
}

#[diagnostic::do_not_recommend]
impl<K: Key> KeyType for K {}

/// As [`FieldType`], for a `#[whole]` parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple",
    label = "not a tuple",
    note = "declare it with `#[tuple]`, or with its fields inside `emits(..)`"
)]
pub trait WholeType {
    type At<'a>;

    fn fields() -> Vec<Field>;
    fn read(inputs: Inputs<'_>, first: usize, row: usize) -> Result<Self::At<'_>, FieldError>;
}

#[diagnostic::do_not_recommend]
impl<T: Tuple> WholeType for T {
    type At<'a> = T::At<'a>;

    fn fields() -> Vec<Field> {
        T::schema().fields().to_vec()
    }

    #[inline(always)]
    fn read(inputs: Inputs<'_>, first: usize, row: usize) -> Result<T::At<'_>, FieldError> {
        inputs.whole::<T>(first, row)
    }
}

/// As [`FieldType`], for what `save` returns.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be saved",
    label = "not a state type",
    note = "state is a `Default + Send` type that derives serde's `Serialize` and `Deserialize`"
)]
pub trait SavedType: Sized {
    fn name() -> String;
    fn save<C: Component>(&self, call: Call<'_, C>) -> HandlerResult;
    fn saved(inputs: Inputs<'_>) -> Result<Saved<Self>, HandlerError>;
}

#[diagnostic::do_not_recommend]
impl<S: State> SavedType for S {
    fn name() -> String {
        state_name::<S>()
    }

    fn save<C: Component>(&self, call: Call<'_, C>) -> HandlerResult {
        call.save(self)
    }

    fn saved(inputs: Inputs<'_>) -> Result<Saved<Self>, HandlerError> {
        inputs.saved()
    }
}
