//! The one spout behind every file format.

use std::io::{self, ErrorKind};
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Files;
use super::finite::{Finite, Record};
use super::follow::Follow;
use super::format::Format;
use super::place::Place;
use super::reader::{Flow, Reader, Rules};
use super::trail::Trail;
use crate::{Context, Failed, Next, Out, Saved, Tuple, spout};

/// Reads [`Files`] of format `F` as tuples `T`. See [`Lines`](super::Lines),
/// [`JsonLines`](super::JsonLines) and [`Csv`](super::Csv).
///
/// Its tasks share the input between them. A record that it cannot read goes to its `failures`
/// stream, or stops the run if that is not wired.
pub struct FileSpout<F, T> {
    files: Files,
    pub(super) format: F,
    saved: FilePositions,
    source: Source,
    tuple: PhantomData<fn() -> T>,
}

enum Source {
    None,
    Finite(Finite),
    Follow(Follow),
}

/// What a checkpoint holds of one task.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FilePositions {
    read: Vec<(String, Record)>,
    followed: Option<Vec<(String, Trail)>>,
}

impl<F, T> FileSpout<F, T> {
    pub(super) fn with_format(files: Files, format: F) -> Self {
        Self { files, format, saved: FilePositions::default(), source: Source::None, tuple: PhantomData }
    }
}

#[spout(emits(T), retries, sees_task)]
impl<F: Format<T>, T: Tuple + 'static> FileSpout<F, T> {
    fn restore(&mut self, saved: Saved<FilePositions>) -> Result<(), &'static str> {
        for positions in saved.all() {
            self.saved.read.extend(positions.read);
            self.saved.followed = positions.followed.or(self.saved.followed.take());
        }
        match self.files.follow {
            true if !self.saved.read.is_empty() => Err("it did not follow its files then, and it does now"),
            false if self.saved.followed.is_some() => Err("it followed its files then, and it does not now"),
            _ => Ok(()),
        }
    }

    fn open(&mut self, task: &Context, out: &mut Out<Self>) -> io::Result<()> {
        let (files, saved) = (&self.files, std::mem::take(&mut self.saved));
        let encoding = files.default_encoding().map_err(io::Error::other)?;
        let rules = Rules { encoding, max_line_bytes: files.max_line_bytes, singly: task.retries() };
        if !files.follow {
            self.source = Source::Finite(Finite::open(files, rules, F::SPLITS, saved.read, task, out)?);
        } else if task.index() == 0 {
            self.source = Source::Follow(Follow::open(files, rules, saved.followed, out)?);
        }
        Ok(())
    }

    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> io::Result<Next> {
        let (next, read, total) = match &mut self.source {
            Source::Finite(finite) => {
                let next = match finite.reader(task, out)? {
                    Some(reader) => {
                        let flow = Self::step(reader, &mut self.format, task, out)?;
                        finite.stepped(&flow, task, out)?
                    }
                    None => Next::Done,
                };
                (next, finite.read, finite.total)
            }
            Source::Follow(follow) => {
                let Some(reader) = follow.reader(out)? else { return Ok(Next::Idle) };
                let flow = Self::step(reader, &mut self.format, task, out)?;
                follow.stepped(&flow, out);
                (Next::More, follow.read, None)
            }
            Source::None => return Ok(Next::Done),
        };
        if let Some(progress) = &self.files.progress {
            progress.report(task.index(), read, total);
        }
        Ok(next)
    }

    fn position(&self, place: &Place) -> String {
        place.to_string()
    }

    fn save(&mut self) -> FilePositions {
        match &self.source {
            Source::Finite(finite) => FilePositions { read: finite.save(), followed: None },
            Source::Follow(follow) => FilePositions { read: Vec::new(), followed: Some(follow.save()) },
            Source::None => FilePositions::default(),
        }
    }
}

impl<F: Format<T>, T: Tuple + 'static> FileSpout<F, T> {
    fn step(reader: &mut Reader, format: &mut F, task: &Context, out: &mut Out<Self>) -> io::Result<Flow> {
        let flow = match task.retries() {
            true => reader.step(format, |place, line, tuple| out.emit_with_id(place.after(line), tuple)),
            false => reader.step(format, |_, _, tuple| out.emit(tuple)),
        };
        match flow {
            Ok(Flow::Bad(place, cause, raw)) => {
                let (component, position) = (task.component().to_owned(), place.to_string());
                out.reject(Failed { component, cause, attempts: 1, position, tuple: String::new(), raw });
                Ok(Flow::More)
            }
            // Reading the same bytes again would not help.
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                out.forbid_rollback();
                Err(error)
            }
            flow => flow,
        }
    }
}
