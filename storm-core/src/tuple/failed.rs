//! The one schema of every failure stream.

use serde::{Deserialize, Serialize};
use storm_macros::tuple;

/// A tuple or record that could not be processed, as every node's `failures` stream carries it.
#[tuple]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failed {
    /// The component where it failed.
    pub component: String,
    /// Why it failed.
    pub cause: String,
    /// How many times it was tried.
    pub attempts: u32,
    /// Where its source had it, such as a file and line. Empty when that is not known.
    pub position: String,
    /// The whole tuple as a JSON object. Empty for a record that never became a tuple.
    pub tuple: String,
    /// The bytes of a record that never became a tuple.
    pub raw: Vec<u8>,
}
