//! Exactly-once writing, with a client that cannot resume a transaction.
//!
//! A checkpoint holds the records since the one before, and a random receipt for them. Once it is
//! durable, one transaction writes the records and stores the receipt, as the offset of a consumer
//! group that nobody joins. After a crash, opening the producer fences its predecessor and settles
//! that one's transaction; the stored receipt then says whether to write the records.
//!
//! The transactional id is random too, and writes no record until a checkpoint holds it. So no two
//! state directories share one, and a crash before the first checkpoint has written nothing.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::producer::Producer;
use serde::{Deserialize, Serialize};

use super::member::Member;
use super::start::{self, Place};
use super::writer::Writer;
use super::{Outgoing, Target, client};
use crate::Context;
use crate::connectors::remote::token;

/// How long each step of a transaction may wait for the cluster.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What a checkpoint holds of one task.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KafkaBatch {
    /// The transactional id, and the name of the receipts' group. Empty if it has no transactions.
    pub(super) id: String,
    topic: String,
    records: Arc<Vec<Outgoing>>,
    /// The receipt that Kafka has before these records are written, and after.
    before: Option<i64>,
    after: Option<i64>,
}

impl KafkaBatch {
    fn receipts(&self) -> Place {
        Place { topic: self.topic.as_str().into(), partition: 0 }
    }
}

pub(super) struct Transactions {
    writer: Writer,
    group: Arc<ConsumerGroupMetadata>,
    /// The receipt that Kafka had once the predecessor was fenced.
    found: Option<i64>,
    batch: KafkaBatch,
}

impl Transactions {
    /// Begins under a new id. It stores a receipt at once, so that having none can only mean that
    /// Kafka has forgotten.
    pub(super) fn begin(target: &Target, task: &Context) -> Result<Self, String> {
        let named = format!("{}-{}", task.topology(), task.component());
        let id = format!("{}-{:016x}", target.kafka.get("transactional.id").unwrap_or(&named), token());
        let batch =
            KafkaBatch { id, topic: target.topic.clone(), after: Some(token()), ..KafkaBatch::default() };
        let mut transactions = Self::open(target, batch)?;
        transactions.commit().map(|()| transactions)
    }

    pub(super) fn open(target: &Target, batch: KafkaBatch) -> Result<Self, String> {
        let mut target = target.clone();
        target.topic.clone_from(&batch.topic);
        let writer = Writer::open(&target, Some(&batch.id))?;
        writer.producer.init_transactions(TIMEOUT).map_err(|error| error.to_string())?;

        let mut config = target.kafka.config(&[], &[])?;
        config
            .set("group.id", &batch.id)
            .set("isolation.level", "read_committed")
            .remove("group.instance.id");
        let consumer: BaseConsumer<_> = client::create(&config, Member::new(&target.kafka))?;
        let (found, _) = start::committed(&consumer, [&batch.receipts()], TIMEOUT)
            .map_err(|error| format!("the offsets of group `{}` cannot be read: {error}", batch.id))?;
        let group = Arc::new(consumer.group_metadata().ok_or("its client has no group")?);
        Ok(Self { writer, group, found: found.into_values().next(), batch })
    }

    pub(super) fn topic(&self) -> &str {
        &self.batch.topic
    }

    /// Writes the restored records unless they have been. The inner error is one that no retry mends.
    pub(super) fn recover(&mut self, target: &Target) -> Result<Result<(), String>, String> {
        let KafkaBatch { topic, records, before, after, .. } = &self.batch;
        let written = match (self.found, target.assume_written) {
            (found, _) if found == *after => true,
            (found, _) if found == *before => false,
            (None, _) if records.is_empty() => true,
            (None, Some(written)) => written,
            (None, None) => {
                return Ok(Err(format!(
                    "it no longer knows whether the last checkpoint's {} records are in topic `{topic}`, because \
                     a group's offsets expire, by default after a week: say which with `assume_written`. After \
                     an orderly stop they are",
                    records.len()
                )));
            }
            (Some(_), _) => {
                return Ok(Err(format!(
                    "topic `{topic}` has results from after this checkpoint, which it would write again: the \
                     state directory is an old copy, or another copy of it is in use"
                )));
            }
        };
        if written {
            self.batch.records = Arc::default();
        }
        self.batch.before = self.found;
        self.commit().map(Ok)
    }

    /// Makes `records` the batch that the next commit writes.
    pub(super) fn seal(&mut self, records: Arc<Vec<Outgoing>>) -> KafkaBatch {
        if !records.is_empty() {
            self.batch.after = Some(token());
        }
        self.batch.records = records;
        self.batch.clone()
    }

    /// librdkafka overstays its timeout for ever if the group's coordinator leaves the cluster's
    /// metadata, so another thread makes the call. One that is left behind commits nothing.
    fn send_receipt(&self, receipt: i64) -> Result<(), String> {
        let (producer, group, place) =
            (self.writer.producer.clone(), Arc::clone(&self.group), self.batch.receipts());
        let (done, result) = std::sync::mpsc::channel();
        let send = move || {
            let list = start::list([(&place, Offset::Offset(receipt))]);
            done.send(list.and_then(|list| producer.send_offsets_to_transaction(&list, &group, TIMEOUT)))
                .is_ok()
        };
        std::thread::Builder::new().spawn(send).map_err(|error| error.to_string())?;
        let sent = result.recv_timeout(TIMEOUT).map_err(|_| format!("no answer within {TIMEOUT:?}"))?;
        sent.map_err(|error| error.to_string())
    }

    pub(super) fn commit(&mut self) -> Result<(), String> {
        let Some(receipt) = self.batch.after.filter(|_| self.batch.after != self.batch.before) else {
            return Ok(());
        };
        let (producer, count) = (&self.writer.producer, self.batch.records.len());
        let failed = |problem: &dyn std::fmt::Display| {
            format!("{count} records are unconfirmed, and stay in the checkpoint: {problem}")
        };
        producer.begin_transaction().map_err(|error| failed(&error))?;
        let mut records = self.batch.records.iter();
        let sent = records.try_for_each(|record| self.writer.send(record, None, || {}));
        self.writer.drain().and(sent).map_err(|problem| failed(&problem))?;
        self.send_receipt(receipt).map_err(|problem| failed(&problem))?;
        producer.commit_transaction(TIMEOUT).map_err(|error| failed(&error))?;
        (self.batch.before, self.batch.records) = (self.batch.after, Arc::default());
        Ok(())
    }
}
