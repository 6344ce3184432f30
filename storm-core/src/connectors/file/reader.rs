//! Reads the records that start in one byte range of an input, a block at a time.
//!
//! Its cursor never passes a record that has not been emitted or rejected, and never rests inside one
//! that will be, so a reader made from a saved cursor gives exactly the rest.

use std::io::{self, ErrorKind, Read};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::format::{Format, Took};
use super::listing::about;
use super::place::Place;
use super::text::{BLOCK, Edge, Text};
use crate::Tuple;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) offset: u64,
    /// How many lines have ended since the reader's place.
    pub(super) lines: u64,
    pub(super) edge: Edge,
}

/// All that is needed to read on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    pub(super) mark: Mark,
    /// Unknown until the first bytes have been read.
    pub(super) text: Option<Text>,
    pub(super) header: Option<String>,
}

/// The settings that every reader of a spout shares.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) encoding: &'static Encoding,
    pub(super) max_line_bytes: usize,
    /// Each step emits one record at most, so that max pending holds.
    pub(super) singly: bool,
}

/// What one step came to.
pub(super) enum Flow {
    More,
    /// A record to reject: where it starts, the cause, and its bytes.
    Bad(Place, String, Vec<u8>),
    /// The input has nothing more for now.
    Waiting,
    /// The next record starts past the range.
    RangeEnd,
    InputEnd,
}

pub(super) struct Reader {
    input: Box<dyn Read + Send>,
    rules: Rules,
    place: Place,
    pub(super) cursor: Cursor,
    end: u64,
    /// `buffer[..filled]` is the input from offset `base`.
    buffer: Vec<u8>,
    filled: usize,
    base: u64,
    exhausted: bool,
    /// The next line, which is past the cursor in a record of several lines.
    next: Mark,
    /// No line ends from `next` up to here.
    searched: u64,
    /// Where the cursor was before the last step.
    stepped_from: u64,
    begun: bool,
    /// A line of this record could not be decoded.
    garbled: bool,
    decoded: String,
}

impl Reader {
    /// `input` stands at the cursor, and fails with `WouldBlock` while it has nothing.
    pub(super) fn new(
        input: impl Read + Send + 'static,
        rules: Rules,
        place: Place,
        cursor: Cursor,
        end: u64,
    ) -> Self {
        let Cursor { mark, .. } = cursor;
        Self {
            input: Box::new(input),
            rules,
            place,
            cursor,
            end,
            buffer: Vec::new(),
            filled: 0,
            base: mark.offset,
            exhausted: false,
            next: mark,
            searched: mark.offset,
            stepped_from: mark.offset,
            begun: false,
            garbled: false,
            decoded: String::new(),
        }
    }

    /// The bytes that the cursor passed in the last step.
    pub(super) fn passed(&self) -> &[u8] {
        &self.buffer[self.index(self.stepped_from)..self.index(self.cursor.mark.offset)]
    }

    fn index(&self, offset: u64) -> usize {
        (offset - self.base) as usize
    }

    fn unread(&self, from: u64) -> &[u8] {
        &self.buffer[self.index(from)..self.filled]
    }

    fn in_record(&self) -> bool {
        self.next.offset != self.cursor.mark.offset
    }

    /// Reads a block, or emits records from one. `emit` also gets each one's line, for [`Place::after`].
    #[inline]
    pub(super) fn step<T: Tuple, F: Format<T>>(
        &mut self,
        format: &mut F,
        emit: impl FnMut(&Place, u64, T::At<'_>),
    ) -> io::Result<Flow> {
        self.stepped_from = self.cursor.mark.offset;
        if !std::mem::replace(&mut self.begun, true) {
            format.begin(self.cursor.header.as_deref()).map_err(|cause| self.fatal(&cause))?;
        }
        if self.cursor.mark.offset >= self.end {
            return Ok(Flow::RangeEnd);
        }
        let Some(text) = self.cursor.text else { return self.sniff() };
        let unread = self.unread(self.next.offset);
        if unread.is_empty() && self.exhausted {
            let open = "a quote opens in this row and never closes";
            return Ok(if self.in_record() { self.reject(open.to_owned()) } else { Flow::InputEnd });
        } else if unread.len() < text.unit() && !self.exhausted {
            return self.fill();
        }
        match self.next.edge {
            Edge::Inside | Edge::Cut => return Ok(self.pass_line(text)),
            Edge::Cr if text.starts_with_lf(unread) => {
                self.skip(text.unit(), 0, Edge::Start);
                return Ok(Flow::More);
            }
            Edge::Start | Edge::Cr => {}
        }

        let from = self.searched.max(self.next.offset);
        let unsearched = self.unread(from);
        let found = match self.rules.singly {
            true => text.line_end(unsearched).map(|(_, next, _)| next),
            false => text.last_line_end(unsearched),
        };
        match found.or(self.exhausted.then_some(unsearched.len())) {
            Some(len) => self.emit_lines(text, self.index(from) + len, format, emit),
            None if self.unread(self.cursor.mark.offset).len() > self.rules.max_line_bytes => {
                self.too_long(F::SPLITS)
            }
            None => {
                self.searched = from + (unsearched.len() - unsearched.len() % text.unit()) as u64;
                self.fill()
            }
        }
    }

    /// Hands `format` the lines up to `stop` in the buffer.
    #[inline]
    fn emit_lines<T: Tuple, F: Format<T>>(
        &mut self,
        text: Text,
        stop: usize,
        format: &mut F,
        mut emit: impl FnMut(&Place, u64, T::At<'_>),
    ) -> io::Result<Flow> {
        let block = &self.buffer[self.index(self.next.offset)..stop];
        let (valid, mut at) = (text.borrow(block), 0);
        while at < block.len() && self.cursor.mark.offset < self.end {
            let rest = &block[at..];
            let (len, whole, edge) = text.line_end(rest).unwrap_or((rest.len(), rest.len(), Edge::Cut));
            if (self.next.offset - self.cursor.mark.offset) as usize + len > self.rules.max_line_bytes {
                return self.too_long(F::SPLITS);
            }
            let line = match valid {
                Some(valid) => &valid[at..at + len],
                None => {
                    self.garbled |= !text.decode(&rest[..len], &mut self.decoded);
                    &self.decoded
                }
            };
            let took = format.line(line, |tuple| {
                if !self.garbled {
                    emit(&self.place, self.cursor.mark.lines, tuple);
                }
            });
            at += whole;
            let lines = self.next.lines + u64::from(edge != Edge::Cut);
            self.next = Mark { offset: self.next.offset + whole as u64, lines, edge };
            let undecodable =
                || format!("the text is not valid {}: if it has another encoding, name that", text.0.name());
            match took {
                Took::Part => continue,
                Took::Header(_) | Took::Fatal(_) if self.garbled => return Err(self.fatal(&undecodable())),
                _ if self.garbled => return Ok(self.reject(undecodable())),
                Took::Record => {}
                Took::Header(header) => self.cursor.header = Some(header),
                Took::Bad(cause) => return Ok(self.reject(cause)),
                Took::Fatal(cause) => return Err(self.fatal(&cause)),
            }
            self.cursor.mark = self.next;
        }
        Ok(Flow::More)
    }

    fn sniff(&mut self) -> io::Result<Flow> {
        let head = self.unread(0);
        if Text::is_undecided(head) && !self.exhausted {
            return self.fill();
        } else if head.is_empty() {
            return Ok(Flow::InputEnd);
        }
        let (text, mark) = Text::sniff(head, self.rules.encoding).map_err(about(self.place.path()))?;
        self.cursor.text = Some(text);
        self.skip(mark, 0, Edge::Start);
        Ok(Flow::More)
    }

    /// Passes bytes that hold no record.
    fn skip(&mut self, bytes: usize, lines: u64, edge: Edge) {
        let in_record = self.in_record();
        self.next = Mark { offset: self.next.offset + bytes as u64, lines: self.next.lines + lines, edge };
        if !in_record {
            self.cursor.mark = self.next;
        }
    }

    /// Passes the rest of a line whose start is not here.
    fn pass_line(&mut self, text: Text) -> Flow {
        let unread = self.unread(self.next.offset);
        let units = if self.exhausted { unread.len() } else { unread.len() - unread.len() % text.unit() };
        let (len, whole, edge) = text.line_end(unread).unwrap_or((units, units, Edge::Inside));
        let flow = if self.next.edge == Edge::Cut && len > 0 {
            let cause = "this line had no end when it was read, and it has grown since";
            Flow::Bad(self.place.after(self.next.lines), cause.to_owned(), unread[..len].to_vec())
        } else {
            Flow::More
        };
        self.skip(whole, u64::from(edge != Edge::Inside), edge);
        flow
    }

    /// Rejects all from the cursor to the next line.
    #[cold]
    fn reject(&mut self, cause: String) -> Flow {
        let mut raw = &self.buffer[self.index(self.cursor.mark.offset)..self.index(self.next.offset)];
        // The last line's end is no part of the record, and is two code units at most.
        if let Some(text) = self.cursor.text.filter(|_| self.next.edge != Edge::Cut) {
            let last = raw.len() - text.unit();
            let crlf = self.next.edge == Edge::Start
                && last > 0
                && text.edge_after(&raw[last - text.unit()..]) == Edge::Cr;
            raw = &raw[..if crlf { last - text.unit() } else { last }];
        }
        let flow = Flow::Bad(self.place.after(self.cursor.mark.lines), cause, raw.to_vec());
        (self.cursor.mark, self.garbled, self.begun) = (self.next, false, false);
        flow
    }

    /// Where a record may hold line ends, nothing shows where the next one starts, so reading stops.
    #[cold]
    fn too_long(&mut self, can_go_on: bool) -> io::Result<Flow> {
        const SHOWN: usize = 1024;
        let limit = self.rules.max_line_bytes;
        if !can_go_on {
            return Err(
                self.fatal(&format!("the row is past the limit of {limit} bytes, or a quote never closes"))
            );
        }
        let start = self.unread(self.next.offset)[..limit.min(SHOWN)].to_vec();
        self.skip(0, 0, Edge::Inside);
        let cause = format!("the line is past the limit of {limit} bytes");
        Ok(Flow::Bad(self.place.after(self.next.lines), cause, start))
    }

    #[cold]
    fn fatal(&self, cause: &str) -> io::Error {
        io::Error::new(
            ErrorKind::InvalidData,
            format!("{}: {cause}", self.place.after(self.cursor.mark.lines)),
        )
    }

    fn fill(&mut self) -> io::Result<Flow> {
        /// How much is read past the range, to find the end of its last line.
        const OVERHANG: u64 = 4096;
        let passed = self.index(self.cursor.mark.offset);
        if passed > 0 {
            self.buffer.copy_within(passed..self.filled, 0);
            (self.filled, self.base) = (self.filled - passed, self.cursor.mark.offset);
            self.buffer.truncate(self.filled + 2 * BLOCK);
            self.buffer.shrink_to(self.filled + 4 * BLOCK);
        }
        let wanted = self.end.saturating_sub(self.base + self.filled as u64).saturating_add(OVERHANG);
        let room = self.filled..self.filled + wanted.max(self.filled as u64).min(BLOCK as u64) as usize;
        self.buffer.resize(self.buffer.len().max(room.end), 0);
        match self.input.read(&mut self.buffer[room]) {
            Ok(read) => (self.filled, self.exhausted) = (self.filled + read, read == 0),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Flow::Waiting),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(about(self.place.path())(error)),
        }
        Ok(Flow::More)
    }
}
