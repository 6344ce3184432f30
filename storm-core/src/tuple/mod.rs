//! Schemas, fields, column batches and key hashing.
//!
//! A tuple exists as a Rust struct only at the two ends of an edge. In between it is a row of a
//! batch, which holds plain data and no user types, so the rest of the crate needs no generics.

pub(crate) mod batch;
pub(crate) mod codec;
mod decode;
mod failed;
pub(crate) mod hash;
pub(crate) mod key;
mod owned;
pub(crate) mod raw;
pub(crate) mod row;
mod schema;
pub(crate) mod stored;
pub(crate) mod tag;
mod value;
pub(crate) mod view;

pub use failed::Failed;
pub use owned::OwnedTuple;
pub use row::Tuple;
pub use schema::{Field, Schema};
pub use value::{FieldError, Key, Kind, Value};
pub use view::{FieldValue, TupleView};

/// Names a task within its topology. Ids run from 1 over the components sorted by name.
pub type TaskId = usize;
