//! How a followed file is known again, whatever has become of its name.
//!
//! An inode is not enough, since a file may be truncated and written again, or its inode reused. So a
//! position counts only in a file that still has the same bytes at its start and just before the position.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::reader::{Cursor, Mark};
use super::text::read_at;

/// How many bytes are compared at each end.
const SAMPLE: usize = 512;

/// Tells a file from the others that exist at the same time.
pub(super) type FileId = (u64, u64);

#[cfg(unix)]
pub(super) fn file_id(file: &Metadata) -> FileId {
    use std::os::unix::fs::MetadataExt;
    (file.dev(), file.ino())
}

#[cfg(not(unix))]
pub(super) fn file_id(file: &Metadata) -> FileId {
    let created = file.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    created.map_or((0, 0), |time| (time.as_secs(), time.subsec_nanos().into()))
}

/// How far one file has been read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Trail {
    pub(super) id: FileId,
    pub(super) cursor: Cursor,
    head: Vec<u8>,
    tail: Vec<u8>,
    /// It is remembered only so as not to be taken for new.
    pub(super) skipped: bool,
}

impl Trail {
    pub(super) fn new(id: FileId) -> Self {
        Self { id, ..Self::default() }
    }

    /// For a file of which nothing is to be read.
    pub(super) fn skipping(file: &File) -> io::Result<Self> {
        let found = file.metadata()?;
        let from = found.len().saturating_sub(SAMPLE as u64);
        let (head, tail) = (read_at(file, 0, SAMPLE)?, read_at(file, from, SAMPLE)?);
        let mark = Mark { offset: from + tail.len() as u64, ..Mark::default() };
        Ok(Self {
            id: file_id(&found),
            cursor: Cursor { mark, ..Cursor::default() },
            head,
            tail,
            skipped: true,
        })
    }

    pub(super) fn offset(&self) -> u64 {
        self.cursor.mark.offset
    }

    /// Notes the bytes that the cursor has passed.
    pub(super) fn extend(&mut self, bytes: &[u8]) {
        self.head.extend(bytes.iter().take(SAMPLE - self.head.len()));
        keep_tail(&mut self.tail, bytes);
    }

    /// Whether `file` starts with what has been read.
    pub(super) fn is_in(&self, file: &File) -> io::Result<bool> {
        Ok(read_at(file, 0, self.head.len())? == self.head
            && read_at(file, self.offset() - self.tail.len() as u64, self.tail.len())? == self.tail)
    }

    /// Whether `other` is of a copy, made before this file had been read so far.
    pub(super) fn covers(&self, other: &Self) -> bool {
        (1..self.offset()).contains(&other.offset()) && self.head.starts_with(&other.head)
    }

    /// What `file` has from here up to `len`, where it ends if `ends` says so.
    pub(super) fn rest(&self, file: Arc<File>, len: u64, ends: bool) -> Rest {
        Rest { file, offset: self.offset(), tail: self.tail.clone(), len, ends }
    }
}

fn keep_tail(tail: &mut Vec<u8>, bytes: &[u8]) {
    tail.extend_from_slice(&bytes[bytes.len().saturating_sub(SAMPLE)..]);
    tail.drain(..tail.len().saturating_sub(SAMPLE));
}

/// Reads on in a file, and fails with `WouldBlock` as soon as that has been truncated.
pub(super) struct Rest {
    file: Arc<File>,
    offset: u64,
    tail: Vec<u8>,
    len: u64,
    ends: bool,
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.len.saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        // One read takes the old bytes with the new, so no truncation can come between them.
        let block = read_at(&self.file, self.offset - self.tail.len() as u64, self.tail.len() + wanted)?;
        let new = block.strip_prefix(&self.tail[..]).filter(|new| self.ends || !new.is_empty());
        let new = new.ok_or(ErrorKind::WouldBlock)?;
        buffer[..new.len()].copy_from_slice(new);
        self.offset += new.len() as u64;
        keep_tail(&mut self.tail, new);
        Ok(new.len())
    }
}
