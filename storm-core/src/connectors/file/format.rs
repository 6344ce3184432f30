//! What turns lines into tuples.

use crate::Tuple;

/// What a format made of one line.
pub enum Took {
    /// It ended a record, or was blank.
    Record,
    /// The record goes on in the next line.
    Part,
    /// It ended the header, which a later reader of this file needs.
    Header(String),
    /// It ended a record that is no tuple, for this reason.
    Bad(String),
    /// Nothing more of this file can be read, for this reason.
    Fatal(String),
}

/// A kind of text file. It reads one file at a time.
pub trait Format<T: Tuple>: 'static {
    /// Every line is a record, so reading can start at any line.
    const SPLITS: bool = true;

    /// Forgets the last file. The next line starts a record, in a file with this header if one was read.
    fn begin(&mut self, _header: Option<&str>) -> Result<(), String> {
        Ok(())
    }

    /// Takes a line without its end.
    fn line(&mut self, line: &str, emit: impl FnOnce(T::At<'_>)) -> Took;
}
