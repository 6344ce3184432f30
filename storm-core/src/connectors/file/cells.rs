//! Reads a row's cells as a serde struct, with numbers and truth values as spreadsheets write them.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

/// Why a row is no struct.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}")]
    Value(String),
    #[error("missing field `{0}`")]
    NoColumn(&'static str),
}

impl Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self::Value(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::NoColumn(field)
    }
}

pub(super) fn decode<'a, T: Deserialize<'a>>(
    names: &'a [String],
    cells: impl Iterator<Item = &'a str>,
) -> Result<T, Problem> {
    T::deserialize(MapAccessDeserializer::new(Columns { rest: names.iter().zip(cells), current: ("", "") }))
}

/// The names that a struct takes its fields under, after serde's `rename` and `alias`.
pub(super) fn field_names<'a, T: Deserialize<'a>>() -> Option<&'static [&'static str]> {
    struct Ask<'n>(&'n mut Option<&'static [&'static str]>);

    impl<'de> Deserializer<'de> for Ask<'_> {
        type Error = Problem;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Problem> {
            Err(Problem::Value(String::new()))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Problem> {
            *self.0 = Some(fields);
            self.deserialize_any(visitor)
        }

        forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut names = None;
    drop(T::deserialize(Ask(&mut names)));
    names
}

struct Columns<'a, I> {
    rest: I,
    current: (&'a str, &'a str),
}

impl<'a, I: Iterator<Item = (&'a String, &'a str)>> MapAccess<'a> for Columns<'a, I> {
    type Error = Problem;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Problem> {
        let Some((name, cell)) = self.rest.next() else { return Ok(None) };
        self.current = (name, cell);
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Problem> {
        let (name, cell) = self.current;
        seed.deserialize(Cell(cell)).map_err(|problem| Problem::Value(format!("column `{name}`: {problem}")))
    }
}

struct Cell<'a>(&'a str);

impl Cell<'_> {
    fn refuse(&self, wanted: impl Display) -> Problem {
        Problem::Value(format!("\"{:.80}\" is not {wanted}", self.0))
    }

    fn integer<N: FromStr>(&self) -> Result<N, Problem> {
        let wanted = || format!("a whole number in plain digits that fits `{}`", std::any::type_name::<N>());
        self.0.trim().parse().map_err(|_| self.refuse(wanted()))
    }

    /// One `NaN` would spoil every sum that it entered.
    fn float<N: FromStr + Copy + Into<f64>>(&self) -> Result<N, Problem> {
        let number = self.0.trim().parse().ok().filter(|&number: &N| number.into().is_finite());
        number.ok_or_else(|| self.refuse("a number such as -1234.5"))
    }
}

macro_rules! numbers {
    ($parse:ident: $($method:ident $visit:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.$parse()?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_borrowed_str(self.0)
    }

    numbers!(integer:
        deserialize_u8 visit_u8 deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
        deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32 deserialize_i64 visit_i64
        deserialize_u128 visit_u128 deserialize_i128 visit_i128);
    numbers!(float: deserialize_f32 visit_f32 deserialize_f64 visit_f64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let is_any = |words: [&str; 3]| words.iter().any(|word| self.0.trim().eq_ignore_ascii_case(word));
        match (is_any(["true", "yes", "1"]), is_any(["false", "no", "0"])) {
            (false, false) => Err(self.refuse("true or false")),
            (value, _) => visitor.visit_bool(value),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.0.trim().is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_borrowed_bytes(self.0.as_bytes())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let name = self.0.trim();
        let alike =
            variants.iter().find(|variant| !variants.contains(&name) && variant.eq_ignore_ascii_case(name));
        visitor.visit_enum(BorrowedStrDeserializer::new(alike.unwrap_or(&name)))
    }

    forward_to_deserialize_any! {
        char str string byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
