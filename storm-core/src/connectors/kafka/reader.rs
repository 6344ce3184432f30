//! The thread that owns a spout task's consumer. It polls whatever the spout does, so the task
//! stays in its group, and pauses its partitions when the spout falls behind.
//!
//! Without checkpoints the group deals out the partitions. With them the tasks do, by number, and
//! nobody else may use the group. Polls, rebalances and commits all happen here, one at a time,
//! and only a live [`Lease`] is committed: so no commit goes backwards.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::task::Waker;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, SendTimeoutError, Sender};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, Statistics};

use super::client::{self, code};
use super::member::{self, Change, Member};
use super::record::Chunk;
use super::start::{self, Offsets, Place, QUERY_TIMEOUT};
use super::{Source, Start};
use crate::Context;
use crate::connectors::remote::{Background, CLOSE_TIMEOUT, Marks};
use crate::metrics::Gauge;

/// The longest that the reader waits for a record, or for room, before it looks at other things.
const STEP: Duration = Duration::from_millis(100);
/// Pausing throws away what was prefetched, so it waits until the spout has been behind this long.
const PAUSE_AFTER: Duration = Duration::from_secs(1);
/// How many events may wait for the spout.
const QUEUE: usize = 16;
/// A broker that has owed an answer for this long may have records that have not come.
pub(super) const SILENCE: Duration = Duration::from_secs(2);

/// One spell of owning a partition. Offsets are those of the next record.
pub(super) struct Lease {
    pub(super) place: Place,
    pub(super) start: i64,
    /// How far the spout has come, as of its last chunk.
    pub(super) emitted: AtomicI64,
    /// What may be committed. The spout sets it.
    pub(super) done: AtomicI64,
    /// A durable checkpoint holds the partition's position, so the owner's mark may go on it.
    pub(super) durable: AtomicBool,
    pub(super) committed: AtomicI64,
    pub(super) revoked: AtomicBool,
}

/// What the reader tells its spout, in order.
pub(super) enum Event {
    /// The task has been dealt these as well, which may be none.
    Assigned(Vec<Arc<Lease>>),
    /// With whether the task has lost touch with its group, rather than been told to give them up.
    Revoked(Vec<Place>, bool),
    Records(Place, Chunk),
    /// For each partition, the offset that all records before have come, and whether that is all.
    Progress(Vec<(Place, i64, bool)>),
    /// The records from the first offset up to the second were deleted before they were read.
    Lost(Place, i64, i64),
    Fatal(String),
}

/// Why a step of the reader did not succeed.
enum Problem {
    Passing(KafkaError),
    Fatal(String),
}

impl From<KafkaError> for Problem {
    fn from(error: KafkaError) -> Self {
        if member::is_lasting(&error) { Self::Fatal(error.to_string()) } else { Self::Passing(error) }
    }
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::Fatal(message)
    }
}

struct Reading {
    lease: Arc<Lease>,
    next: i64,
    /// Where the partition was last known to end.
    end: Option<i64>,
    /// The group's offset has the owner's mark.
    marked: bool,
}

/// What a task with checkpoints knows that the group does not.
pub(super) struct Resume {
    pub(super) positions: Offsets,
    pub(super) marks: Marks,
    pub(super) mark: i64,
}

/// The spout's end of a reader.
pub(super) struct Feed {
    pub(super) events: Receiver<Event>,
    pub(super) spare: Sender<Chunk>,
    pub(super) thread: Background,
}

struct Reader {
    source: Source,
    task: (usize, usize),
    resume: Option<Resume>,
    reading: BTreeMap<Place, Reading>,
    /// Changes of assignment that have yet to be carried out.
    changes: VecDeque<Change>,
    /// A partition's offset is out of range, and it is not being fetched.
    stranded: bool,
    next_commit: Instant,
    /// `None` until it has taken its first share.
    next_discovery: Option<Instant>,

    events: Sender<Event>,
    spare: Receiver<Chunk>,
    waker: Waker,
    lag: Gauge,
    /// Events that the spout has no room for, and since when.
    outbox: VecDeque<Event>,
    blocked: Option<Instant>,
    paused: bool,
}

/// Connects, and starts reading.
pub(super) fn spawn(source: &Source, task: &Context, resume: Option<Resume>) -> Result<Feed, String> {
    let consumer = member::connect(source, task)?;
    let (events, inbox) = crossbeam_channel::bounded(QUEUE);
    let (returns, spare) = crossbeam_channel::bounded(QUEUE);
    let reader = Reader {
        source: source.clone(),
        task: (task.index(), task.count()),
        resume,
        reading: BTreeMap::new(),
        changes: VecDeque::new(),
        stranded: false,
        next_commit: Instant::now(),
        next_discovery: None,
        events,
        spare,
        waker: task.waker().clone(),
        lag: task.source_lag(),
        outbox: VecDeque::new(),
        blocked: None,
        paused: false,
    };
    let thread = Background::spawn(task, move |closing| reader.run(&consumer, closing))?;
    Ok(Feed { events: inbox, spare: returns, thread })
}

impl Reader {
    fn run(mut self, consumer: &BaseConsumer<Member>, closing: &AtomicBool) {
        let mut deadline = None;
        loop {
            let step = if closing.load(Relaxed) {
                let deadline = *deadline.get_or_insert_with(|| Instant::now() + CLOSE_TIMEOUT);
                match self.commit(consumer) {
                    // A group that is rebalancing takes commits again once that has been seen to.
                    Err(Problem::Passing(_)) if Instant::now() < deadline => {
                        self.outbox.clear();
                        self.poll(consumer).and_then(|()| self.reassign(consumer))
                    }
                    _ => break,
                }
            } else {
                self.step(consumer)
            };
            match step {
                Ok(()) => {}
                Err(Problem::Passing(error)) => {
                    tracing::debug!("{}", self.source.kafka.explain(error));
                    std::thread::sleep(STEP / 10);
                }
                Err(Problem::Fatal(message)) => {
                    self.outbox.push_back(Event::Fatal(self.source.kafka.explain(message)));
                    while !self.deliver() && !closing.load(Relaxed) {}
                    break;
                }
            }
        }
        consumer.context().leave(consumer, self.changes.drain(..));
    }

    fn step(&mut self, consumer: &BaseConsumer<Member>) -> Result<(), Problem> {
        let delivered = self.deliver();
        let now = Instant::now();
        self.blocked = (!delivered).then(|| self.blocked.unwrap_or(now));
        let pause = match self.blocked {
            Some(since) => self.paused || now >= since + PAUSE_AFTER,
            None => self.paused && self.events.len() > QUEUE / 2,
        };
        self.pause(consumer, pause)?;
        if delivered || self.paused {
            self.poll(consumer)?;
        }
        self.reassign(consumer)?;
        if let Some(statistics) = consumer.context().take_statistics() {
            self.report(consumer, &statistics)?;
        }
        if self.stranded {
            self.pass_deleted(consumer)?;
        }
        if self.resume.is_some() && self.next_discovery.is_none_or(|next| now >= next) {
            self.discover(consumer)?;
        }
        if now >= self.next_commit {
            let committed = self.commit(consumer);
            self.next_commit = Instant::now() + member::commit_interval(&self.source.kafka);
            committed?;
        }
        Ok(())
    }

    /// Hands events to the spout, and says whether it had room for all.
    fn deliver(&mut self) -> bool {
        while let Some(event) = self.outbox.pop_front() {
            if let Err(SendTimeoutError::Timeout(event)) = self.events.send_timeout(event, STEP) {
                self.outbox.push_front(event);
                return false;
            }
            self.waker.wake_by_ref();
        }
        true
    }

    fn pause(&mut self, consumer: &BaseConsumer<Member>, pause: bool) -> Result<(), KafkaError> {
        if pause != self.paused {
            let all = start::list(self.reading.keys().map(|place| (place, Offset::Invalid)))?;
            if pause { consumer.pause(&all) } else { consumer.resume(&all) }?;
            self.paused = pause;
        }
        Ok(())
    }

    /// Reads until a chunk is full, a few have been begun, or nothing more has come.
    fn poll(&mut self, consumer: &BaseConsumer<Member>) -> Result<(), Problem> {
        let mut polled = consumer.poll(STEP);
        while let Some(Ok(first)) = polled.take_if(|polled| polled.is_ok()) {
            let place = Place { topic: first.topic().into(), partition: first.partition() };
            let Some(reading) = self.reading.get_mut(&place) else { break };
            let (mut chunk, topic) = (self.spare.try_recv().unwrap_or_default(), first.topic_ptr());
            let is_alike = |other: &rdkafka::message::BorrowedMessage<'_>| {
                other.topic_ptr() == topic && other.partition() == place.partition
            };
            polled = Some(Ok(first));
            while let Some(Ok(message)) = polled.take_if(|polled| polled.as_ref().is_ok_and(is_alike)) {
                if message.offset() >= reading.next {
                    reading.next = message.offset() + 1;
                    chunk.push(&message);
                }
                drop(message);
                if !chunk.is_full() && self.outbox.len() < QUEUE / 2 {
                    polled = consumer.poll(Duration::ZERO);
                }
            }
            self.outbox.push_back(Event::Records(place, chunk));
        }
        match polled {
            Some(Err(error)) if code(&error) == Code::AutoOffsetReset => self.stranded = true,
            Some(Err(error)) if member::is_lasting(&error) => {
                return Err(Problem::Fatal(consumer.context().reason(consumer, &error)));
            }
            _ => {}
        }
        Ok(())
    }

    /// Carries out what the group has decided.
    fn reassign(&mut self, consumer: &BaseConsumer<Member>) -> Result<(), Problem> {
        self.changes.extend(consumer.context().take_changes());
        while let Some(change) = self.changes.front().cloned() {
            self.pause(consumer, false)?;
            match change {
                Change::Assign(places) => self.acquire(consumer, &places)?,
                Change::Revoke(places) => self.release(consumer, places)?,
            }
            self.changes.pop_front();
        }
        Ok(())
    }

    /// Takes this task's share of the partitions that it does not have yet.
    fn discover(&mut self, consumer: &BaseConsumer<Member>) -> Result<(), Problem> {
        let is_first = self.next_discovery.is_none();
        if !is_first {
            self.next_discovery = Some(Instant::now() + member::discovery_interval(&self.source.kafka));
        }
        let mut new = self.every_place(consumer)?;
        new.retain(|place| place.task(self.task.1) == self.task.0 && !self.reading.contains_key(place));
        if is_first || !new.is_empty() {
            self.pause(consumer, false)?;
            self.acquire(consumer, &new)?;
        }
        self.next_discovery
            .get_or_insert_with(|| Instant::now() + member::discovery_interval(&self.source.kafka));
        Ok(())
    }

    fn every_place(&self, consumer: &BaseConsumer<Member>) -> Result<Vec<Place>, KafkaError> {
        let mut places = Vec::new();
        for topic in &self.source.topics {
            let count = client::partitions(consumer.client(), topic, QUERY_TIMEOUT);
            places.extend(Place::all(topic, count.map_err(KafkaError::MetadataFetch)?));
        }
        Ok(places)
    }

    /// The group's offsets, unless another run owns them.
    fn committed(&self, consumer: &BaseConsumer<Member>, places: &[Place]) -> Result<Offsets, Problem> {
        let (offsets, marks) = start::committed(consumer, places, QUERY_TIMEOUT)?;
        let own = self.resume.as_ref().map(|resume| resume.marks.clone()).unwrap_or_default();
        marks.into_iter().try_for_each(|mark| own.check(mark, &self.source.group))?;
        Ok(offsets)
    }

    /// Where each of `places` is to be read from.
    fn locate(&self, consumer: &BaseConsumer<Member>, places: &[Place]) -> Result<Offsets, Problem> {
        let latest = self.source.start == Start::Latest;
        let mut asked = if latest { self.every_place(consumer)? } else { Vec::new() };
        asked.extend(places.iter().cloned());
        asked.sort();
        asked.dedup();
        let mut known = self.committed(consumer, &asked)?;
        known.extend(self.resume.iter().flat_map(|resume| resume.positions.clone()));
        asked.retain(|place| !known.contains_key(place));
        if latest {
            // The end moves, so it is fixed for the whole topic before anything is read.
            let is_new = |place: &mut Place| known.keys().all(|other| other.topic != place.topic);
            let unread: Vec<_> = asked.extract_if(.., is_new).collect();
            let ends = start::look_up(consumer, &unread, Start::Latest)?;
            match start::commit(consumer, ends.iter().map(|(place, &end)| (place, end, None))) {
                Err(error) if !member::is_rebalancing(&error) => return Err(error.into()),
                _ => known.extend(ends),
            }
        }
        known.extend(start::look_up(
            consumer,
            &asked,
            if latest { Start::Earliest } else { self.source.start },
        )?);
        known.retain(|place, _| places.contains(place));
        if known.len() < places.len() {
            return Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable).into());
        }
        Ok(known)
    }

    fn acquire(&mut self, consumer: &BaseConsumer<Member>, places: &[Place]) -> Result<(), Problem> {
        let starts = if places.is_empty() { Offsets::new() } else { self.locate(consumer, places)? };
        let is_durable =
            |place| self.resume.as_ref().is_some_and(|resume| resume.positions.contains_key(place));
        // This fixes where a crash resumes, and shows whether the group has other members.
        let committed =
            match self.write(consumer, starts.iter().map(|(place, &at)| (place, at, is_durable(place)))) {
                Err(Problem::Passing(_)) if self.resume.is_none() => false,
                written => written.map(|()| true)?,
            };
        let leases = starts.iter().map(|(place, &start)| {
            Arc::new(Lease {
                place: place.clone(),
                start,
                emitted: start.into(),
                done: start.into(),
                durable: is_durable(place).into(),
                committed: if committed { start } else { start - 1 }.into(),
                revoked: false.into(),
            })
        });
        let leases: Vec<_> = leases.collect();
        member::assign(consumer, starts.iter().map(|(place, &start)| (place, Offset::Offset(start))))?;
        for lease in &leases {
            let reading = Reading { lease: Arc::clone(lease), next: lease.start, end: None, marked: false };
            self.reading.insert(lease.place.clone(), reading);
        }
        self.outbox.push_back(Event::Assigned(leases));
        Ok(())
    }

    fn release(&mut self, consumer: &BaseConsumer<Member>, places: Vec<Place>) -> Result<(), Problem> {
        let lost = consumer.assignment_lost();
        // If this fails, the next owner only reads more again.
        if !lost && let Err(Problem::Fatal(message)) = self.commit(consumer) {
            return Err(Problem::Fatal(message));
        }
        member::unassign(consumer, &places)?;
        for reading in places.iter().filter_map(|place| self.reading.remove(place)) {
            reading.lease.revoked.store(true, Relaxed);
        }
        self.outbox.push_back(Event::Revoked(places, lost));
        Ok(())
    }

    /// Commits offsets, each with whether it is to have the owner's mark.
    fn write<'a>(
        &self,
        consumer: &BaseConsumer<Member>,
        offsets: impl Iterator<Item = (&'a Place, i64, bool)>,
    ) -> Result<(), Problem> {
        let mark = self.resume.as_ref().map(|resume| resume.mark);
        match start::commit(consumer, offsets.map(|(place, at, marked)| (place, at, mark.filter(|_| marked))))
        {
            Err(error) if mark.is_some() && member::is_rebalancing(&error) => Err(Problem::Fatal(format!(
                "group `{}` has other members, and a run with checkpoints cannot share partitions, whose \
                 state is in its own directory: stop them, or use another group",
                self.source.group
            ))),
            written => Ok(written?),
        }
    }

    fn commit(&mut self, consumer: &BaseConsumer<Member>) -> Result<(), Problem> {
        let due = self.reading.values().filter_map(|Reading { lease, marked, .. }| {
            let (done, durable) = (lease.done.load(Relaxed), lease.durable.load(Relaxed));
            (done > lease.committed.load(Relaxed) || durable != *marked)
                .then(|| (lease.place.clone(), done, durable))
        });
        let due: Vec<_> = due.collect();
        if self.resume.is_some() && !due.is_empty() {
            self.committed(consumer, &due.iter().map(|(place, ..)| place.clone()).collect::<Vec<_>>())?;
        }
        self.write(consumer, due.iter().map(|(place, done, durable)| (place, *done, *durable)))?;
        for (place, done, durable) in due {
            if let Some(reading) = self.reading.get_mut(&place) {
                reading.lease.committed.store(done, Relaxed);
                reading.marked = durable;
            }
        }
        Ok(())
    }

    /// Tells the spout how far each partition has been read, transaction markers included.
    fn report(&mut self, consumer: &BaseConsumer<Member>, statistics: &Statistics) -> Result<(), KafkaError> {
        let positions = start::offsets(&consumer.position()?)?;
        let mut progress = Vec::new();
        for (place, reading) in &mut self.reading {
            reading.next = reading.next.max(positions.get(place).copied().unwrap_or_default());
            let end = member::end(&self.source.kafka, statistics, place, reading.next);
            reading.end = end.map(|end| end.offset).or(reading.end);
            progress.push((
                place.clone(),
                reading.next,
                end.is_some_and(|end| end.is_fresh && end.offset <= reading.next),
            ));
        }
        if self.blocked.is_none() {
            self.outbox.push_back(Event::Progress(progress));
        }
        // Fetches tell where partitions end, and there are none while the spout is behind.
        let places: Vec<_> = self.reading.keys().filter(|_| self.blocked.is_some()).cloned().collect();
        let ends = start::look_up(consumer, &places, Start::Latest)?;
        let lags = self.reading.iter().map(|(place, reading)| {
            Some((ends.get(place).copied().or(reading.end)? - reading.lease.emitted.load(Relaxed)).max(0))
        });
        lags.sum::<Option<i64>>().inspect(|&lag| self.lag.set(lag as f64));
        Ok(())
    }

    /// Goes on from the oldest record of each partition that retention has overtaken.
    fn pass_deleted(&mut self, consumer: &BaseConsumer<Member>) -> Result<(), Problem> {
        let places: Vec<_> = self.reading.keys().cloned().collect();
        for (place, reading) in &mut self.reading {
            let (oldest, end) = consumer.fetch_watermarks(&place.topic, place.partition, QUERY_TIMEOUT)?;
            if reading.next > end {
                return Err(Problem::Fatal(format!(
                    "{place} ends at offset {end}, but was read up to {}: it has been truncated or made \
                     anew, so start again with another group and state directory",
                    reading.next
                )));
            } else if reading.next < oldest {
                self.outbox.push_back(Event::Lost(place.clone(), reading.next, oldest));
                reading.next = oldest;
            }
        }
        self.pause(consumer, false)?;
        member::unassign(consumer, &places)?;
        member::assign(
            consumer,
            self.reading.iter().map(|(place, reading)| (place, Offset::Offset(reading.next))),
        )?;
        self.stranded = false;
        Ok(())
    }
}
