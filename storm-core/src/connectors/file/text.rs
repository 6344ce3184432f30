//! Line ends, found in bytes that are not decoded yet, so that every position is an offset in the file.
//!
//! A line ends at LF, CRLF or a lone CR. Except in UTF-16, no encoding uses those bytes for anything else.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};

/// How much is read at a time.
pub(super) const BLOCK: usize = 64 << 10;

/// What lies just before an offset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Edge {
    /// A whole line end, or nothing.
    #[default]
    Start,
    /// A CR, whose LF may follow.
    Cr,
    /// Part of a line that is not this reader's to emit.
    Inside,
    /// A line that was emitted without an end, because the input stopped there.
    Cut,
}

/// The encoding of one input.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Text(pub(super) &'static Encoding);

impl Text {
    /// The encoding of an input that starts with `head`, and the length of its byte-order mark.
    pub(super) fn sniff(head: &[u8], default: &'static Encoding) -> io::Result<(Self, usize)> {
        if head.starts_with(b"\xff\xfe\0\0") || head.starts_with(b"\0\0\xfe\xff") {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it is UTF-32: save it as UTF-8"));
        }
        let (encoding, mark) = Encoding::for_bom(head).unwrap_or((default, 0));
        Ok((Self(encoding), mark))
    }

    /// Whether more bytes could change what [`sniff`](Self::sniff) says.
    pub(super) fn is_undecided(head: &[u8]) -> bool {
        let marks = [&b"\xef\xbb\xbf"[..], b"\xfe\xff", b"\xff\xfe\0\0", b"\0\0\xfe\xff"];
        marks.iter().any(|mark| mark.len() > head.len() && mark.starts_with(head))
    }

    /// The bytes in a CR or an LF.
    #[inline]
    pub(super) fn unit(self) -> usize {
        if self.0 == UTF_16LE || self.0 == UTF_16BE { 2 } else { 1 }
    }

    /// The code unit that `bytes` starts with.
    #[inline]
    fn first(self, bytes: &[u8]) -> Option<u16> {
        match self.unit() {
            1 => bytes.first().map(|&byte| byte.into()),
            _ if self.0 == UTF_16LE => bytes.first_chunk().map(|&pair| u16::from_le_bytes(pair)),
            _ => bytes.first_chunk().map(|&pair| u16::from_be_bytes(pair)),
        }
    }

    #[inline]
    pub(super) fn starts_with_lf(self, bytes: &[u8]) -> bool {
        self.first(bytes) == Some(b'\n'.into())
    }

    /// The edge after the code unit that `bytes` starts with.
    #[inline]
    pub(super) fn edge_after(self, bytes: &[u8]) -> Edge {
        match self.first(bytes) {
            Some(0x0a) => Edge::Start,
            Some(0x0d) => Edge::Cr,
            _ => Edge::Inside,
        }
    }

    /// Where the first line's text stops, where the next line starts, and the edge there.
    #[inline]
    pub(super) fn line_end(self, bytes: &[u8]) -> Option<(usize, usize, Edge)> {
        let unit = self.unit();
        let stop = match unit {
            1 => memchr::memchr2(b'\n', b'\r', bytes)?,
            _ => {
                2 * bytes.as_chunks::<2>().0.iter().position(|pair| self.edge_after(pair) != Edge::Inside)?
            }
        };
        Some(match self.edge_after(&bytes[stop..]) {
            Edge::Cr if self.starts_with_lf(&bytes[stop + unit..]) => (stop, stop + 2 * unit, Edge::Start),
            edge => (stop, stop + unit, edge),
        })
    }

    /// Where the last line that has an end ends.
    pub(super) fn last_line_end(self, bytes: &[u8]) -> Option<usize> {
        let last = match self.unit() {
            1 => memchr::memrchr2(b'\n', b'\r', bytes),
            _ => bytes.as_chunks::<2>().0.iter().rposition(|pair| self.edge_after(pair) != Edge::Inside),
        };
        last.map(|last| (last + 1) * self.unit())
    }

    /// `bytes` as they stand, if they are UTF-8.
    pub(super) fn borrow(self, bytes: &[u8]) -> Option<&str> {
        (self.0 == UTF_8).then(|| simdutf8::basic::from_utf8(bytes).ok())?
    }

    /// Replaces `text` with a line, and says whether all of that was valid.
    pub(super) fn decode(self, bytes: &[u8], text: &mut String) -> bool {
        let mut decoder = self.0.new_decoder_without_bom_handling();
        text.clear();
        // Decoding touches all spare capacity, so one long line must not leave much behind.
        text.shrink_to(BLOCK);
        text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(usize::MAX));
        !decoder.decode_to_string(bytes, text, true).2
    }

    /// The edge at `offset`, which is past the first code unit.
    pub(super) fn edge_at(self, file: &File, offset: u64) -> io::Result<Edge> {
        Ok(self.edge_after(&read_at(file, offset - self.unit() as u64, self.unit())?))
    }

    /// How many lines end from `from` up to `to`.
    pub(super) fn count_lines(self, file: &File, from: u64, to: u64) -> io::Result<u64> {
        let mut edge = if from == 0 { Edge::Start } else { self.edge_at(file, from)? };
        let mut lines = 0;
        for offset in (from..to).step_by(BLOCK) {
            let block = read_at(file, offset, (to - offset).min(BLOCK as u64) as usize)?;
            let mut at = if edge == Edge::Cr && self.starts_with_lf(&block) { self.unit() } else { 0 };
            while let Some((_, next, _)) = self.line_end(&block[at..]) {
                (at, lines) = (at + next, lines + 1);
            }
            edge = self.edge_after(&block[block.len().saturating_sub(self.unit())..]);
        }
        Ok(lines)
    }
}

/// Up to `len` bytes from `offset`. The file's own position is left after them.
pub(super) fn read_at(mut file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len);
    file.seek(SeekFrom::Start(offset))?;
    file.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
