//! Plain text, a line at a time.

use super::format::{Format, Took};
use super::{FileSpout, Files};
use crate::tuple;

/// A line of text.
#[tuple]
pub struct Line<'a> {
    /// The line, without its end.
    pub text: &'a str,
}

/// Emits every line of some [`Files`], empty ones too, in a field `text: &str`.
pub type Lines = FileSpout<Plain, Line<'static>>;

/// The format of [`Lines`].
pub struct Plain;

impl Lines {
    /// Reads a path, a pattern, or any [`Files`].
    pub fn new(files: impl Into<Files>) -> Self {
        Self::with_format(files.into(), Plain)
    }
}

impl Format<Line<'static>> for Plain {
    #[inline(always)]
    fn line(&mut self, text: &str, emit: impl FnOnce(Line<'_>)) -> Took {
        emit(Line { text });
        Took::Record
    }
}
