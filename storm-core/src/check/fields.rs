//! The fields of a tuple, and what a bolt asks of them.

use std::marker::PhantomData;

use super::{Input, IsOf, Of, never_run};
use crate::component::HandlerResult;
use crate::component::call::Call;
use crate::component::call::Inputs;
use crate::component::describe::state_name;
use crate::tuple::row::{Column, RowReader, RowWriter};
use crate::{Component, Field, FieldError, HandlerError, Key, Saved, State, Value};

/// `F` mirrors this tuple: it has an [`Of`] for each field, a [`FieldList`] impl, and a method
/// `read_by` whose bound is located at the fields, so that an error quotes them.
#[diagnostic::on_unimplemented(
    message = "the fields of `{Self}` are not known here",
    label = "this needs a stream with known fields",
    note = "a stream whose tuple is a type parameter can only feed a `#[whole]` or `TupleView` parameter"
)]
pub trait HasFields<F> {}

pub trait FieldList {
    type Table;
}

pub fn fields<T: HasFields<F>, F>(_: Of<T>) -> F {
    never_run()
}

/// Bolt `Self` can take, on its input `I`, tuples `T` whose fields after renaming are `F`.
pub trait Reads<I, T, F> {}

/// The input names fields.
pub struct ByName;

/// The input names no field.
pub struct AnyFields;

impl AnyFields {
    pub fn read_by<B: Reads<I, T, Self>, I, T, R>(self, _: Of<B>, _: Of<I>, _: Of<T>, _: Of<R>) {}
}

pub trait Needs<T, F> {}

impl<T: HasFields<F>, F> Needs<T, F> for ByName {}

impl<T> Needs<T, Self> for AnyFields {}

/// The mirror of `T`, if the input needs it.
pub fn offered<I: IsOf<Type: Input<Needs: Needs<T, F>>>, T, F>(_: I, _: Of<T>) -> F {
    never_run()
}

/// An edge's renames.
pub trait Renames {
    type Applied<F>;
}

pub struct NoRenames;

impl Renames for NoRenames {
    type Applied<F> = F;
}

/// `topology!` implements [`FieldList`] for this through [`RenamedTable`].
pub struct Renamed<F, R>(PhantomData<(F, R)>);

pub trait RenamedTable<Table> {
    type Table;
}

impl<F: FieldList, R: RenamedTable<F::Table>> FieldList for Renamed<F, R> {
    type Table = R::Table;
}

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
