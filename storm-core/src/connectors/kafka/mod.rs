//! A spout and a sink for Apache Kafka. Start from [`Kafka`]; `docs/kafka.md` is the manual.
//!
//! An offset is committed only when all before it is acked or, with checkpoints, in a durable one.
//! With checkpoints the sink writes only what a durable one holds, and writes that once.

mod client;
mod member;
mod pending;
mod reader;
mod record;
mod sink;
mod source;
mod spout;
mod start;
mod transaction;
mod writer;

pub use client::Kafka;
pub use record::{Bytes, Header, Outgoing, Record, Text};
pub use sink::{KafkaSink, Target};
pub use source::Source;
pub use spout::KafkaSpout;
pub use start::Start;
