//! Spouts on Redis streams and lists, and bolts that store and look up. Start from [`Redis`];
//! `docs/redis.md` is the manual.
//!
//! An entry stays pending in Redis until its tuple is acked or, with checkpoints, in a durable one.
//! A bolt acks an input only once Redis has replied to it.

mod link;
mod lookup;
mod pipeline;
mod reader;
mod source;
mod spout;
mod store;

pub use link::Redis;
pub use lookup::{Query, RedisLookup};
pub use source::{Entry, Source, Text};
pub use spout::RedisSpout;
pub use store::{RedisStore, Writes};
