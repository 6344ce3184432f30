//! Reads a tuple of any schema as a serde type of the caller's choosing.

use serde::de::{DeserializeOwned, Error as _, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::key::Part;
use super::{FieldError, TupleView, codec};

impl TupleView<'_> {
    /// The tuple as an owned value: a struct or map takes fields by name, a Rust tuple takes them
    /// all by position, and a number or `String` takes the only field.
    ///
    /// # Errors
    /// The fields do not fit `T`.
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, FieldError> {
        T::deserialize(Fields(self)).map_err(|error| {
            FieldError(format!("`{}` does not read as `{}`: {error}", self.schema(), codec::type_name::<T>()))
        })
    }
}

struct Fields<'a>(TupleView<'a>);

type Error = rmp_serde::decode::Error;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Named,
    Positional,
    Only,
}

impl Fields<'_> {
    fn visit<'de, V: Visitor<'de>>(self, form: Form, visitor: V) -> Result<V::Value, Error> {
        let (view, fields) = (self.0, &self.0.schema().fields);
        let mut bytes = Vec::with_capacity(128);
        match form {
            Form::Only if fields.len() == 1 => {}
            Form::Named => codec::begin_map(fields.len(), &mut bytes),
            _ => codec::begin_array(fields.len(), &mut bytes),
        }
        for (column, field) in fields.iter().enumerate() {
            if form == Form::Named {
                codec::encode(field.name, &mut bytes).map_err(Error::custom)?;
            }
            let value = Part::of(view.batch.column(column), field.kind, view.row);
            value.encode(field.kind, &mut bytes).map_err(Error::custom)?;
        }
        rmp_serde::Deserializer::new(&bytes[..]).with_human_readable().deserialize_any(visitor)
    }
}

macro_rules! read_as {
    ($form:ident: $($method:ident($($argument:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* visitor: V) -> Result<V::Value, Error> {
            self.visit(Form::$form, visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Fields<'_> {
    type Error = Error;

    read_as!(Named: deserialize_any());
    read_as!(Positional: deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    read_as!(Only: deserialize_bool() deserialize_char() deserialize_string() deserialize_f32() deserialize_f64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64());
    forward_to_deserialize_any! {
        str bytes byte_buf option unit unit_struct newtype_struct map struct enum identifier ignored_any
    }
}
