//! Spouts and a sink for files.
//!
//! `listing` finds the inputs, `finite` decides which bytes a task reads next, `reader` cuts those
//! into lines, and a `format` makes tuples of them.

mod files;
mod finite;
mod format;
mod lines;
mod listing;
mod pipe;
mod place;
mod reader;
mod spans;
mod spout;
mod text;

pub use files::{Files, Progress};
pub use lines::{Line, Lines};
pub use spout::FileSpout;
