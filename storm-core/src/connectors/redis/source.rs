//! What to read, and how its entries become tuples.

use std::cell::OnceCell;
use std::fmt::Display;
use std::time::Duration;

use serde::Deserialize;

use super::{Redis, RedisSpout};
use crate::connectors::json;
use crate::{Tuple, tuple};

/// The field that holds a list's item, and a stream entry's value unless another is named.
pub(super) const VALUE: &str = "value";

/// An entry whose value is UTF-8, as [`Source::text`] emits it.
#[tuple]
pub struct Text {
    /// The value.
    pub text: &str,
    /// The entry's id.
    pub id: &str,
    /// When it was added to its stream or taken from its list, in milliseconds since the Unix epoch.
    pub timestamp: i64,
}

/// An entry of a stream, or an item of a list.
#[derive(Debug)]
pub struct Entry<'a> {
    /// Its id, such as `1700000000000-0`.
    pub id: &'a str,
    /// The first part of its id: milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// Its fields' names and values.
    pub fields: &'a [(Vec<u8>, Vec<u8>)],
    pub(super) value_field: &'a str,
    pub(super) unescaped: OnceCell<serde_json::Value>,
}

impl Entry<'_> {
    /// The field called `name`.
    ///
    /// # Errors
    /// There is none.
    pub fn bytes(&self, name: &str) -> Result<&[u8], String> {
        let field = self.fields.iter().find(|(other, _)| other == name.as_bytes());
        field.map(|(_, value)| &value[..]).ok_or_else(|| {
            let names: Vec<_> =
                self.fields.iter().map(|(name, _)| format!("`{}`", name.escape_ascii())).collect();
            format!("it has no field `{name}`, only {}", names.join(", "))
        })
    }

    /// The field called `name`, as text.
    ///
    /// # Errors
    /// There is none, or it is not UTF-8.
    pub fn text(&self, name: &str) -> Result<&str, String> {
        std::str::from_utf8(self.bytes(name)?)
            .map_err(|error| format!("its field `{name}` is not UTF-8: {error}"))
    }

    /// Its value, read as JSON. Fields may be `&str`, whether or not their text has escapes.
    ///
    /// # Errors
    /// It has no value, or that is not JSON that fits `T`.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, String> {
        json::decode(self.bytes(self.value_field)?, &self.unescaped)
    }
}

/// A stream or list to read. Choosing a decoder makes it a spout.
#[derive(Debug, Clone)]
#[must_use]
pub struct Source {
    pub(super) redis: Redis,
    pub(super) stream: String,
    pub(super) group: String,
    /// The list whose items are moved to the stream as they are wanted.
    pub(super) list: Option<String>,
    pub(super) field: String,
    pub(super) consumer: Option<String>,
    pub(super) claim_after: Duration,
}

impl Redis {
    /// A stream to read as consumer group `group`. A group that does not exist is made, and begins
    /// at the oldest entry.
    pub fn stream(&self, key: impl Into<String>, group: impl Into<String>) -> Source {
        Source {
            redis: self.clone(),
            stream: key.into(),
            group: group.into(),
            list: None,
            field: VALUE.to_owned(),
            consumer: None,
            claim_after: Duration::from_secs(30),
        }
    }

    /// A list to take items from, at its left end. Until they are acked they wait in the stream
    /// `KEY:taken`.
    pub fn list(&self, key: impl Into<String>) -> Source {
        let key = key.into();
        Source { list: Some(key.clone()), ..self.stream(format!("{key}:taken"), "takers") }
    }
}

impl Source {
    /// The field of a stream's entries that holds their value. The default is `value`.
    pub fn field(self, name: impl Into<String>) -> Self {
        Self { field: name.into(), ..self }
    }

    /// Names this copy of the program, so that after a crash it takes back what it held at once.
    /// No two copies that run together may have one name.
    pub fn consumer(self, name: impl Into<String>) -> Self {
        Self { consumer: Some(name.into()), ..self }
    }

    /// How long a consumer must be silent before its entries are claimed. The default is 30 s.
    pub fn claim_after(self, silence: Duration) -> Self {
        Self { claim_after: silence, ..self }
    }

    /// Reads each value as JSON into `T`, which derives `Deserialize`.
    pub fn json<T: Tuple + 'static>(self) -> RedisSpout<T>
    where
        for<'a> T::At<'a>: Deserialize<'a>,
    {
        self.decode::<T, _>(|entry| entry.json().map(Some))
    }

    /// Emits each entry as a [`Text`].
    pub fn text(self) -> RedisSpout<Text<'static>> {
        self.decode::<Text<'static>, String>(|entry| {
            Ok(Some(Text { text: entry.text(entry.value_field)?, id: entry.id, timestamp: entry.timestamp }))
        })
    }

    /// Emits what `decoder` makes of each entry. `None` passes over the entry, and an error sends it
    /// to the spout's `failures` stream.
    pub fn decode<T: Tuple + 'static, E: Display>(
        self,
        mut decoder: impl for<'a> FnMut(&'a Entry<'a>) -> Result<Option<T::At<'a>>, E> + 'static,
    ) -> RedisSpout<T> {
        RedisSpout::new(self, Box::new(move |entry| decoder(entry).map_err(|error| format!("{error:#}"))))
    }
}
