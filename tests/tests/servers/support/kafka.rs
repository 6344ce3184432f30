//! Topics, written and read with rdkafka alone.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use storm_core::connectors::kafka::{Kafka, Source, Target};

use super::{unique, until, variable};

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut output) = (pin!(future), None);
    until(|| {
        if let Poll::Ready(ready) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            output = Some(ready);
        }
        output.is_some()
    });
    output.unwrap()
}

/// A new topic. The group that reads it has the same name.
pub struct Topic {
    pub name: String,
    pub brokers: String,
    pub partitions: i32,
    pub admin: AdminClient<DefaultClientContext>,
    pub producer: ThreadedProducer<DefaultProducerContext>,
    /// It asks about the group, and never joins.
    pub watcher: BaseConsumer,
}

pub fn config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("reconnect.backoff.max.ms", "500");
    config
}

impl Topic {
    pub fn new(partitions: i32) -> Self {
        Self::on(&variable("KAFKA_BROKERS"), partitions, &[])
    }

    pub fn on(brokers: &str, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let name = unique("topic");
        let topic = Self {
            admin: config(brokers).create().unwrap(),
            producer: config(brokers).set("enable.idempotence", "true").create().unwrap(),
            watcher: config(brokers).set("group.id", &name).create().unwrap(),
            brokers: brokers.to_owned(),
            name,
            partitions,
        };
        let new = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(1))
        };
        block_on(topic.admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        topic.await_leaders();
        topic
    }

    fn await_leaders(&self) {
        until(|| {
            (0..self.partitions).all(|at| self.watcher.fetch_watermarks(&self.name, at, TIMEOUT).is_ok())
        });
    }

    pub fn grow(&mut self, partitions: i32) {
        let more = NewPartitions::new(&self.name, partitions as usize);
        block_on(self.admin.create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.partitions = partitions;
        until(|| {
            let metadata = self.producer.client().fetch_metadata(Some(&self.name), TIMEOUT).unwrap();
            metadata.topics()[0].partitions().len() == partitions as usize
        });
    }

    pub fn kafka(&self) -> Kafka {
        Kafka::new(&self.brokers).connect_timeout(TIMEOUT).set("auto.commit.interval.ms", "50")
    }

    pub fn source(&self) -> Source {
        self.kafka().source(&self.name, &self.name)
    }

    pub fn target(&self) -> Target {
        self.kafka().target(&self.name)
    }

    pub fn record(&self, partition: i32) -> BaseRecord<'_, [u8], [u8]> {
        BaseRecord::to(&self.name).partition(partition)
    }

    pub fn send<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        for mut record in records {
            while let Err((error, back)) = self.producer.send(record) {
                assert!(self.producer.in_flight_count() > 0, "{error}");
                std::thread::yield_now();
                record = back;
            }
        }
        until(|| self.producer.in_flight_count() == 0);
    }

    pub fn put(&self, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
        let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        self.send(values.iter().map(|value| self.record(partition).payload(value.as_bytes())));
    }

    /// Deals values out over the partitions.
    pub fn deal(&self, values: impl IntoIterator<Item = impl ToString>) {
        let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        let partitions = (0..self.partitions).cycle();
        self.send(values.iter().zip(partitions).map(|(value, at)| self.record(at).payload(value.as_bytes())));
    }

    pub fn list(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, self.partitions - 1);
        list.set_all_offsets(offset).unwrap();
        list
    }

    /// The group's offset in each partition, or -1.
    pub fn committed(&self) -> Vec<i64> {
        let mut found = None;
        until(|| {
            found = self.watcher.committed_offsets(self.list(Offset::Invalid), TIMEOUT).ok();
            found.is_some()
        });
        found.unwrap().elements().iter().map(|item| item.offset().to_raw().unwrap().max(-1)).collect()
    }

    pub fn progress(&self) -> i64 {
        self.committed().iter().map(|&offset| offset.max(0)).sum()
    }

    /// The ids of the group's members, once it has settled.
    pub fn members(&self) -> Vec<String> {
        let groups = self.watcher.fetch_group_list(Some(&self.name), TIMEOUT).unwrap();
        let stable = groups.groups().iter().filter(|group| group.state() == "Stable");
        stable.flat_map(|group| group.members()).map(|member| member.id().to_owned()).collect()
    }

    /// All that a `read_committed` reader sees.
    pub fn read(&self) -> Vec<OwnedMessage> {
        let mut config = config(&self.brokers);
        config.set("group.id", unique("reader")).set("isolation.level", "read_committed");
        config.set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10");
        let reader: BaseConsumer = config.create().unwrap();
        reader.assign(&self.list(Offset::Beginning)).unwrap();
        let (mut records, mut ended) = (Vec::new(), vec![false; self.partitions as usize]);
        until(|| {
            while let Some(polled) = reader.poll(Duration::from_millis(10)) {
                match polled {
                    Ok(record) => records.push(record.detach()),
                    Err(KafkaError::PartitionEOF(partition)) => ended[partition as usize] = true,
                    Err(_) => {}
                }
            }
            !ended.contains(&false)
        });
        records
    }

    pub fn texts(&self) -> Vec<String> {
        self.read()
            .iter()
            .map(|record| String::from_utf8(record.payload().unwrap().to_vec()).unwrap())
            .collect()
    }
}
