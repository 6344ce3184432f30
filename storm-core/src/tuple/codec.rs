//! The one encoding of serde fields and of state: MessagePack with named struct fields.
//!
//! It describes itself, so `serde_json::Value`, untagged enums and skipped fields read back. Types
//! are asked for their human-readable form because serde's own buffering (`flatten`, `untagged`)
//! always asks for that one.

use serde::{Serialize, de::DeserializeOwned};

/// Appends the encoding of `value` to `bytes`.
pub(crate) fn encode<T: Serialize + ?Sized>(
    value: &T,
    bytes: &mut impl std::io::Write,
) -> Result<(), String> {
    let mut encoder = rmp_serde::Serializer::new(bytes).with_struct_map().with_human_readable();
    value.serialize(&mut encoder).map_err(|error| error.to_string())
}

/// Appends the start of an array, whose `len` values follow.
pub(crate) fn begin_array(len: usize, bytes: &mut Vec<u8>) {
    const ARRAY16: u8 = 0xdc;
    bytes.push(ARRAY16);
    bytes.extend_from_slice(&(len as u16).to_be_bytes());
}

/// Appends the start of a map, whose `len` keys and values follow.
pub(crate) fn begin_map(len: usize, bytes: &mut Vec<u8>) {
    const MAP16: u8 = 0xde;
    bytes.push(MAP16);
    bytes.extend_from_slice(&(len as u16).to_be_bytes());
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
    T::deserialize(&mut decoder).map_err(|error| error.to_string())
}

/// The name of `T` without module paths, which moving a type leaves unchanged.
pub(crate) fn type_name<T: ?Sized>() -> String {
    let in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    std::any::type_name::<T>()
        .split_inclusive(|c| !in_path(c))
        .map(|path| path.rsplit("::").next().unwrap_or(path))
        .collect()
}
