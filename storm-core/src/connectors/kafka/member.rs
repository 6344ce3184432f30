//! A spout task's librdkafka consumer: its settings, and what its callbacks leave for the reader.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, Statistics, TopicPartitionList};

use super::client::{self, Log, code};
use super::reader::SILENCE;
use super::start::{self, Place};
use super::{Kafka, Source};
use crate::Context;

/// What the group has decided. The member does nothing more in the group until it is carried out.
#[derive(Clone)]
pub(super) enum Change {
    Assign(Vec<Place>),
    Revoke(Vec<Place>),
}

pub(super) struct Member {
    log: Log,
    changes: Mutex<Vec<Change>>,
    statistics: Mutex<Option<Statistics>>,
    /// The reader has gone, so changes are carried out as they come.
    leaving: AtomicBool,
}

pub(super) fn commit_interval(kafka: &Kafka) -> Duration {
    Duration::from_millis(kafka.number("auto.commit.interval.ms", 1000))
}

pub(super) fn discovery_interval(kafka: &Kafka) -> Duration {
    Duration::from_millis(kafka.number("topic.metadata.refresh.interval.ms", 10_000))
}

/// Makes a task's consumer, and has it join its group unless the run takes checkpoints.
pub(super) fn connect(source: &Source, task: &Context) -> Result<BaseConsumer<Member>, String> {
    let kafka = &source.kafka;
    let discovery = discovery_interval(kafka).as_millis().to_string();
    let mut defaults =
        vec![("fetch.queue.backoff.ms", "10"), ("topic.metadata.refresh.interval.ms", &discovery)];
    if kafka.get("group.protocol") != Some("consumer") {
        defaults.extend([
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("session.timeout.ms", "15000"),
            ("heartbeat.interval.ms", "1000"),
        ]);
    }
    let fixed = [
        ("group.id", source.group.as_str()),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("auto.offset.reset", "error"),
        ("statistics.interval.ms", "500"),
    ];
    let mut config = kafka.config(&defaults, &fixed)?;
    config.remove("group.instance.id");
    if let Some(instance) = kafka.get("group.instance.id").filter(|_| !task.checkpoints()) {
        config.set("group.instance.id", format!("{instance}-{}", task.index()));
    }
    let consumer: BaseConsumer<_> = client::create(&config, Member::new(kafka))?;
    let topics: Vec<_> = source.topics.iter().map(String::as_str).collect();
    for topic in &topics {
        kafka.reach(consumer.client(), topic, false, || serve_all(&consumer))?;
    }
    if !task.checkpoints() {
        consumer.subscribe(&topics).map_err(|error| error.to_string())?;
    }
    Ok(consumer)
}

/// Serves every event that is waiting. A poll gives `None` for those that go to a callback too.
fn serve_all(consumer: &BaseConsumer<Member>) {
    let served =
        || (consumer.context().log.count.load(Relaxed), consumer.context().take_statistics().is_some());
    loop {
        let (before, _) = served();
        if consumer.poll(Duration::ZERO).is_none() && served() == (before, false) {
            return;
        }
    }
}

fn is_eager(consumer: &BaseConsumer<Member>) -> bool {
    matches!(consumer.rebalance_protocol(), RebalanceProtocol::Eager)
}

pub(super) fn assign<'a>(
    consumer: &BaseConsumer<Member>,
    starts: impl Iterator<Item = (&'a Place, Offset)>,
) -> KafkaResult<()> {
    let list = start::list(starts)?;
    if is_eager(consumer) { consumer.assign(&list) } else { consumer.incremental_assign(&list) }
}

pub(super) fn unassign(consumer: &BaseConsumer<Member>, places: &[Place]) -> KafkaResult<()> {
    let list = start::list(places.iter().map(|place| (place, Offset::Invalid)))?;
    if is_eager(consumer) { consumer.unassign() } else { consumer.incremental_unassign(&list) }
}

/// Whether waiting cannot mend this. After some of them the client would pass over records.
pub(super) fn is_lasting(error: &KafkaError) -> bool {
    matches!(error, KafkaError::MessageConsumptionFatal(_))
        || matches!(
            code(error),
            Code::Fatal
                | Code::Authentication
                | Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::InvalidGroupId
                | Code::InvalidSessionTimeout
                | Code::InconsistentGroupProtocol
                | Code::GroupMaxSizeReached
                | Code::FencedInstanceId
                | Code::BadMessage
                | Code::BadCompression
                | Code::NotImplemented
                | Code::InvalidMessage
                | Code::MessageSizeTooLarge
                | Code::UnsupportedCompressionType
        )
}

/// Whether a commit was refused because its sender is not a current member of the group.
pub(super) fn is_rebalancing(error: &KafkaError) -> bool {
    matches!(
        code(error),
        Code::UnknownMemberId | Code::IllegalGeneration | Code::RebalanceInProgress | Code::AssignmentLost
    )
}

/// Where a partition ends.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) offset: i64,
    /// Its broker is answering, so this is not old news.
    pub(super) is_fresh: bool,
}

/// The end of a partition that has been read up to `next`, if a fetch has told it.
pub(super) fn end(kafka: &Kafka, statistics: &Statistics, place: &Place, next: i64) -> Option<End> {
    let known = statistics.topics.get(&*place.topic)?.partitions.get(&place.partition)?;
    let uncommitted = kafka.get("isolation.level") == Some("read_uncommitted");
    let end = Some(if uncommitted { known.hi_offset } else { known.ls_offset }).filter(|&end| end >= 0)?;
    let patience = SILENCE + Duration::from_millis(kafka.number("fetch.wait.max.ms", 500));
    let is_fresh = known.fetch_state == "active"
        && statistics.brokers.values().any(|broker| {
            broker.nodeid == known.broker
                && broker.state == "UP"
                && (0..patience.as_micros() as i64).contains(&broker.rxidle)
        });
    // Compaction can leave the last offsets with nothing in them.
    let is_drained = known.eof_offset == end && known.fetchq_cnt == 0;
    Some(End { offset: if is_drained { end.min(next) } else { end }, is_fresh })
}

impl Member {
    pub(super) fn new(kafka: &Kafka) -> Self {
        Self {
            log: Log::new(kafka),
            changes: Mutex::default(),
            statistics: Mutex::default(),
            leaving: false.into(),
        }
    }

    pub(super) fn take_changes(&self) -> Vec<Change> {
        std::mem::take(&mut self.changes.lock())
    }

    pub(super) fn take_statistics(&self) -> Option<Statistics> {
        self.statistics.lock().take()
    }

    /// All that is known of an error that a poll returned.
    pub(super) fn reason(&self, consumer: &BaseConsumer<Self>, error: &KafkaError) -> String {
        let reason = consumer.client().fatal_error().or_else(|| self.log.last.lock().take());
        reason.map_or_else(|| error.to_string(), |(_, reason)| reason)
    }

    /// Answers the changes that are outstanding, and all later ones, so that the consumer can close.
    pub(super) fn leave(&self, consumer: &BaseConsumer<Self>, outstanding: impl Iterator<Item = Change>) {
        self.leaving.store(true, Relaxed);
        for change in outstanding.chain(self.take_changes()) {
            let answered = match change {
                Change::Assign(places) => assign(consumer, places.iter().map(|place| (place, Offset::End))),
                Change::Revoke(places) => unassign(consumer, &places),
            };
            if let Err(error) = answered {
                tracing::debug!("while leaving a Kafka group: {error}");
            }
        }
    }
}

impl AsRef<Log> for Member {
    fn as_ref(&self) -> &Log {
        &self.log
    }
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.log.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.log.error(error, reason);
    }

    fn stats(&self, statistics: Statistics) {
        *self.statistics.lock() = Some(statistics);
    }
}

impl ConsumerContext for Member {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let places = start::places(list);
        let assigned = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        self.changes.lock().push(if assigned { Change::Assign(places) } else { Change::Revoke(places) });
        if self.leaving.load(Relaxed) {
            self.leave(consumer, std::iter::empty());
        }
    }
}
