//! A copy of one tuple, of any schema, that outlives its batch.

use std::fmt;

use super::batch::Batch;
use super::row::{RowReader, RowWriter};
use super::view::Source;
use super::{Field, FieldError, Schema, Tuple, TupleView};

/// A tuple of any schema that can be kept, or sent to another thread.
#[derive(Clone)]
pub struct OwnedTuple {
    source: Source,
    batch: Batch,
}

impl OwnedTuple {
    /// Copies a tuple struct.
    ///
    /// # Errors
    /// One of its fields cannot be encoded.
    pub fn new<T: Tuple>(tuple: &T) -> Result<Self, FieldError> {
        let source = Source { component: String::new(), stream: "default", schema: T::schema() };
        let mut owned = Self::written(source, |row| tuple.write(row));
        owned.batch.error.take().map_or(Ok(owned), |error| Err(FieldError(error)))
    }

    fn written(source: Source, write: impl FnOnce(&mut RowWriter<'_>)) -> Self {
        let mut batch = Batch::new(source.schema.fields.len(), 1);
        batch.push(write);
        Self { source, batch }
    }

    /// Reads it by position or name.
    pub fn view(&self) -> TupleView<'_> {
        TupleView { source: &self.source, batch: &self.batch, row: 0 }
    }

    /// Reads it as a tuple struct with the same fields.
    ///
    /// # Errors
    /// The struct has other fields.
    pub fn read<T: Tuple>(&self) -> Result<T::At<'_>, FieldError> {
        let (own, wanted) = (&self.source.schema, T::schema());
        if !own.has_same_fields(&wanted) {
            return Err(FieldError(format!("`{own}` does not read as `{wanted}`")));
        }
        T::read(RowReader { batch: &self.batch, columns: None, near: None, row: 0 })
    }
}

impl From<TupleView<'_>> for OwnedTuple {
    fn from(view: TupleView<'_>) -> Self {
        let kinds = view.schema().kinds();
        let mut owned = Self::written(view.source.clone(), |row| row.copy(view.batch, view.row, &kinds));
        owned.batch.sources.push((0, view.task()));
        owned.batch.weight = view.id();
        owned
    }
}

impl fmt::Debug for OwnedTuple {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl Schema {
    /// Where the field with this one's name and type stands.
    pub(crate) fn find(&self, field: &Field) -> Option<usize> {
        self.position(field.name).filter(|&at| self.fields[at].type_id == field.type_id)
    }

    /// Whether it has every field of `other`, by name and type, so that its tuples fit there.
    pub fn covers(&self, other: &Self) -> bool {
        other.fields.iter().all(|field| self.find(field).is_some())
    }

    pub(crate) fn has_same_fields(&self, other: &Self) -> bool {
        other.fields.iter().map(|field| self.find(field)).eq((0..self.fields.len()).map(Some))
    }
}
