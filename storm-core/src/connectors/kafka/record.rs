//! Records as a decoder reads them and as an encoder writes them.

use std::cell::OnceCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rdkafka::message::{BorrowedMessage, Headers, Message, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use rdkafka::util::IntoOpaque;
use serde::{Deserialize, Serialize};

use crate::connectors::json;
use crate::tuple;

/// One of a record's headers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Its name, which may repeat.
    pub name: String,
    /// Its value.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
}

/// A record whose value is UTF-8, as [`Source::text`](super::Source::text) emits it.
#[tuple]
pub struct Text {
    /// The value.
    pub text: &str,
    /// The record has no value, so `text` is empty.
    pub tombstone: bool,
    /// The key, which is empty if there is none.
    pub key: &[u8],
    /// The headers, in order.
    pub headers: Vec<Header>,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// Its topic.
    pub topic: &str,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
}

/// Any record, as [`Source::bytes`](super::Source::bytes) emits it.
#[tuple]
pub struct Bytes {
    /// The value.
    pub value: &[u8],
    /// The record has no value, so `value` is empty.
    pub tombstone: bool,
    /// The key, which is empty if there is none.
    pub key: &[u8],
    /// The headers, in order.
    pub headers: Vec<Header>,
    /// Milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// Its topic.
    pub topic: &str,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
}

/// A record that a spout has read.
#[derive(Debug)]
pub struct Record<'a> {
    /// Its value, or `None` for a tombstone.
    pub value: Option<&'a [u8]>,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its headers, in order.
    pub headers: &'a [Header],
    /// Milliseconds since the Unix epoch, or -1 if its producer gave none.
    pub timestamp: i64,
    /// Its topic.
    pub topic: &'a str,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    pub(super) has_bad_header: bool,
    unescaped: OnceCell<serde_json::Value>,
}

impl Record<'_> {
    /// The value, read as JSON. Fields may be `&str`, whether or not their text has escapes.
    ///
    /// # Errors
    /// The value is not JSON, or does not fit `T`.
    #[inline]
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, String> {
        json::decode(self.value.unwrap_or_default(), &self.unescaped)
    }

    /// The value as text, which is empty for a tombstone.
    ///
    /// # Errors
    /// The value is not UTF-8.
    pub fn text(&self) -> Result<&str, String> {
        std::str::from_utf8(self.value.unwrap_or_default())
            .map_err(|error| format!("it is not UTF-8: {error}"))
    }

    /// The value of the last header called `name`.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|header| header.name == name)?.value.as_deref()
    }
}

struct Slot {
    offset: i64,
    timestamp: i64,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    /// `None` if a name is not UTF-8.
    headers: Option<Range<usize>>,
}

/// Consecutive records of one partition, on their way from the reader to the spout.
#[derive(Default)]
pub(super) struct Chunk {
    slots: Vec<Slot>,
    bytes: Vec<u8>,
    headers: Vec<Header>,
}

impl Chunk {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.slots.len() >= 1024 || self.bytes.len() >= 128 << 10
    }

    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.bytes.clear();
        self.bytes.shrink_to(256 << 10);
        self.headers.clear();
    }

    pub(super) fn push(&mut self, message: &BorrowedMessage<'_>) {
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        let (key, value) = (message.key().map(&mut keep), message.payload().map(&mut keep));
        let first = self.headers.len();
        let readable = message.headers().is_none_or(|headers| {
            let headers = headers.iter().map(|header| Header {
                name: header.key.to_owned(),
                value: header.value.map(<[u8]>::to_vec),
            });
            // rdkafka panics on a name that is not UTF-8.
            catch_unwind(AssertUnwindSafe(|| self.headers.extend(headers))).is_ok()
        });
        let (offset, timestamp) = (message.offset(), message.timestamp().to_millis().unwrap_or(-1));
        self.slots.push(Slot {
            offset,
            timestamp,
            key,
            value,
            headers: readable.then_some(first..self.headers.len()),
        });
    }

    #[inline]
    pub(super) fn get<'a>(&'a self, index: usize, topic: &'a str, partition: i32) -> Record<'a> {
        let slot = &self.slots[index];
        Record {
            value: slot.value.clone().map(|value| &self.bytes[value]),
            key: slot.key.clone().map(|key| &self.bytes[key]),
            headers: &self.headers[slot.headers.clone().unwrap_or_default()],
            timestamp: slot.timestamp,
            topic,
            partition,
            offset: slot.offset,
            has_bad_header: slot.headers.is_none(),
            unescaped: OnceCell::new(),
        }
    }
}

/// The record that a sink will write for a tuple. One that is given no value is a tombstone.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outgoing {
    #[serde(rename = "k", with = "serde_bytes")]
    key: Option<Vec<u8>>,
    #[serde(rename = "v", with = "serde_bytes")]
    pub(super) value: Option<Vec<u8>>,
    #[serde(rename = "h", default, skip_serializing_if = "Vec::is_empty")]
    headers: Vec<Header>,
    #[serde(rename = "t", default, skip_serializing_if = "Option::is_none")]
    timestamp: Option<i64>,
}

impl Outgoing {
    /// Sets its key, which picks the partition that Java clients would.
    pub fn key(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.key = Some(key.as_ref().to_vec());
        self
    }

    /// Sets its value.
    pub fn value(&mut self, value: impl Into<Vec<u8>>) -> &mut Self {
        self.value = Some(value.into());
        self
    }

    /// Adds a header.
    pub fn header(&mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> &mut Self {
        self.headers.push(Header { name: name.into(), value: Some(value.as_ref().to_vec()) });
        self
    }

    /// Sets its timestamp, in milliseconds since the Unix epoch. The default is when it is written.
    pub fn timestamp(&mut self, timestamp: i64) -> &mut Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// No less than its size in a request.
    pub(super) fn size(&self) -> usize {
        let len = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers = self.headers.iter().map(|header| 10 + header.name.len() + len(&header.value));
        128 + len(&self.key) + len(&self.value) + headers.sum::<usize>()
    }

    pub(super) fn to<'a, D: IntoOpaque>(
        &'a self,
        topic: &'a str,
        opaque: D,
    ) -> BaseRecord<'a, [u8], [u8], D> {
        let headers = (!self.headers.is_empty()).then(|| {
            self.headers.iter().fold(OwnedHeaders::new(), |all, Header { name, value }| {
                all.insert(rdkafka::message::Header { key: name, value: value.as_deref() })
            })
        });
        BaseRecord {
            key: self.key.as_deref(),
            payload: self.value.as_deref(),
            timestamp: self.timestamp,
            headers,
            ..BaseRecord::with_opaque_to(topic, opaque)
        }
    }
}
