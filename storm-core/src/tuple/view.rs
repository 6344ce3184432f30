//! A tuple of any schema, read by position or name.

use std::any::TypeId;
use std::fmt;

use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::batch::Batch;
use super::{FieldError, Kind, Schema, TaskId, Value, codec};

/// The stream that an edge carries, with the field names that its receiver sees.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    pub(crate) component: String,
    pub(crate) stream: &'static str,
    pub(crate) schema: Schema,
}

/// Any tuple, for a bolt that serves every schema.
///
/// It displays as its values with tabs between, and serializes as a map from names to values.
#[derive(Clone, Copy)]
pub struct TupleView<'a> {
    pub(crate) source: &'a Source,
    pub(crate) batch: &'a Batch,
    pub(crate) row: usize,
}

/// One field of a [`TupleView`].
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum FieldValue<'a> {
    /// A `bool`.
    Bool(bool),
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// An `f32`.
    F32(f32),
    /// An `f64`.
    F64(f64),
    /// Text.
    Text(&'a str),
    /// Bytes.
    Bytes(&'a [u8]),
    /// Any other serde value, as JSON.
    Json(Box<RawValue>),
}

impl<'a> TupleView<'a> {
    /// A random id, the same for every receiver of this tuple.
    pub fn id(&self) -> u64 {
        self.batch.weight.wrapping_add(self.row as u64)
    }

    /// The component that emitted it.
    pub fn component(&self) -> &'a str {
        &self.source.component
    }

    /// The stream that it came on.
    pub fn stream(&self) -> &'static str {
        self.source.stream
    }

    /// The task that emitted it.
    pub fn task(&self) -> TaskId {
        self.batch.source(self.row)
    }

    /// Its fields' names and types.
    pub fn schema(&self) -> &'a Schema {
        &self.source.schema
    }

    /// The field at `position`.
    ///
    /// # Errors
    /// There is no such position, or the field is a serde value that JSON cannot hold.
    pub fn at(&self, position: usize) -> Result<FieldValue<'a>, FieldError> {
        let field = self.schema().fields.get(position);
        let field = field.ok_or_else(|| self.missing(format_args!("at position {position}")))?;
        let column = self.batch.column(position);
        let word = column.words[self.row];
        Ok(match field.kind {
            Kind::Bool => FieldValue::Bool(word != 0),
            Kind::Unsigned => FieldValue::Unsigned(word),
            Kind::Signed => FieldValue::Signed(word as i64),
            Kind::F32 => FieldValue::F32(f32::from_bits(word as u32)),
            Kind::F64 => FieldValue::F64(f64::from_bits(word)),
            Kind::Text => FieldValue::Text(column.text(self.row)),
            Kind::Bytes => FieldValue::Bytes(column.bytes(self.row)),
            Kind::Serde => FieldValue::Json((field.to_json)(column, self.row)?),
        })
    }

    /// The field called `name`.
    ///
    /// # Errors
    /// As [`at`](Self::at).
    pub fn field(&self, name: &str) -> Result<FieldValue<'a>, FieldError> {
        self.at(self.position(name)?)
    }

    /// The field called `name`, as the type that it was declared with.
    ///
    /// # Errors
    /// There is no such field, or it has another type.
    pub fn get<V: Value>(&self, name: &str) -> Result<V, FieldError> {
        let position = self.position(name)?;
        let field = &self.schema().fields[position];
        if field.type_id != TypeId::of::<V>() {
            let wanted = codec::type_name::<V>();
            return Err(FieldError(format!("field `{field}` was read as `{wanted}`")));
        }
        self.batch.column(position).get(self.row)
    }

    /// Every field, in order.
    pub fn values(self) -> impl Iterator<Item = Result<FieldValue<'a>, FieldError>> {
        (0..self.schema().fields.len()).map(move |position| self.at(position))
    }

    pub(crate) fn to_json(self) -> Result<String, String> {
        serde_json::to_string(&self).map_err(|error| error.to_string())
    }

    fn position(&self, name: &str) -> Result<usize, FieldError> {
        self.schema().position(name).ok_or_else(|| self.missing(format_args!("`{name}`")))
    }

    fn missing(&self, field: fmt::Arguments<'_>) -> FieldError {
        FieldError(format!("`{}` has no field {field}", self.schema()))
    }
}

impl Serialize for TupleView<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = &self.schema().fields;
        let mut map = serializer.serialize_map(Some(fields.len()))?;
        for (field, value) in fields.iter().zip(self.values()) {
            map.serialize_entry(field.name, &value.map_err(S::Error::custom)?)?;
        }
        map.end()
    }
}

impl fmt::Display for TupleView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, value) in self.values().enumerate() {
            f.write_str(if position == 0 { "" } else { "\t" })?;
            match value {
                Ok(value) => value.fmt(f)?,
                Err(error) => write!(f, "<{error}>")?,
            }
        }
        Ok(())
    }
}

impl fmt::Debug for TupleView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_struct(self.schema().name);
        for (field, value) in self.schema().fields.iter().zip(self.values()) {
            match value {
                Ok(value) => tuple.field(field.name, &value),
                Err(error) => tuple.field(field.name, &error),
            };
        }
        tuple.finish()
    }
}

impl fmt::Display for FieldValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Signed(value) => value.fmt(f),
            Self::F32(value) => value.fmt(f),
            Self::F64(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::Bytes(value) => value.escape_ascii().fmt(f),
            Self::Json(value) => value.fmt(f),
        }
    }
}
