//! A sink task's librdkafka producer, which settles each input when its record's fate is known.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Message};
use rdkafka::producer::{Producer, ProducerContext, ThreadedProducer};

use super::client::{self, Log, code};
use super::{Kafka, Outgoing, Target};
use crate::Held;

const STEP: Duration = Duration::from_millis(1);

pub(super) struct Deliveries {
    kafka: Kafka,
    log: Log,
    /// Why a record that no input stands for was not written.
    failure: Mutex<Option<String>>,
}

impl AsRef<Log> for Deliveries {
    fn as_ref(&self) -> &Log {
        &self.log
    }
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.log.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.log.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = Box<Option<Held>>;

    fn delivery(&self, result: &DeliveryResult<'_>, input: Box<Option<Held>>) {
        match (result, *input) {
            (Ok(_), input) => input.into_iter().for_each(Held::ack),
            (Err((error, record)), Some(input)) => {
                input.fail(self.kafka.explain(refusal(record.topic(), error)))
            }
            (Err((error, record)), None) => {
                self.failure.lock().get_or_insert_with(|| refusal(record.topic(), error));
            }
        }
    }
}

fn refusal(topic: &str, error: &KafkaError) -> String {
    format!("a record was not written to topic `{topic}`: {}", code(error))
}

pub(super) struct Writer {
    pub(super) producer: ThreadedProducer<Deliveries>,
    topic: String,
}

impl Writer {
    /// How long the producer goes on trying to write a record.
    pub(super) fn patience(kafka: &Kafka) -> Duration {
        match kafka.number("delivery.timeout.ms", kafka.number("message.timeout.ms", 300_000)) {
            0 => Duration::MAX,
            millis => Duration::from_millis(millis),
        }
    }

    pub(super) fn open(target: &Target, transactional_id: Option<&str>) -> Result<Self, String> {
        let kafka = &target.kafka;
        let mut defaults = vec![("partitioner", "murmur2_random"), ("enable.idempotence", "true")];
        // Bootstrapping again after an outage retires the broker that a transaction is waiting for.
        defaults.extend(transactional_id.map(|_| ("metadata.recovery.strategy", "none")));
        let mut config = kafka.config(&defaults, &[])?;
        match transactional_id {
            Some(id) => config.set("transactional.id", id),
            None => config.remove("transactional.id"),
        };
        let deliveries = Deliveries { kafka: kafka.clone(), log: Log::new(kafka), failure: Mutex::default() };
        let producer: ThreadedProducer<_> = client::create(&config, deliveries)?;
        kafka.reach(producer.client(), &target.topic, true, || {})?;
        Ok(Self { producer, topic: target.topic.clone() })
    }

    /// Queues a record. While there is no room it waits, and calls `waiting`.
    pub(super) fn send(
        &self,
        record: &Outgoing,
        input: Option<Held>,
        mut waiting: impl FnMut(),
    ) -> Result<(), String> {
        let mut record = record.to(&self.topic, Box::new(input));
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((error, back)) if code(&error) == Code::QueueFull => record = back,
                Err((error, _)) => {
                    let fatal = self.producer.client().fatal_error();
                    return Err(fatal.map_or_else(|| refusal(&self.topic, &error), |(_, reason)| reason));
                }
            }
            waiting();
            std::thread::sleep(STEP);
        }
    }

    /// Waits until all that was sent is written or has failed. The producer's own `flush` would
    /// take a tenth of a second at least.
    pub(super) fn drain(&self) -> Result<(), String> {
        while self.producer.in_flight_count() > 0 {
            std::thread::sleep(STEP);
        }
        self.producer.context().failure.lock().take().map_or(Ok(()), Err)
    }
}
