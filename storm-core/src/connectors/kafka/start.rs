//! Where reading begins in a partition, and the offsets that a group keeps.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

/// How long the reader waits for an answer before it does other things and asks again.
pub(super) const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// What precedes an owner's mark in the metadata of a committed offset.
const MARK: &str = "storm-core state ";

/// Where to begin in a partition that has never been read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Start {
    /// At the oldest record.
    #[default]
    Earliest,
    /// After all that the topic holds when the group first reads it. A partition that is added
    /// later is read from its oldest record.
    Latest,
    /// At the first record whose timestamp is at least this, in milliseconds since the Unix epoch.
    Time(i64),
}

/// A partition of a topic.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) topic: Arc<str>,
    pub(super) partition: i32,
}

impl Place {
    pub(super) fn all(topic: &str, count: usize) -> impl Iterator<Item = Self> + use<> {
        let topic: Arc<str> = topic.into();
        (0..count as i32).map(move |partition| Self { topic: Arc::clone(&topic), partition })
    }

    /// Which of `tasks` reads it when the group does not decide.
    pub(super) fn task(&self, tasks: usize) -> usize {
        (self.topic.bytes().map(usize::from).sum::<usize>() + self.partition as usize) % tasks
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic `{}` partition {}", self.topic, self.partition)
    }
}

pub(super) type Offsets = BTreeMap<Place, i64>;

pub(super) fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a Place, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (place, offset) in offsets {
        list.add_partition(&place.topic, place.partition).set_offset(offset)?;
    }
    Ok(list)
}

pub(super) fn places(list: &TopicPartitionList) -> Vec<Place> {
    list.elements()
        .iter()
        .map(|item| Place { topic: item.topic().into(), partition: item.partition() })
        .collect()
}

/// Those of a list's offsets that are known.
pub(super) fn offsets(list: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for (place, item) in places(list).into_iter().zip(list.elements()) {
        item.error()?;
        if let Offset::Offset(offset) = item.offset() {
            offsets.insert(place, offset);
        }
    }
    Ok(offsets)
}

/// The group's offsets for `places`, and the owners' marks on them.
pub(super) fn committed<'a, C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    places: impl IntoIterator<Item = &'a Place>,
    timeout: Duration,
) -> KafkaResult<(Offsets, Vec<i64>)> {
    let asked = list(places.into_iter().map(|place| (place, Offset::Invalid)))?;
    let found = consumer.committed_offsets(asked, timeout)?;
    let items = found.elements();
    let marks = items.iter().filter_map(|item| item.metadata().strip_prefix(MARK)?.parse().ok());
    Ok((offsets(&found)?, marks.collect()))
}

/// Commits offsets for the group, each with its owner's mark if it has one.
pub(super) fn commit<'a, C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    offsets: impl IntoIterator<Item = (&'a Place, i64, Option<i64>)>,
) -> KafkaResult<()> {
    let mut list = TopicPartitionList::new();
    for (place, offset, mark) in offsets {
        let mut item = list.add_partition(&place.topic, place.partition);
        item.set_offset(Offset::Offset(offset))?;
        if let Some(mark) = mark {
            item.set_metadata(format!("{MARK}{mark}"));
        }
    }
    if list.count() == 0 { Ok(()) } else { consumer.commit(&list, CommitMode::Sync) }
}

/// The offset that `start` stands for now in each of `places`.
pub(super) fn look_up<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    places: &[Place],
    start: Start,
) -> KafkaResult<Offsets> {
    if places.is_empty() {
        return Ok(Offsets::new());
    }
    let ask = |at| {
        offsets(&consumer.offsets_for_times(list(places.iter().map(|place| (place, at)))?, QUERY_TIMEOUT)?)
    };
    match start {
        Start::Earliest => ask(Offset::Beginning),
        Start::Latest => ask(Offset::End),
        Start::Time(time) => {
            // The end is asked first, so that a record which comes in between is not passed over.
            let mut found = ask(Offset::End)?;
            found.extend(ask(Offset::Offset(time.max(0)))?);
            Ok(found)
        }
    }
}
