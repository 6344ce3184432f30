//! The spout: it decodes what its reader brings, and works out what may be committed.
//!
//! It has no `fail` handler. The runtime retries a failed tuple, rolls back, or stops the run, and
//! in each case the tuple's offset stays uncommitted.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::TryRecvError;
use serde::{Deserialize, Serialize};

use super::pending::Pending;
use super::reader::{self, Event, Feed, Lease, Resume, SILENCE};
use super::record::Chunk;
use super::start::{Offsets, Place};
use super::{Record, Source};
use crate::connectors::remote::Marks;
use crate::{Context, Failed, Next, Out, Partition, Saved, Tuple, spout};

/// How long a revoked partition holds the watermark back, while another task takes it up.
const HANDOVER: Duration = Duration::from_secs(5);

type Decoder<T> = Box<dyn for<'a> FnMut(&'a Record<'a>) -> Result<Option<<T as Tuple>::At<'a>>, String>>;

/// What the spout has emitted under one lease.
struct Track {
    lease: Arc<Lease>,
    partition: Partition,
    /// The offset after all that has been emitted or passed over.
    next: Cell<i64>,
    /// `None` with checkpoints, where acks do not decide what is committed.
    pending: Option<RefCell<Pending>>,
}

/// A record's message id. An ack that comes after its partition was revoked goes to a lease that
/// nobody commits.
pub struct Id(Rc<Track>, i64);

impl Track {
    #[inline]
    fn begin(self: &Rc<Self>, offset: i64, next: i64) -> Id {
        self.next.set(next);
        if let Some(pending) = &self.pending {
            pending.borrow_mut().push(offset);
        }
        Id(Rc::clone(self), offset)
    }

    /// Nothing more is to be emitted before `next`.
    fn pass(&self, next: i64) {
        self.next.set(next);
        self.lease.emitted.store(next, Relaxed);
        self.publish();
    }

    #[inline]
    fn publish(&self) {
        if let Some(pending) = &self.pending {
            self.lease.done.store(pending.borrow().oldest().unwrap_or(self.next.get()), Relaxed);
        }
    }
}

/// What a checkpoint holds of one task.
#[derive(Default, Serialize, Deserialize)]
pub struct KafkaPositions {
    marks: Marks,
    next: Vec<(Place, i64)>,
}

/// Emits the records of Kafka topics as tuples of type `T`. A [`Source`] makes one.
pub struct KafkaSpout<T: Tuple> {
    source: Source,
    decoder: Decoder<T>,
    feed: Option<Feed>,
    tracks: BTreeMap<Place, Rc<Track>>,
    /// The chunk being emitted, and how much of it has been.
    current: Option<(Rc<Track>, Chunk, usize)>,
    /// When the reader last said which partitions have a backlog.
    heard: Instant,
    /// It holds the watermark back until the task has been dealt its partitions.
    undealt: Option<Partition>,
    revoked: VecDeque<(Instant, Partition)>,
    marks: Marks,
    /// As last saved or restored.
    positions: Offsets,
}

fn position(place: &Place, offset: i64) -> String {
    format!("{place} offset {offset}")
}

impl<T: Tuple + 'static> KafkaSpout<T> {
    pub(super) fn new(source: Source, decoder: Decoder<T>) -> Self {
        Self {
            source,
            decoder,
            feed: None,
            tracks: BTreeMap::new(),
            current: None,
            heard: Instant::now(),
            undealt: None,
            revoked: VecDeque::new(),
            marks: Marks::default(),
            positions: Offsets::new(),
        }
    }

    fn await_deal(&mut self, out: &mut Out<Self>) {
        let undealt = *self.undealt.get_or_insert_with(|| out.open_partition());
        out.set_backlog(undealt, true);
    }

    fn hear(&mut self, event: Event, task: &Context, out: &mut Out<Self>) -> Result<(), String> {
        match event {
            Event::Records(place, chunk) => {
                let track = self.tracks.get(&place).filter(|track| !track.lease.revoked.load(Relaxed));
                if let Some(track) = track {
                    out.read_from(track.partition);
                    self.current = Some((Rc::clone(track), chunk, 0));
                }
            }
            Event::Assigned(leases) => {
                for lease in leases {
                    let partition = out.open_partition();
                    out.set_backlog(partition, true);
                    let (next, pending) = (lease.start.into(), (!task.checkpoints()).then(RefCell::default));
                    self.tracks
                        .insert(lease.place.clone(), Rc::new(Track { lease, partition, next, pending }));
                }
                self.undealt.take().inspect(|&partition| out.close_partition(partition));
            }
            Event::Revoked(places, lost) => {
                if lost {
                    self.await_deal(out);
                }
                for track in places.iter().filter_map(|place| self.tracks.remove(place)) {
                    out.set_backlog(track.partition, true);
                    self.revoked.push_back((Instant::now() + HANDOVER, track.partition));
                }
            }
            Event::Progress(partitions) => {
                self.heard = Instant::now();
                for (place, next, caught_up) in partitions {
                    if let Some(track) =
                        self.tracks.get(&place).filter(|track| !track.lease.revoked.load(Relaxed))
                    {
                        track.pass(next);
                        out.set_backlog(track.partition, !caught_up);
                    }
                }
                while let Some((_, partition)) = self.revoked.pop_front_if(|(until, _)| *until <= self.heard)
                {
                    out.close_partition(partition);
                }
            }
            Event::Lost(place, from, to) => {
                let cause = format!("offsets {from} to {} were deleted before they were read", to - 1);
                tracing::error!("{}", self.source.kafka.explain(format_args!("{place}: {cause}")));
                if let Some(track) = self.tracks.get(&place) {
                    reject(track.begin(from, to), cause, &[], task, out);
                }
            }
            Event::Fatal(message) => {
                out.forbid_rollback();
                return Err(message);
            }
        }
        Ok(())
    }
}

/// The commit passes the record only once its dead letter is confirmed.
#[cold]
fn reject<T: Tuple + 'static>(
    id: Id,
    cause: String,
    raw: &[u8],
    task: &Context,
    out: &mut Out<KafkaSpout<T>>,
) {
    let (component, position) = (task.component().to_owned(), position(&id.0.lease.place, id.1));
    out.with_id(id).reject(Failed {
        component,
        cause,
        attempts: 1,
        position,
        tuple: String::new(),
        raw: raw.to_vec(),
    });
}

#[spout(emits(T), retries, commits, own_thread, sees_task)]
impl<T: Tuple + 'static> KafkaSpout<T> {
    fn open(&mut self, task: &Context, out: &mut Out<Self>) -> Result<(), String> {
        let resume = task.checkpoints().then(|| {
            let mark = self.marks.own();
            Resume { positions: self.positions.clone(), marks: self.marks.clone(), mark }
        });
        let feed = reader::spawn(&self.source, task, resume);
        self.feed = Some(feed.map_err(|problem| self.source.kafka.explain(problem))?);
        self.await_deal(out);
        Ok(())
    }

    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Result<Next, String> {
        if let Some((track, chunk, at)) = self.current.as_mut().filter(|(_, chunk, at)| *at < chunk.len()) {
            let place = &track.lease.place;
            let record = chunk.get(*at, &place.topic, place.partition);
            *at += 1;
            let decoded = if record.has_bad_header {
                Err("the name of a header is not UTF-8".to_owned())
            } else {
                (self.decoder)(&record)
            };
            let (offset, raw) = (record.offset, record.value.unwrap_or_default());
            match decoded {
                Ok(Some(tuple)) => out.emit_with_id(track.begin(offset, offset + 1), tuple),
                Ok(None) => track.pass(offset + 1),
                Err(cause) => reject(track.begin(offset, offset + 1), cause, raw, task, out),
            }
            return Ok(Next::More);
        }
        let Some(feed) = &self.feed else { return Ok(Next::Done) };
        if let Some((track, mut chunk, _)) = self.current.take() {
            track.pass(track.next.get());
            chunk.clear();
            // The reader makes another if this one is dropped.
            let _ = feed.spare.try_send(chunk);
        }
        match feed.events.try_recv() {
            Ok(event) => self.hear(event, task, out)?,
            Err(TryRecvError::Disconnected) => return Err(self.source.kafka.explain("its reader has ended")),
            Err(TryRecvError::Empty) => {
                // A reader that is waiting for a broker cannot vouch for any partition's silence.
                if self.heard.elapsed() >= SILENCE {
                    self.tracks.values().for_each(|track| out.set_backlog(track.partition, true));
                }
                out.wake_after(SILENCE / 2);
                return Ok(Next::Idle);
            }
        }
        Ok(Next::More)
    }

    fn ack(&mut self, id: Id) {
        let Id(track, offset) = id;
        if let Some(pending) = &track.pending {
            pending.borrow_mut().ack(offset);
            track.publish();
        }
    }

    fn position(&self, id: &Id) -> String {
        position(&id.0.lease.place, id.1)
    }

    fn save(&mut self) -> KafkaPositions {
        self.positions.extend(self.tracks.iter().map(|(place, track)| (place.clone(), track.next.get())));
        KafkaPositions { marks: self.marks.clone(), next: self.positions.clone().into_iter().collect() }
    }

    fn restore(&mut self, saved: Saved<KafkaPositions>, task: &Context) {
        for saved in saved.all() {
            self.marks.merge(&saved.marks);
            self.positions
                .extend(saved.next.into_iter().filter(|(place, _)| place.task(task.count()) == task.index()));
        }
    }

    fn commit(&mut self) {
        for (place, track) in &self.tracks {
            if let Some(&next) = self.positions.get(place) {
                track.lease.done.store(next, Relaxed);
                track.lease.durable.store(true, Relaxed);
            }
        }
    }

    fn close(&mut self, task: &Context) -> Result<(), String> {
        let Some(feed) = self.feed.take() else { return Ok(()) };
        feed.thread.close();
        let leases =
            self.tracks.values().map(|track| &track.lease).filter(|lease| !lease.revoked.load(Relaxed));
        let behind =
            |lease: &Arc<Lease>| lease.done.load(Relaxed) - lease.committed.load(Relaxed).max(lease.start);
        let unconfirmed: i64 = leases.map(behind).sum();
        // With checkpoints, the group's offsets only inform those who watch its lag.
        if unconfirmed == 0 || task.checkpoints() {
            return Ok(());
        }
        Err(self.source.kafka.explain(format_args!(
            "the commit of {unconfirmed} processed records is unconfirmed, so the next run may read them again"
        )))
    }
}
