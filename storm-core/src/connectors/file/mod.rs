//! Spouts and a sink for files.
//!
//! In `spout`, either `finite` or `follow` decides which bytes a task reads next, `reader` cuts those
//! into lines, and a `format` makes tuples of them.

mod cells;
mod csv;
mod files;
mod finite;
mod follow;
mod format;
mod json_lines;
mod lines;
mod listing;
mod pipe;
mod place;
mod reader;
mod sink;
mod spans;
mod spout;
mod survey;
mod text;
mod trail;

pub use csv::Csv;
pub use files::{Files, Progress};
pub use json_lines::JsonLines;
pub use lines::{Line, Lines};
pub use sink::JsonLinesFile;
pub use spout::FileSpout;
