//! The one spout behind every file format.

use std::io::{self, ErrorKind};
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::Files;
use super::finite::{Finite, Record};
use super::format::Format;
use super::place::Place;
use super::reader::{Flow, Rules};
use crate::{Context, Failed, Next, Out, Saved, Tuple, spout};

/// Reads [`Files`] of format `F` as tuples `T`. Make one with [`Lines::new`](super::Lines).
///
/// Its tasks share the input between them. A record that it cannot read goes to its `failures`
/// stream, or stops the run if that is not wired.
pub struct FileSpout<F, T> {
    files: Files,
    pub(super) format: F,
    saved: FilePositions,
    source: Option<Finite>,
    tuple: PhantomData<fn() -> T>,
}

/// What a checkpoint holds of one task.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FilePositions {
    read: Vec<(String, Record)>,
}

impl<F, T> FileSpout<F, T> {
    pub(super) fn with_format(files: Files, format: F) -> Self {
        Self { files, format, saved: FilePositions::default(), source: None, tuple: PhantomData }
    }
}

#[spout(emits(T), retries, sees_task)]
impl<F: Format<T>, T: Tuple + 'static> FileSpout<F, T> {
    fn restore(&mut self, saved: Saved<FilePositions>) {
        for positions in saved.all() {
            self.saved.read.extend(positions.read);
        }
    }

    fn open(&mut self, task: &Context, out: &mut Out<Self>) -> io::Result<()> {
        let (files, saved) = (&self.files, std::mem::take(&mut self.saved));
        let encoding = files.default_encoding().map_err(io::Error::other)?;
        let rules = Rules { encoding, max_line_bytes: files.max_line_bytes, singly: task.retries() };
        self.source = Some(Finite::open(files, rules, F::SPLITS, saved.read, task, out)?);
        Ok(())
    }

    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> io::Result<Next> {
        let Some(source) = &mut self.source else { return Ok(Next::Done) };
        let Some(reader) = source.reader(task, out)? else { return Ok(Next::Done) };
        let flow = match task.retries() {
            true => {
                reader.step(&mut self.format, |place, line, tuple| out.emit_with_id(place.after(line), tuple))
            }
            false => reader.step(&mut self.format, |_, _, tuple| out.emit(tuple)),
        };
        let flow = flow.inspect_err(|error| {
            // Reading the same bytes again would not help.
            if error.kind() == ErrorKind::InvalidData {
                out.forbid_rollback();
            }
        })?;
        let next = source.stepped(&flow, task, out)?;
        if let Some(progress) = &self.files.progress {
            progress.report(task.index(), source.read, source.total);
        }
        if let Flow::Bad(place, cause, raw) = flow {
            let (component, position) = (task.component().to_owned(), place.to_string());
            out.reject(Failed { component, cause, attempts: 1, position, tuple: String::new(), raw });
        }
        Ok(next)
    }

    fn position(&self, place: &Place) -> String {
        place.to_string()
    }

    fn save(&mut self) -> FilePositions {
        FilePositions { read: self.source.as_ref().map(Finite::save).unwrap_or_default() }
    }
}
