//! The names and types of a stream's fields, as the running program knows them.

use std::any::TypeId;
use std::fmt;

use serde_json::value::RawValue;

use super::row::{Column, RowWriter};
use super::value::{FieldError, Kind, Value, kind_of};
use super::{codec, stored};

/// One field of a [`Schema`].
#[derive(Debug, Clone)]
pub struct Field {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) type_id: TypeId,
    pub(crate) type_name: String,
    pub(crate) to_json: fn(Column<'_>, usize) -> Result<Box<RawValue>, FieldError>,
    pub(crate) from_json: fn(&str, &mut RowWriter<'_>, usize) -> serde_json::Result<()>,
    /// Whether its type still gives a stored key these bytes.
    pub(crate) is_unchanged: fn(&[u8]) -> bool,
}

impl Field {
    /// A field of type `V`. Text is `String` and bytes are `Vec<u8>`.
    pub fn new<V: Value>(name: &'static str) -> Self {
        Self {
            name,
            kind: kind_of::<V>(),
            type_id: TypeId::of::<V>(),
            type_name: codec::type_name::<V>(),
            to_json: |column, row| {
                serde_json::value::to_raw_value(&column.get::<V>(row)?)
                    .map_err(|error| FieldError(error.to_string()))
            },
            from_json: |json, row, column| {
                row.value(column, &serde_json::from_str::<V>(json)?);
                Ok(())
            },
            is_unchanged: stored::is_unchanged::<V>,
        }
    }

    /// The field's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How its column holds it.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its type, without module paths.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.type_name)
    }
}

/// The fields of a stream, in order.
#[derive(Debug, Clone)]
pub struct Schema {
    pub(crate) name: &'static str,
    pub(crate) fields: Vec<Field>,
}

impl Schema {
    /// The schema of a tuple struct called `name`.
    pub fn new(name: &'static str, fields: Vec<Field>) -> Self {
        Self { name, fields }
    }

    /// The name of the tuple struct.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The fields, in order.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub(crate) fn kinds(&self) -> Vec<Kind> {
        self.fields.iter().map(|field| field.kind).collect()
    }

    /// Where the field called `name` stands.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self.fields.iter().map(Field::to_string).collect();
        write!(f, "{} {{ {} }}", self.name, fields.join(", "))
    }
}
