//! The spout: it decodes what its reader brings, and says which entries are finished.
//!
//! It has no `fail` handler. The runtime retries a failed tuple, rolls back, or stops the run, and
//! in each case the tuple's entry stays pending. A checkpoint lists the entries that it covers and
//! Redis may still have pending, so that a resumed run acks them instead of counting them again.

use std::cell::OnceCell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::TryRecvError;
use serde::{Deserialize, Serialize};

use super::reader::{self, Feed, Raw};
use super::{Entry, Source};
use crate::connectors::remote::Marks;
use crate::{Context, Failed, Next, Out, Partition, Saved, Tuple, spout};

type Decoder<T> = Box<dyn for<'a> FnMut(&'a Entry<'a>) -> Result<Option<<T as Tuple>::At<'a>>, String>>;

/// What a checkpoint holds of one task.
#[derive(Default, Serialize, Deserialize)]
pub struct RedisEntries {
    marks: Marks,
    /// The stream and group that `covered` are of.
    group: (String, String),
    covered: Vec<String>,
}

/// Emits the entries of a Redis stream or list as tuples of type `T`. A [`Source`] makes one.
pub struct RedisSpout<T: Tuple> {
    source: Source,
    decoder: Decoder<T>,
    feed: Option<(Feed, Partition)>,
    entries: std::vec::IntoIter<Raw>,
    marks: Marks,
    /// With checkpoints, the ids read since the last barrier, and those that it is to cover.
    uncovered: Vec<String>,
    covered: Vec<String>,
}

impl<T: Tuple + 'static> RedisSpout<T> {
    pub(super) fn new(source: Source, decoder: Decoder<T>) -> Self {
        let (entries, marks, uncovered, covered) = Default::default();
        Self { source, decoder, feed: None, entries, marks, uncovered, covered }
    }

    fn group(&self) -> (String, String) {
        (self.source.stream.clone(), self.source.group.clone())
    }

    fn finish(&self, ids: impl IntoIterator<Item = String>) {
        if let Some((feed, _)) = &self.feed {
            feed.shared.finished.lock().extend(ids);
        }
    }

    fn emit(&mut self, (id, fields): Raw, task: &Context, out: &mut Out<Self>) {
        if task.checkpoints() {
            self.uncovered.push(id.clone());
        }
        let entry = Entry {
            id: &id,
            timestamp: id.split('-').next().and_then(|millis| millis.parse().ok()).unwrap_or_default(),
            fields: fields.as_deref().unwrap_or_default(),
            value_field: &self.source.field,
            unescaped: OnceCell::new(),
        };
        let decoded = match fields {
            Some(_) => (self.decoder)(&entry),
            None => Err("it was deleted before it was processed".to_owned()),
        };
        match decoded {
            Ok(Some(tuple)) => out.emit_with_id(id.clone(), tuple),
            Ok(None) => drop(out.with_id(id.clone())),
            Err(cause) => {
                // With a field missing, it is the others that someone will want back.
                let raw = entry.bytes(entry.value_field).map_or_else(
                    |_| {
                        entry
                            .fields
                            .iter()
                            .flat_map(|(name, value)| [name, &b"="[..], value, b"\n"])
                            .flatten()
                            .copied()
                            .collect()
                    },
                    <[u8]>::to_vec,
                );
                let (component, position) = (task.component().to_owned(), self.position(&id));
                out.with_id(id.clone()).reject(Failed {
                    component,
                    cause,
                    attempts: 1,
                    position,
                    tuple: String::new(),
                    raw,
                });
            }
        }
    }
}

#[spout(emits(T), retries, commits, sees_task)]
impl<T: Tuple + 'static> RedisSpout<T> {
    fn open(&mut self, task: &Context, out: &mut Out<Self>) -> Result<(), String> {
        if task.checkpoints() {
            self.marks.own();
        }
        let feed = reader::spawn(&self.source, task, self.marks.clone(), &std::mem::take(&mut self.covered))?;
        let partition = out.open_partition();
        out.set_backlog(partition, true);
        out.read_from(partition);
        self.feed = Some((feed, partition));
        Ok(())
    }

    fn activate(&mut self) {
        if let Some((feed, _)) = &self.feed {
            feed.shared.active.store(true, Relaxed);
            feed.thread.unpark();
        }
    }

    fn deactivate(&mut self) {
        if let Some((feed, _)) = &self.feed {
            feed.shared.active.store(false, Relaxed);
        }
    }

    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Result<Next, String> {
        if let Some(entry) = self.entries.next() {
            self.emit(entry, task, out);
            return Ok(Next::More);
        }
        let Some((feed, partition)) = &self.feed else { return Ok(Next::Done) };
        let batch = feed.batches.try_recv();
        out.set_backlog(*partition, batch.is_ok() || !feed.shared.caught_up.load(Relaxed));
        match batch {
            Ok(Ok(entries)) => self.entries = entries.into_iter(),
            Ok(Err(problem)) => {
                out.forbid_rollback();
                return Err(problem);
            }
            Err(TryRecvError::Disconnected) => return Err(self.source.redis.explain("its reader has ended")),
            Err(TryRecvError::Empty) => {
                out.wake_after(Duration::MAX);
                return Ok(Next::Idle);
            }
        }
        feed.thread.unpark();
        Ok(Next::More)
    }

    fn ack(&mut self, id: String, task: &Context) {
        if !task.checkpoints() {
            self.finish([id]);
        }
    }

    fn position(&self, id: &String) -> String {
        format!("stream `{}` entry {id}", self.source.stream)
    }

    fn save(&mut self) -> RedisEntries {
        self.covered.append(&mut self.uncovered);
        let mut covered = self.covered.clone();
        if let Some((feed, _)) = &self.feed {
            covered.extend_from_slice(&feed.shared.finished.lock());
        }
        RedisEntries { marks: self.marks.clone(), group: self.group(), covered }
    }

    fn restore(&mut self, saved: Saved<RedisEntries>) {
        for saved in saved.all() {
            self.marks.merge(&saved.marks);
            if saved.group == self.group() {
                self.covered.extend(saved.covered);
            }
        }
    }

    fn commit(&mut self) {
        if let Some((feed, _)) = &self.feed {
            *feed.shared.mark.lock() = Some(self.marks.own());
            feed.shared.finished.lock().append(&mut self.covered);
        }
    }

    fn close(&mut self, task: &Context) -> Result<(), String> {
        let Some((feed, _)) = self.feed.take() else { return Ok(()) };
        feed.thread.close();
        let unconfirmed = feed.shared.finished.lock().len();
        // With checkpoints, the next run acks them.
        if unconfirmed == 0 || task.checkpoints() {
            return Ok(());
        }
        Err(self.source.redis.explain(format_args!(
            "the ack of {unconfirmed} processed entries is unconfirmed, so the next run may read them again"
        )))
    }
}
