//! A snapshot as JSON, for people and their tools. It needs none of the types that wrote it.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};

use super::directory::{self, Found};
use crate::runtime::Error;
use crate::runtime::snapshot::{ComponentState, Entry};
use crate::tuple::{Kind, key, stored};

/// Writes the newest whole snapshot of a state directory to `out` as JSON. It takes no lock and
/// changes nothing, so it can be used beside a running job. `docs/state.md` shows the layout.
///
/// # Errors
/// The directory has no whole snapshot, or `out` cannot be written to.
pub fn print_snapshot(directory: impl AsRef<Path>, out: impl Write) -> Result<(), Error> {
    #[derive(Serialize)]
    struct Printed<'a> {
        topology: &'a str,
        checkpoint: u64,
        version: u32,
        finished: bool,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        damaged: Vec<String>,
        components: BTreeMap<&'a str, Component<'a>>,
    }

    let directory = directory.as_ref();
    let Some(Found { topology, snapshot, damaged, .. }) = directory::find(directory)? else {
        return Err(directory::refuse(directory, "it has no snapshot"));
    };
    let stateful = snapshot.components.iter().filter(|(_, state)| state.shape.is_stateful());
    let printed = Printed {
        topology: &topology,
        checkpoint: snapshot.number,
        version: snapshot.version,
        finished: snapshot.finished,
        damaged,
        components: stateful.map(|(name, state)| (name.as_str(), Component(state))).collect(),
    };
    let mut out = BufWriter::new(out);
    let written = serde_json::to_writer_pretty(&mut out, &printed).map_err(Into::into);
    written
        .and_then(|()| writeln!(out))
        .and_then(|()| out.flush())
        .map_err(|error| Error::System(format!("cannot print the snapshot: {error}")))
}

struct Component<'a>(&'a ComponentState);

impl Serialize for Component<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ComponentState { shape, tasks, .. } = self.0;
        let mut map = serializer.serialize_map(None)?;
        if let Some(watermark) = tasks.iter().map(|task| task.watermark).max().filter(|&time| time > i64::MIN)
        {
            map.serialize_entry("watermark", &watermark)?;
        }
        if let Some(name) = &shape.own {
            map.serialize_entry("saved_type", name)?;
            map.serialize_entry("saved", &tasks.iter().map(|task| Encoded(&task.own)).collect::<Vec<_>>())?;
        }
        if let Some(name) = &shape.keyed {
            map.serialize_entry("state_type", name)?;
            map.serialize_entry("keys", &Keys(self.0))?;
        }
        map.end()
    }
}

/// Streamed, because there may be millions.
struct Keys<'a>(&'a ComponentState);

impl Serialize for Keys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kinds = self.0.shape.kinds();
        let entries = self.0.tasks.iter().flat_map(|task| Entry::all(&task.keyed));
        serializer.collect_seq(entries.map(|entry| Key { entry, kinds: &kinds }))
    }
}

struct Key<'a> {
    entry: Result<Entry<'a>, String>,
    kinds: &'a [Kind],
}

impl Serialize for Key<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entry = self.entry.as_ref().map_err(S::Error::custom)?;
        let mut key = Vec::new();
        key::to_value(entry.key, self.kinds, &mut key).map_err(S::Error::custom)?;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("key", &Encoded(&key))?;
        map.serialize_entry("state", &Encoded(entry.state))?;
        for (name, at) in ["event_timer", "clock_timer", "expiry"].into_iter().zip(entry.timers) {
            at.map(|at| map.serialize_entry(name, &at)).transpose()?;
        }
        map.end()
    }
}

struct Encoded<'a>(&'a [u8]);

impl Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        to_json(stored::parse(self.0).map_err(S::Error::custom)?).serialize(serializer)
    }
}

/// What JSON lacks becomes text: a map's key that is not text, and a number that is not finite.
fn to_json(value: rmpv::Value) -> serde_json::Value {
    use rmpv::Value;
    match value {
        Value::Nil => serde_json::Value::Null,
        Value::Boolean(value) => value.into(),
        Value::Integer(number) => number.as_u64().map_or_else(|| number.as_i64().into(), Into::into),
        Value::F32(number) => to_json(Value::F64(number.into())),
        Value::F64(number) if number.is_finite() => number.into(),
        Value::F64(number) => number.to_string().into(),
        Value::String(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        Value::Binary(bytes) | Value::Ext(_, bytes) => bytes.into(),
        Value::Array(items) => items.into_iter().map(to_json).collect(),
        Value::Map(entries) => {
            let name = |key| match to_json(key) {
                serde_json::Value::String(text) => text,
                other => other.to_string(),
            };
            entries.into_iter().map(|(key, value)| (name(key), to_json(value))).collect()
        }
    }
}
