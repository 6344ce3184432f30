//! What to read, and how its records become tuples.

use std::fmt::Display;

use serde::Deserialize;

use super::{Bytes, Kafka, KafkaSpout, Record, Start, Text};
use crate::Tuple;

/// Topics to read as one consumer group. Choosing a decoder makes it a spout.
#[derive(Debug, Clone)]
#[must_use]
pub struct Source {
    pub(super) kafka: Kafka,
    pub(super) topics: Vec<String>,
    pub(super) group: String,
    pub(super) start: Start,
}

impl Source {
    pub(super) fn new(kafka: Kafka, topic: String, group: String) -> Self {
        Self { kafka, topics: vec![topic], group, start: Start::Earliest }
    }

    /// Reads this topic too.
    pub fn and(mut self, topic: impl Into<String>) -> Self {
        self.topics.push(topic.into());
        self.topics.sort();
        self.topics.dedup();
        self
    }

    /// Where to begin in partitions that neither a checkpoint nor the group has a position for.
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Reads each value as JSON into `T`, which derives `Deserialize`. Tombstones are passed over.
    pub fn json<T: Tuple + 'static>(self) -> KafkaSpout<T>
    where
        for<'a> T::At<'a>: Deserialize<'a>,
    {
        self.decode::<T, _>(|record| record.value.map(|_| record.json()).transpose())
    }

    /// Emits each record as a [`Text`].
    pub fn text(self) -> KafkaSpout<Text<'static>> {
        self.decode::<Text<'static>, String>(|record| {
            let &Record { value, key, headers, timestamp, topic, partition, offset, .. } = record;
            let (tombstone, key, headers) = (value.is_none(), key.unwrap_or_default(), headers.to_vec());
            Ok(Some(Text {
                text: record.text()?,
                tombstone,
                key,
                headers,
                timestamp,
                topic,
                partition,
                offset,
            }))
        })
    }

    /// Emits each record as a [`Bytes`].
    pub fn bytes(self) -> KafkaSpout<Bytes<'static>> {
        self.decode::<Bytes<'static>, String>(|record| {
            let &Record { value, key, headers, timestamp, topic, partition, offset, .. } = record;
            let (tombstone, key, headers) = (value.is_none(), key.unwrap_or_default(), headers.to_vec());
            let value = value.unwrap_or_default();
            Ok(Some(Bytes { value, tombstone, key, headers, timestamp, topic, partition, offset }))
        })
    }

    /// Emits what `decoder` makes of each record. `None` passes over the record, and an error sends
    /// it to the spout's `failures` stream.
    pub fn decode<T: Tuple + 'static, E: Display>(
        self,
        mut decoder: impl for<'a> FnMut(&'a Record<'a>) -> Result<Option<T::At<'a>>, E> + 'static,
    ) -> KafkaSpout<T> {
        KafkaSpout::new(self, Box::new(move |record| decoder(record).map_err(|error| format!("{error:#}"))))
    }
}
