//! The sink: it acks a tuple when Kafka has its record or, with checkpoints, when one holds it.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::transaction::{KafkaBatch, Transactions};
use super::writer::Writer;
use super::{Kafka, Outgoing};
use crate::{Context, Held, Out, Saved, Tuple, bolt};

type Encoder<T> = Box<dyn FnMut(&<T as Tuple>::At<'_>, &mut Outgoing) -> Result<(), String>>;

/// A topic to write. Choosing an encoder makes it a sink.
#[derive(Debug, Clone)]
#[must_use]
pub struct Target {
    pub(super) kafka: Kafka,
    pub(super) topic: String,
    transactions: bool,
    pub(super) assume_written: Option<bool>,
}

impl Target {
    pub(super) fn new(kafka: Kafka, topic: String) -> Self {
        Self { kafka, topic, transactions: true, assume_written: None }
    }

    /// Writes at once even with checkpoints, so that a crash may repeat records.
    pub fn at_least_once(self) -> Self {
        Self { transactions: false, ..self }
    }

    /// Says whether the last checkpoint's records were written, for a run that resumes after Kafka
    /// has forgotten. Without it such a run is refused.
    pub fn assume_written(self, written: bool) -> Self {
        Self { assume_written: Some(written), ..self }
    }

    /// Writes each tuple as a JSON object. `T` derives `Serialize`.
    pub fn json<T: Tuple + 'static>(self) -> KafkaSink<T>
    where
        for<'a> T::At<'a>: Serialize,
    {
        self.encode::<T, _>(|tuple, record| serde_json::to_vec(tuple).map(|json| record.value = Some(json)))
    }

    /// Writes the record that `encoder` fills in. An error fails the tuple.
    pub fn encode<T: Tuple + 'static, E: Display>(
        self,
        mut encoder: impl FnMut(&T::At<'_>, &mut Outgoing) -> Result<(), E> + 'static,
    ) -> KafkaSink<T> {
        KafkaSink {
            largest: self.kafka.number("message.max.bytes", 1_000_000) as usize,
            patience: Writer::patience(&self.kafka),
            target: self,
            encoder: Box::new(move |tuple, record| {
                encoder(tuple, record).map_err(|error| format!("{error:#}"))
            }),
            restored: Vec::new(),
            output: Output::Closed,
        }
    }
}

enum Output {
    Closed,
    Direct(Writer),
    /// With the records since the last barrier.
    Transactional(Box<Transactions>, Vec<Outgoing>),
}

/// Writes a record to Kafka for each tuple of a stream of `T`. A [`Target`] makes one.
pub struct KafkaSink<T: Tuple> {
    target: Target,
    encoder: Encoder<T>,
    largest: usize,
    patience: Duration,
    restored: Vec<KafkaBatch>,
    output: Output,
}

impl<T: Tuple + 'static> KafkaSink<T> {
    /// Adds to each record once it is encoded: `.with(|order, record| record.key(order.user))`.
    #[must_use]
    pub fn with(
        mut self,
        mut add: impl for<'r> FnMut(&T::At<'_>, &'r mut Outgoing) -> &'r mut Outgoing + 'static,
    ) -> Self {
        let mut encoder = self.encoder;
        self.encoder = Box::new(move |tuple, record| {
            encoder(tuple, record)?;
            add(tuple, record);
            Ok(())
        });
        self
    }

    fn connect(&mut self, task: &Context, out: &mut Out<Self>) -> Result<Output, String> {
        let mut kept = None;
        // After a change in the number of tasks there may be none of these, or several.
        for batch in std::mem::take(&mut self.restored).into_iter().filter(|batch| !batch.id.is_empty()) {
            let mut transactions = Transactions::open(&self.target, batch)?;
            if let Err(refusal) = transactions.recover(&self.target)? {
                out.forbid_rollback();
                return Err(refusal);
            }
            kept.get_or_insert(transactions);
        }
        if !(task.checkpoints() && self.target.transactions) {
            return Writer::open(&self.target, None).map(Output::Direct);
        }
        let transactions = match kept.filter(|kept| kept.topic() == self.target.topic) {
            Some(kept) => kept,
            None => Transactions::begin(&self.target, task)?,
        };
        Ok(Output::Transactional(Box::new(transactions), Vec::new()))
    }
}

#[bolt]
impl<T: Tuple + 'static> KafkaSink<T> {
    fn prepare(&mut self, task: &Context, out: &mut Out<Self>) -> Result<(), String> {
        self.output = self.connect(task, out).map_err(|problem| self.target.kafka.explain(problem))?;
        Ok(())
    }

    fn execute(&mut self, #[whole] tuple: T::At<'_>, input: Held, out: &mut Out<Self>) -> Result<(), String> {
        let mut record = Outgoing::default();
        (self.encoder)(&tuple, &mut record)?;
        // Once a checkpoint holds a record, it can no longer be refused.
        if record.size() > self.largest {
            let (size, largest) = (record.size(), self.largest);
            return Err(format!(
                "a record of about {size} bytes is past `message.max.bytes`, which is {largest}"
            ));
        }
        match &mut self.output {
            Output::Closed => Err("it is not connected".to_owned()),
            Output::Direct(writer) => {
                // The producer has a timeout of its own, and a replay beside its tries would only repeat.
                input.extend(self.patience.saturating_mul(2));
                let sent = writer.send(&record, Some(input), || out.extend_timeout(self.patience));
                sent.map_err(|problem| self.target.kafka.explain(problem))
            }
            Output::Transactional(_, records) => {
                records.push(record);
                input.ack();
                Ok(())
            }
        }
    }

    fn save(&mut self) -> KafkaBatch {
        match &mut self.output {
            Output::Transactional(transactions, records) => {
                transactions.seal(Arc::new(std::mem::take(records)))
            }
            _ => KafkaBatch::default(),
        }
    }

    fn restore(&mut self, saved: Saved<KafkaBatch>) {
        self.restored = saved.mine().collect();
    }

    fn commit(&mut self) -> Result<(), String> {
        let Output::Transactional(transactions, _) = &mut self.output else { return Ok(()) };
        transactions.commit().map_err(|problem| self.target.kafka.explain(problem))
    }
}
