//! Schemas and descriptions as plain tables.
//!
//! The macros write these, and the code that allocates from them is compiled once, here, rather
//! than once for each tuple and component.

use crate::component::describe::{Description, Hook, InputDescription, StreamDescription};
use crate::{Field, Schema};

/// A field's name, and its type's [`FieldType::field`](super::FieldType::field).
pub type FieldOutline = (&'static str, fn(&'static str) -> Field);

pub struct StreamOutline {
    pub name: &'static str,
    pub schema: fn() -> Schema,
    pub direct: bool,
    pub required: bool,
}

/// As [`InputDescription`], with the fields of a `#[whole]` parameter apart.
pub struct InputOutline<'a> {
    pub name: &'static str,
    pub reads: &'a [FieldOutline],
    pub whole: fn() -> Vec<Field>,
    pub keys: &'a [usize],
    pub stateful: bool,
    pub any: bool,
    pub fallible: bool,
    pub holds: bool,
}

pub fn field_list(fields: &[FieldOutline]) -> Vec<Field> {
    fields.iter().map(|(name, field)| field(name)).collect()
}

pub fn schema(name: &'static str, fields: &[FieldOutline]) -> Schema {
    Schema::new(name, field_list(fields))
}

pub fn description(
    streams: &[StreamOutline],
    inputs: &[InputOutline<'_>],
    hooks: &[Hook],
    per_key: &[Hook],
    [keyed_state, task_state]: [Option<fn() -> String>; 2],
) -> Description {
    let streams = streams.iter().map(|&StreamOutline { name, schema, direct, required }| StreamDescription {
        name,
        schema: schema(),
        direct,
        required,
    });
    let inputs =
        inputs.iter().map(|&InputOutline { name, reads, whole, keys, stateful, any, fallible, holds }| {
            let reads = [field_list(reads), whole()].concat();
            InputDescription { name, reads, keys: keys.to_vec(), stateful, any, fallible, holds }
        });
    Description {
        streams: streams.collect(),
        inputs: inputs.collect(),
        hooks: hooks.to_vec(),
        per_key: per_key.to_vec(),
        keyed_state: keyed_state.map(|name| name()),
        task_state: task_state.map(|name| name()),
        ..Description::default()
    }
}

/// A call for each node or edge compiles faster than one long `vec!`.
#[inline(never)]
pub fn push<T>(list: &mut Vec<T>, item: T) {
    list.push(item);
}
