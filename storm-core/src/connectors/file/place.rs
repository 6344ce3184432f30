//! The file and line of a record.
//!
//! A reader that starts in the middle of a file does not know its line number. The lines before it
//! are counted only if a message needs them, and then once.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use super::listing::name;
use super::text::Text;

struct Origin {
    path: PathBuf,
    /// How many lines end before some offsets.
    counted: Mutex<BTreeMap<u64, u64>>,
}

/// Where a file spout read a tuple. It displays as `FILE:LINE`.
#[derive(Clone)]
pub struct Place {
    origin: Arc<Origin>,
    /// The offset that `lines` are counted from, unless that is the start.
    base: Option<(u64, Text)>,
    lines: u64,
}

impl Place {
    /// The first line of an input.
    pub(super) fn start(path: &Path) -> Self {
        Self {
            origin: Arc::new(Origin { path: path.to_owned(), counted: Mutex::default() }),
            base: None,
            lines: 0,
        }
    }

    /// The line at an offset of the same file.
    pub(super) fn at(&self, offset: u64, text: Text) -> Self {
        Self { origin: Arc::clone(&self.origin), base: Some((offset, text)), lines: 0 }
    }

    pub(super) fn after(&self, lines: u64) -> Self {
        Self { lines, ..self.clone() }
    }

    pub(super) fn path(&self) -> &Path {
        &self.origin.path
    }

    fn line(&self) -> io::Result<u64> {
        let Some((base, text)) = self.base else { return Ok(self.lines + 1) };
        let mut counted = self.origin.counted.lock();
        let (from, mut before) =
            counted.range(..=base).next_back().map_or((0, 0), |(&at, &lines)| (at, lines));
        if from < base {
            before += text.count_lines(&File::open(self.path())?, from, base)?;
            counted.insert(base, before);
        }
        Ok(before + self.lines + 1)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, base) = (name(self.path()), self.base.map_or(0, |(offset, _)| offset));
        match self.line() {
            Ok(line) => write!(f, "{name}:{line}"),
            Err(_) => write!(f, "{name}, {} lines after byte {base}", self.lines),
        }
    }
}
