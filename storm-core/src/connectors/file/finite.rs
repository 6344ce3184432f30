//! One task's share of inputs that end: it reads them in order, and resumes them.
//!
//! A checkpoint holds the spans that have been read, whoever read them. On resume every task
//! subtracts all of them from its ranges, and takes some of them to check and to save again.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::Files;
use super::listing::{self, Input, about};
use super::pipe::Pipe;
use super::place::Place;
use super::reader::{Cursor, Flow, Mark, Reader, Rules};
use super::spans::{self, Ranges, Span};
use super::text::{Edge, Text, read_at};
use crate::{Component, Context, Next, Out, Partition};

/// A file's length and time of change. While they stay the same, so do its bytes.
pub(super) type Stamp = (u64, SystemTime);

/// `None` for a file so new that a second change could get the same time.
pub(super) fn stamp(file: &Metadata) -> Option<Stamp> {
    const COARSEST_CLOCK: Duration = Duration::from_secs(2);
    let modified = file.modified().ok()?;
    (modified.elapsed().ok()? > COARSEST_CLOCK).then_some((file.len(), modified))
}

/// What one task saves of one input.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    spans: Vec<Span>,
    stamp: Option<Stamp>,
    /// Where a last line without an end stopped.
    cut: Option<u64>,
    /// Of an input that one task reads from start to end.
    cursor: Option<Cursor>,
}

impl Record {
    fn merge(&mut self, other: Self) {
        self.stamp = other.stamp.filter(|_| self.spans.is_empty() || self.stamp == other.stamp);
        self.spans.extend(other.spans);
        self.cut = self.cut.max(other.cut);
        self.cursor = self.cursor.take().or(other.cursor);
    }
}

struct Share {
    input: Input,
    place: Place,
    record: Record,
    ranges: Ranges,
    /// One task reads it all.
    whole: bool,
    /// Its ranges ascend, so together they are one partition. `None` once nothing is left.
    partition: Option<Partition>,
}

pub(super) struct Finite {
    rules: Rules,
    shares: Vec<Share>,
    /// The share being read, and the range of it.
    at: usize,
    reading: Option<(Reader, Span)>,
    /// The reader is passing the end of a line from the range before.
    aligning: bool,
    pub(super) read: u64,
    pub(super) total: Option<u64>,
}

impl Finite {
    pub(super) fn open<C: Component>(
        files: &Files,
        rules: Rules,
        splits: bool,
        saved: Vec<(String, Record)>,
        task: &Context,
        out: &mut Out<C>,
    ) -> io::Result<Self> {
        let mut records = BTreeMap::<String, Record>::new();
        saved.into_iter().for_each(|(key, record)| records.entry(key).or_default().merge(record));
        let inputs = listing::list(&files.paths)?;
        let total = inputs.iter().map(|input| input.file.as_ref().map(Metadata::len)).sum();
        let mut shares = Vec::new();
        for input in inputs {
            let mut record = records.remove(&input.key).unwrap_or_default();
            spans::join(&mut record.spans);
            let (tasks, whole) = (task.count(), !splits || input.file.is_none());
            let turn = (task.index() + tasks - input.seat % tasks) % tasks;
            let least = if whole { u64::MAX } else { files.split_bytes };
            let mut ranges = Ranges::new(turn, tasks, least, record.spans.clone());
            record.spans = record.spans.into_iter().skip(turn).step_by(tasks).collect();

            let mut unread = turn == 0;
            if let Some(file) = &input.file {
                if record.stamp.is_none() || record.stamp != stamp(file) {
                    check_unchanged(&input, &record.spans).map_err(about(&input.path))?;
                }
                record.stamp = stamp(file);
                // Some of the kernel's files claim to be empty.
                unread = ranges.start() < if file.len() == 0 { u64::MAX - 1 } else { file.len() };
            } else if unread {
                out.forbid_rollback();
            }
            let partition = unread.then(|| out.open_partition());
            partition.inspect(|&partition| out.set_backlog(partition, true));
            if unread || !record.spans.is_empty() {
                shares.push(Share {
                    place: Place::start(&input.path),
                    input,
                    record,
                    ranges,
                    whole,
                    partition,
                });
            }
        }
        if let Some(key) = records.keys().next() {
            return Err(io::Error::other(format!(
                "{key} was read before the checkpoint and is no longer among the inputs: \
                 add it again, or start afresh with an empty state directory"
            )));
        }
        let read = shares.iter().flat_map(|share| &share.record.spans).map(|span| span.len()).sum();
        Ok(Self { rules, shares, at: 0, reading: None, aligning: false, read, total })
    }

    /// The reader to step next, or `None` when all has been read.
    pub(super) fn reader<C: Component>(
        &mut self,
        task: &Context,
        out: &mut Out<C>,
    ) -> io::Result<Option<&mut Reader>> {
        while self.reading.is_none() {
            let Some(share) = self.shares.get_mut(self.at) else { break };
            let Some(partition) = share.partition else {
                self.at += 1;
                continue;
            };
            out.read_from(partition);
            let reader = share.next_reader(self.rules, task).map_err(about(&share.input.path))?;
            let Mark { offset, edge, .. } = reader.cursor.mark;
            self.aligning = edge == Edge::Inside && !share.whole;
            self.reading = Some((reader, Span::empty(offset)));
        }
        Ok(self.reading.as_mut().map(|(reader, _)| reader))
    }

    /// Notes what the reader's last step came to.
    pub(super) fn stepped<C: Component>(
        &mut self,
        flow: &Flow,
        task: &Context,
        out: &mut Out<C>,
    ) -> io::Result<Next> {
        let (Some((reader, span)), Some(share)) = (&mut self.reading, self.shares.get_mut(self.at)) else {
            return Ok(Next::Done);
        };
        let mark = reader.cursor.mark;
        if self.aligning {
            (*span, self.aligning) = (Span::empty(mark.offset), mark.edge == Edge::Inside);
        } else {
            self.read += reader.passed().len() as u64;
            if task.checkpoints() {
                span.extend(reader.passed());
            }
        }
        if let (None, Some(partition)) = (&share.input.file, share.partition) {
            out.set_backlog(partition, !matches!(flow, Flow::Waiting));
        }
        match flow {
            Flow::More | Flow::Bad(..) => {}
            Flow::Waiting => {
                out.wake_after(Duration::MAX);
                return Ok(Next::Idle);
            }
            Flow::RangeEnd | Flow::InputEnd => {
                share.record = share.record_with(reader, *span);
                self.reading = None;
            }
        }
        if let Flow::InputEnd = flow {
            share.partition.take().inspect(|&partition| out.close_partition(partition));
            share.check_not_shrunk().map_err(about(&share.input.path))?;
        }
        Ok(Next::More)
    }

    pub(super) fn save(&self) -> Vec<(String, Record)> {
        let records = self.shares.iter().enumerate().map(|(index, share)| match &self.reading {
            Some((reader, span)) if index == self.at => {
                (share.input.key.clone(), share.record_with(reader, *span))
            }
            _ => (share.input.key.clone(), share.record.clone()),
        });
        records.filter(|(_, record)| !record.spans.is_empty()).collect()
    }
}

impl Share {
    fn next_reader(&mut self, rules: Rules, task: &Context) -> io::Result<Reader> {
        let (range, place) = (self.ranges.take(), self.place.clone());
        let saved =
            self.record.cursor.clone().filter(|cursor| self.whole && cursor.mark.offset == range.start);
        if self.input.file.is_none() {
            let read = self.record.spans.first().copied().unwrap_or_default();
            if range.start != read.end || (read.end > 0 && saved.is_none()) {
                return Err(io::Error::other("it was a file before the checkpoint, and now it is a pipe"));
            }
            let pipe = Pipe::open(&self.input.path, read, task.waker())?;
            return Ok(Reader::new(pipe, rules, place, saved.unwrap_or_default(), range.end));
        }
        let mut file = File::open(&self.input.path)?;
        let (place, cursor) = match saved {
            None if range.start > 0 => {
                let (text, bom) = Text::sniff(&read_at(&file, 0, 4)?, rules.encoding)?;
                let edge = match range.start {
                    start if self.record.cut == Some(start) => Edge::Cut,
                    start if start <= bom as u64 => Edge::Start,
                    start => text.edge_at(&file, start)?,
                };
                let mark = Mark { offset: range.start, lines: 0, edge };
                (place.at(range.start, text), Cursor { mark, text: Some(text), header: None })
            }
            saved => (place, saved.unwrap_or_default()),
        };
        file.seek(SeekFrom::Start(range.start))?;
        Ok(Reader::new(file, rules, place, cursor, range.end))
    }

    /// Its record, with what `reader` has read.
    fn record_with(&self, reader: &Reader, span: Span) -> Record {
        let (mut record, mark) = (self.record.clone(), reader.cursor.mark);
        record.spans.push(span);
        spans::join(&mut record.spans);
        record.cut = record.cut.max((mark.edge == Edge::Cut).then_some(mark.offset));
        record.cursor = self.whole.then(|| reader.cursor.clone());
        record
    }

    fn check_not_shrunk(&self) -> io::Result<()> {
        match (&self.input.file, std::fs::metadata(&self.input.path)) {
            (Some(listed), Ok(now)) if now.len() < listed.len() => {
                Err(io::Error::other("it was cut short while it was being read"))
            }
            _ => Ok(()),
        }
    }
}

fn check_unchanged(input: &Input, spans: &[Span]) -> io::Result<()> {
    for span in spans {
        let mut file = File::open(&input.path)?;
        file.seek(SeekFrom::Start(span.start))?;
        if !span.is_next_in(file)? {
            return Err(io::Error::other(format!(
                "it has changed since the checkpoint, within bytes {} to {}: \
                 put it back as it was, or start afresh with an empty state directory",
                span.start, span.end
            )));
        }
    }
    Ok(())
}
