//! The Kafka and Redis connectors, against real servers. Tests that stop one start their own.
//!
//! ```sh
//! scripts/services start kafka && eval "$(scripts/services env)"
//! cargo test -p storm-tests -F kafka,redis --test servers -- --ignored
//! ```
//!
//! `LONG_FAULT_RUNS=1` kills programs more often.

#![cfg(any(feature = "kafka", feature = "redis"))]

#[cfg(feature = "kafka")]
mod kafka_connection;
#[cfg(feature = "kafka")]
mod kafka_crashes;
#[cfg(feature = "kafka")]
mod kafka_groups;
#[cfg(feature = "kafka")]
mod kafka_sink;
#[cfg(feature = "kafka")]
mod kafka_spout;
mod probe;
#[cfg(feature = "redis")]
mod redis_bolts;
#[cfg(feature = "redis")]
mod redis_spout;
mod support;
