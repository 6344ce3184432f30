//! Which files a spout reads, and how.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use parking_lot::Mutex;

/// The input of a file spout: files, directories, glob patterns, pipes, or `-` for standard input.
///
/// A path converts to it, so `Lines::new("logs/*.log")` needs no `Files` of its own.
#[derive(Debug, Clone)]
#[must_use]
pub struct Files {
    pub(super) paths: Vec<PathBuf>,
    encoding: Option<String>,
    pub(super) follow: bool,
    pub(super) max_line_bytes: usize,
    pub(super) split_bytes: u64,
    pub(super) progress: Option<Progress>,
}

impl Files {
    /// The longest line or CSV row, unless [`max_line_bytes`](Self::max_line_bytes) sets another: 256 MiB.
    pub const MAX_LINE_BYTES: usize = 256 << 20;

    /// One file, directory or pattern.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::all([path])
    }

    /// Several, which one task reads in this order.
    pub fn all(paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        Self {
            paths: paths.into_iter().map(|path| path.as_ref().to_owned()).collect(),
            encoding: None,
            follow: false,
            max_line_bytes: Self::MAX_LINE_BYTES,
            split_bytes: 256 << 10,
            progress: None,
        }
    }

    /// Standard input.
    pub fn stdin() -> Self {
        Self::new("-")
    }

    /// Never ends: reads on as the files grow and are rotated, and reads new ones that match. One
    /// task does all of that.
    pub fn follow(self) -> Self {
        Self { follow: true, ..self }
    }

    /// The encoding of files without a byte-order mark, by any of its names on the web, such as
    /// `latin1`, `utf-16le` or `shift_jis`. The default is UTF-8.
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    /// Rejects a line or CSV row of more bytes than this.
    pub fn max_line_bytes(self, bytes: usize) -> Self {
        Self { max_line_bytes: bytes, ..self }
    }

    /// The least that a task reads of a file in one piece. The default is 256 KiB.
    pub fn split_bytes(self, bytes: u64) -> Self {
        Self { split_bytes: bytes.max(16), ..self }
    }

    /// Keeps `progress` up to date.
    pub fn progress(self, progress: &Progress) -> Self {
        Self { progress: Some(progress.clone()), ..self }
    }

    pub(super) fn default_encoding(&self) -> Result<&'static Encoding, String> {
        self.encoding.as_ref().map_or(Ok(UTF_8), |name| {
            Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
                format!("`{name}` is not a known encoding; some are utf-8, utf-16le, latin1 and shift_jis")
            })
        })
    }
}

impl<P: AsRef<Path>> From<P> for Files {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

impl From<&Files> for Files {
    fn from(files: &Files) -> Self {
        files.clone()
    }
}

/// How far the tasks of one spout in this process are through its [`Files`]. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct Progress(Arc<Mutex<Bytes>>);

#[derive(Debug, Default)]
struct Bytes {
    by_task: BTreeMap<usize, u64>,
    total: Option<u64>,
}

impl Progress {
    /// The bytes read, with those from before a resume.
    pub fn read(&self) -> u64 {
        self.0.lock().by_task.values().sum()
    }

    /// The size of the input, once it is open, unless it has a pipe or is followed.
    pub fn total(&self) -> Option<u64> {
        self.0.lock().total
    }

    pub(super) fn report(&self, task: usize, read: u64, total: Option<u64>) {
        let mut bytes = self.0.lock();
        bytes.by_task.insert(task, read);
        bytes.total = total;
    }
}
