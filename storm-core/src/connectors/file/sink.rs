//! A sink that appends JSON Lines to one file, from any number of tasks.
//!
//! With checkpoints, a task keeps its rows in a hidden file until their checkpoint is durable. Then,
//! holding the output's lock, it appends that file and removes it. So the output is always the rows
//! of earlier checkpoints, then whole hidden files that are gone, then at most a part of one that is
//! still there. A resume cuts that part off, and appends the hidden files that are left.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::listing::about;
use super::text::{BLOCK, read_at};
use crate::{Context, Failed, Out, Saved, TupleView, bolt};

/// Writes each tuple, of any schema, to a file as a JSON object on a line.
///
/// With checkpoints, a row appears once its checkpoint is durable, and exactly once whatever crashes;
/// nothing else may write to the file. Without them, rows are written before their inputs are acked.
pub struct JsonLinesFile {
    path: PathBuf,
    rows: Vec<u8>,
    /// Where rows go until the next checkpoint.
    open: Option<(PathBuf, File)>,
    /// The rows of the checkpoint that is being taken.
    sealed: Option<PathBuf>,
    saved: Vec<FileCommit>,
}

/// What a checkpoint holds of one task.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FileCommit {
    /// The output's length when the task saved, and a checksum of its last bytes. The task that
    /// saves last sees all rows of the checkpoint before, and none of this one.
    seen: (u64, u32),
    /// The suffix and length of its hidden file.
    staged: Option<(String, u64)>,
}

impl JsonLinesFile {
    /// Adds to the file at `path`, which is made if need be.
    pub fn append(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), rows: Vec::new(), open: None, sealed: None, saved: Vec::new() }
    }

    fn directory(&self) -> PathBuf {
        Path::new(".").join(self.path.parent().unwrap_or(Path::new("")))
    }

    /// The name of each hidden file, up to its last dot.
    fn hidden_stem(&self) -> String {
        format!(".{}.uncommitted", self.path.file_name().unwrap_or_default().display())
    }

    fn hidden(&self, suffix: &str) -> PathBuf {
        self.directory().join(format!("{}.{suffix}", self.hidden_stem()))
    }

    /// Opens the output, and keeps other tasks out of it until that is dropped.
    fn lock(&self) -> io::Result<File> {
        let file = File::options().read(true).append(true).open(&self.path)?;
        file.lock().map(|()| file)
    }

    /// Makes the directory's names durable.
    fn sync_names(&self) -> io::Result<()> {
        if cfg!(unix) { File::open(self.directory())?.sync_all() } else { Ok(()) }
    }

    fn write(&mut self, task: &Context, checkpoint: u64) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        } else if !task.checkpoints() {
            let mut output = self.lock()?;
            let len = output.metadata()?.len();
            // A full disk must not leave half a row.
            output.write_all(&self.rows).inspect_err(|_| drop(output.set_len(len)))?;
        } else if let Some((_, file)) = &mut self.open {
            file.write_all(&self.rows)?;
        } else {
            let path = self.hidden(&format!("{checkpoint}-{}", task.index()));
            let mut file = File::create_new(&path)?;
            file.write_all(&self.rows)?;
            self.open = Some((path, file));
        }
        self.rows.clear();
        Ok(())
    }

    fn seal(&mut self) -> io::Result<FileCommit> {
        let mut staged = None;
        if let Some((path, file)) = self.open.take() {
            file.sync_data()?;
            self.sync_names()?;
            staged =
                Some((path.extension().unwrap_or_default().display().to_string(), file.metadata()?.len()));
            self.sealed = Some(path);
        }
        let output = self.lock()?;
        let len = output.metadata()?.len();
        Ok(FileCommit { seen: (len, checksum_before(&output, len)?), staged })
    }

    fn publish(&self, hidden: &Path, output: &mut File) -> io::Result<()> {
        io::copy(&mut File::open(hidden)?, output)?;
        output.sync_data()?;
        fs::remove_file(hidden)?;
        self.sync_names()
    }

    /// Leaves the output with just the rows of the checkpoint that was restored, if one was.
    fn recover(&self, checkpoints: bool) -> io::Result<()> {
        fs::create_dir_all(self.directory())?;
        if fs::metadata(&self.path).is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        File::options().create(true).append(true).open(&self.path)?;
        let mut output = self.lock()?;
        match self.saved.iter().map(|saved| saved.seen).max() {
            Some(seen) => self.redo(seen, &mut output)?,
            None => end_last_line(&mut output)?,
        }
        if checkpoints {
            for entry in fs::read_dir(self.directory())? {
                let path = entry?.path();
                if path.file_stem().is_some_and(|stem| *stem == *self.hidden_stem()) {
                    fs::remove_file(path)?;
                }
            }
        }
        output.sync_data()?;
        self.sync_names()
    }

    fn redo(&self, (before, checksum): (u64, u32), output: &mut File) -> io::Result<()> {
        let (mut published, mut left, mut whole) = (before, Vec::new(), true);
        for (suffix, len) in self.saved.iter().filter_map(|saved| saved.staged.as_ref()) {
            match fs::metadata(self.hidden(suffix)) {
                Ok(found) => {
                    whole &= found.len() == *len;
                    left.push(self.hidden(suffix));
                }
                Err(error) if error.kind() == ErrorKind::NotFound => published += len,
                Err(error) => return Err(error),
            }
        }
        if !whole || output.metadata()?.len() < published || checksum_before(output, before)? != checksum {
            return Err(io::Error::other(
                "it no longer holds the rows that were written before the checkpoint: \
                 put it and its hidden files back, or start afresh with an empty state directory",
            ));
        }
        output.set_len(published)?;
        left.iter().try_for_each(|hidden| self.publish(hidden, output))
    }
}

fn checksum_before(file: &File, offset: u64) -> io::Result<u32> {
    let len = offset.min(4096);
    read_at(file, offset - len, len as usize).map(|bytes| crc32fast::hash(&bytes))
}

/// Cuts off half a row, which only a crash leaves, or else gives the last line its end.
fn end_last_line(file: &mut File) -> io::Result<()> {
    let (len, mut start) = (file.metadata()?.len(), 0);
    for from in (0..len.div_ceil(BLOCK as u64)).rev().map(|block| block * BLOCK as u64) {
        if let Some(end) = memchr::memrchr(b'\n', &read_at(file, from, BLOCK)?) {
            start = from + end as u64 + 1;
            break;
        }
    }
    let last = read_at(file, start, (len - start) as usize)?;
    match serde_json::from_slice::<serde::de::IgnoredAny>(&last) {
        _ if last.is_empty() => Ok(()),
        Err(error) if error.is_eof() && last.starts_with(b"{") => file.set_len(start),
        _ => file.write_all(b"\n"),
    }
}

#[bolt]
impl JsonLinesFile {
    fn restore(&mut self, saved: Saved<FileCommit>) {
        self.saved = saved.all().collect();
    }

    fn prepare(&mut self, task: &Context) -> io::Result<()> {
        // No task writes until all are prepared.
        if task.index() == 0 { self.recover(task.checkpoints()).map_err(about(&self.path)) } else { Ok(()) }
    }

    fn execute(&mut self, tuple: TupleView<'_>, task: &Context, out: &mut Out<Self>) {
        let start = self.rows.len();
        if let Err(error) = serde_json::to_writer(&mut self.rows, &tuple) {
            self.rows.truncate(start);
            let (component, cause) = (task.component().to_owned(), format!("{tuple:?} is not JSON: {error}"));
            return out.reject(Failed { component, cause, attempts: 1, ..Failed::default() });
        }
        self.rows.push(b'\n');
        out.wake_after(Duration::ZERO);
    }

    fn wake(&mut self, task: &Context, out: &mut Out<Self>) -> io::Result<()> {
        self.write(task, out.checkpoint()).map_err(about(&self.path))
    }

    fn flush(&mut self, task: &Context, out: &mut Out<Self>) -> io::Result<()> {
        self.wake(task, out)
    }

    fn save(&mut self) -> io::Result<FileCommit> {
        self.seal().map_err(about(&self.path))
    }

    fn commit(&mut self) -> io::Result<()> {
        let Some(hidden) = self.sealed.take() else { return Ok(()) };
        self.lock().and_then(|mut output| self.publish(&hidden, &mut output)).map_err(about(&self.path))
    }

    fn cleanup(&mut self) -> io::Result<()> {
        self.lock().and_then(|output| output.sync_data()).map_err(about(&self.path))
    }
}
