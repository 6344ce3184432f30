//! Reading state that another program may have written, without misreading it.
//!
//! serde is lenient: it skips unknown fields, rounds an integer into a float and takes an array for
//! a struct. So whatever a type reads must, written out again, still hold all that was stored.

use std::collections::HashMap;
use std::io::{self, Write};

use rmpv::Value;
use serde::{Serialize, de::DeserializeOwned};

use super::codec;

/// Decodes stored state, refusing a type that would drop or retype part of it.
pub(crate) fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let value = codec::decode(bytes)?;
    if !is_encoding(&value, bytes) {
        let mut again = Vec::with_capacity(bytes.len());
        codec::encode(&value, &mut again)?;
        if let Some((path, fate)) = loss(&parse(bytes)?, &parse(&again)?) {
            let place = path.strip_prefix('.').map_or("value".to_owned(), |path| format!("field `{path}`"));
            return Err(format!("the stored {place} would {fate}"));
        }
    }
    Ok(value)
}

/// Whether `T` reads `bytes` and writes exactly those again, as it must to find a stored key.
pub(crate) fn is_unchanged<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> bool {
    codec::decode(bytes).is_ok_and(|value: T| is_encoding(&value, bytes))
}

/// Reads any encoded value, without its type.
pub(crate) fn parse(mut bytes: &[u8]) -> Result<Value, String> {
    rmpv::decode::read_value(&mut bytes).map_err(|error| error.to_string())
}

/// Takes only these bytes.
struct Expect<'a>(&'a [u8]);

impl Write for Expect<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.strip_prefix(bytes).ok_or(io::ErrorKind::InvalidData)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn is_encoding<T: Serialize>(value: &T, bytes: &[u8]) -> bool {
    let mut rest = Expect(bytes);
    codec::encode(value, &mut rest).is_ok() && rest.0.is_empty()
}

/// The path to the first part of `stored` that `again` lacks, and what has become of that.
fn loss(stored: &Value, again: &Value) -> Option<(String, &'static str)> {
    match (stored, again) {
        (Value::Map(stored), Value::Map(again)) => {
            let again: HashMap<_, _> = again.iter().map(|(key, value)| (encoded(key), value)).collect();
            stored.iter().find_map(|(key, value)| {
                let (path, fate) = match again.get(&encoded(key)) {
                    Some(again) => loss(value, again)?,
                    None if value.is_nil() => return None,
                    None => (String::new(), "be dropped"),
                };
                Some((
                    format!(".{}{path}", key.as_str().map_or_else(|| key.to_string(), str::to_owned)),
                    fate,
                ))
            })
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            let lost = items.iter().zip(others).find_map(|(item, other)| loss(item, other))?;
            // A set comes back in another order.
            (unordered(stored) != unordered(again)).then_some(lost)
        }
        // A type may work its numbers out afresh, as one that stores an age does.
        (Value::Integer(_), Value::Integer(_))
        | (Value::F32(_), Value::F32(_))
        | (Value::F64(_), Value::F64(_)) => None,
        _ if stored == again => None,
        _ => Some((String::new(), "be read as something else")),
    }
}

/// Bytes that are the same for equal values, whatever the order of their collections.
fn unordered(value: &Value) -> Vec<u8> {
    let mut parts: Vec<_> = match value {
        Value::Array(items) => items.iter().map(unordered).collect(),
        Value::Map(entries) => {
            entries.iter().map(|(key, value)| [encoded(key), unordered(value)].concat()).collect()
        }
        _ => return encoded(value),
    };
    parts.sort_unstable();
    encoded(&Value::Binary(parts.concat()))
}

fn encoded(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).expect("a vector takes any bytes");
    bytes
}
