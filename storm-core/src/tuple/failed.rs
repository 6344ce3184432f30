//! The one schema of every failure stream.

use serde::{Deserialize, Serialize};

use super::row::{RowReader, RowWriter};
use super::{Field, FieldError, Schema, Tuple};

/// A tuple or record that could not be processed, as every node's `failures` stream carries it.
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

impl Tuple for Failed {
    type Static = Self;
    type At<'a> = Self;

    fn schema() -> Schema {
        Schema::new(
            "Failed",
            vec![
                Field::new::<String>("component"),
                Field::new::<String>("cause"),
                Field::new::<u32>("attempts"),
                Field::new::<String>("position"),
                Field::new::<String>("tuple"),
                Field::new::<Vec<u8>>("raw"),
            ],
        )
    }

    fn write(&self, row: &mut RowWriter<'_>) {
        row.value(0, &self.component);
        row.value(1, &self.cause);
        row.value(2, &self.attempts);
        row.value(3, &self.position);
        row.value(4, &self.tuple);
        row.value(5, &self.raw);
    }

    fn read(row: RowReader<'_>) -> Result<Self, FieldError> {
        Ok(Self {
            component: row.get(0)?,
            cause: row.get(1)?,
            attempts: row.get(2)?,
            position: row.get(3)?,
            tuple: row.get(4)?,
            raw: row.get(5)?,
        })
    }
}
