//! JSON Lines: one object on each line.

use std::cell::OnceCell;

use serde::Deserialize;

use super::format::{Format, Took};
use super::{FileSpout, Files};
use crate::Tuple;
use crate::connectors::json;

/// Emits the JSON object on each line of some [`Files`] as a `T`, a tuple struct that derives
/// `Deserialize`. Blank lines are passed over.
pub type JsonLines<T> = FileSpout<Objects, T>;

/// The format of [`JsonLines`].
pub struct Objects;

impl<T> JsonLines<T> {
    /// Reads a path, a pattern, or any [`Files`].
    pub fn new(files: impl Into<Files>) -> Self {
        Self::with_format(files.into(), Objects)
    }
}

impl<T: Tuple> Format<T> for Objects
where
    for<'a> T::At<'a>: Deserialize<'a>,
{
    fn line(&mut self, line: &str, emit: impl FnOnce(T::At<'_>)) -> Took {
        // Files that were joined leave byte-order marks at the starts of lines.
        let start = line.trim_start_matches([' ', '\t', '\u{feff}']);
        if start.is_empty() {
            return Took::Record;
        } else if !start.starts_with('{') {
            return Took::Bad("this is no JSON object, and JSON Lines has one on each line".to_owned());
        }
        match json::decode(line.as_bytes(), &OnceCell::new()).map(emit) {
            Ok(()) => Took::Record,
            Err(cause) => Took::Bad(cause.replace(" at line 1 column ", " at column ")),
        }
    }
}
