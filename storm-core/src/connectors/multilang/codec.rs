//! The protocol's messages. Each is JSON, followed by a line `end`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// The longest message, in bytes.
pub const MAX_MESSAGE: usize = 64 << 20;

/// What the parent opens with.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Handshake {
    /// The topology's configuration.
    #[serde(default)]
    pub conf: BTreeMap<String, Value>,
    /// Where the child leaves an empty file named after its process id.
    #[serde(rename = "pidDir")]
    pub pid_dir: std::path::PathBuf,
    /// The child's place in the topology.
    pub context: TaskContext,
}

/// The part of Storm's topology context that crosses the protocol.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskContext {
    /// The child's task id.
    pub taskid: i64,
    /// Its component.
    pub componentid: String,
    /// The component of every task.
    #[serde(rename = "task->component")]
    pub components: BTreeMap<i64, String>,
    /// The streams that it emits.
    pub streams: Vec<String>,
    /// Their fields.
    #[serde(rename = "stream->outputfields")]
    pub outputs: BTreeMap<String, Vec<String>>,
    /// The fields of its inputs, by component and stream.
    #[serde(rename = "source->stream->fields")]
    pub inputs: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

/// A tuple for a bolt, or a heartbeat or tick.
#[derive(Debug, Serialize, Deserialize)]
pub struct Input<T = Vec<Box<RawValue>>> {
    /// What the child acks and anchors to.
    pub id: Value,
    /// The sender. Storm gives a heartbeat none.
    #[serde(default)]
    pub comp: Option<String>,
    /// Its stream.
    pub stream: String,
    /// Its task, or -1.
    pub task: i64,
    /// The values.
    pub tuple: T,
}

/// The stream of the tuples that a bolt answers with `sync`.
pub const HEARTBEAT: &str = "__heartbeat";
/// The stream of ticks.
pub const TICK: &str = "__tick";

/// What a message asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    /// To a spout: emit if you can.
    Next,
    /// To a spout.
    Activate,
    /// To a spout.
    Deactivate,
    /// To a spout, or from a bolt.
    Ack,
    /// To a spout, or from a bolt.
    Fail,
    /// From a child.
    Emit,
    /// From a child.
    Log,
    /// From a child. It only reports.
    Error,
    /// From a child.
    Metrics,
    /// From a child: it has done all that it was sent.
    #[default]
    Sync,
}

/// A command to a spout, or anything from a child after its process id.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Message {
    /// What it asks for.
    pub command: Verb,
    /// The tuple to ack or fail, or a spout's id for the one that it emits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    /// An emit's values, as an array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuple: Option<Box<RawValue>>,
    /// An emit's stream, unless it is `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    /// A direct emit's task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<usize>,
    /// A bolt's anchors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchors: Option<Vec<Value>>,
    /// Unless this is `false`, an emit that is not direct is answered with its receivers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub need_task_ids: Option<bool>,
    /// The text of a log or error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub msg: Option<String>,
    /// A log's level, from 0 (trace) to 4 (error).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<u8>,
}

impl Message {
    /// A message with nothing but its verb.
    pub fn new(command: Verb) -> Self {
        Self { command, ..Self::default() }
    }

    /// A message about the tuple with this id.
    pub fn about(command: Verb, id: Value) -> Self {
        Self { id: Some(id), ..Self::new(command) }
    }

    /// A report of an error.
    pub fn error(text: impl ToString) -> Self {
        Self { msg: Some(text.to_string()), ..Self::new(Verb::Error) }
    }
}

/// A child's answer to the handshake.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pid {
    /// Its process id.
    pub pid: u32,
}

/// Writes a message, and does not flush.
///
/// # Errors
/// Writing fails.
pub fn write(mut writer: impl Write, message: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut writer, message)?;
    writer.write_all(b"\nend\n")
}

/// Reads the next message, or `None` at the end of input.
///
/// # Errors
/// Reading fails, or what comes is too long, cut short, or not a `T`. The error quotes it.
pub fn read<T: DeserializeOwned>(reader: &mut impl BufRead) -> io::Result<Option<T>> {
    let mut text = Vec::new();
    let refuse = |text: &[u8], problem: &dyn std::fmt::Display| {
        let quote = String::from_utf8_lossy(&text[..text.len().min(400)]);
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("{:?} is not a multilang message: {problem}", quote.trim()),
        )
    };
    loop {
        let start = text.len();
        let read = reader.by_ref().take((MAX_MESSAGE + 1 - start) as u64).read_until(b'\n', &mut text)?;
        if text[start..].trim_ascii() == b"end" {
            let json = &text[..start];
            return serde_json::from_slice(json).map(Some).map_err(|error| refuse(json, &error));
        }
        match text.trim_ascii_start().first() {
            None if read == 0 => return Ok(None),
            None => text.clear(),
            // A stray print is reported at once, since no `end` may ever follow it.
            Some(first) if !b"{[".contains(first) => return Err(refuse(&text, &"it is not JSON")),
            _ if text.len() > MAX_MESSAGE => return Err(refuse(&text, &"it is longer than 64 MiB")),
            _ if read == 0 => return Err(refuse(&text, &"it is cut short")),
            _ => {}
        }
    }
}

/// As a child: reads the handshake and answers it.
///
/// # Errors
/// No handshake comes, or the process id cannot be written.
pub fn accept(reader: &mut impl BufRead, mut writer: impl Write) -> io::Result<Handshake> {
    let handshake: Handshake = read(reader)?.ok_or_else(|| io::Error::other("Storm sent no handshake"))?;
    let pid = std::process::id();
    std::fs::write(handshake.pid_dir.join(pid.to_string()), "")?;
    write(&mut writer, &Pid { pid })?;
    writer.flush().map(|()| handshake)
}
