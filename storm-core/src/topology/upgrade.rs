//! What becomes of stored state when a later program resumes from it.
//!
//! Every snapshot records the number of its program's last upgrade, and only later ones are applied
//! to it. That is what makes each happen once, however long it stays in the program.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use super::Topology;
use crate::component::State;
use crate::tuple::batch::Batch;
use crate::tuple::{Field, Key, Kind, codec, key, stored};

type Convert = Arc<dyn Fn(&[u8], &mut Vec<u8>) -> Result<(), String> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Change {
    Rename(String),
    Drop,
    /// With the name of the new type.
    Keyed(String, Convert),
    Saved(String, Convert),
    /// `convert` works on keys of that one field.
    Key {
        position: usize,
        from: Field,
        to: Field,
        convert: Convert,
    },
}

/// The changes that one deploy makes to stored state, for [`Topology::upgrade`].
///
/// They are made in order, once, when a run resumes from a snapshot that has not had them.
#[derive(Clone)]
#[must_use]
pub struct Upgrade {
    pub(crate) version: u32,
    /// Each with the name of its component.
    pub(crate) changes: Vec<(String, Change)>,
}

fn converter<Old: Serialize + DeserializeOwned, New: State>(
    convert: impl Fn(Old) -> New + Send + Sync + 'static,
) -> Convert {
    Arc::new(move |old, new| {
        let old = stored::decode(old)
            .map_err(|error| format!("it does not read as `{}`: {error}", codec::type_name::<Old>()))?;
        codec::encode(&convert(old), new)
    })
}

impl Upgrade {
    /// Takes state to this version. State starts at version 0, so the first upgrade is to 1.
    pub fn to(version: u32) -> Self {
        Self { version, changes: Vec::new() }
    }

    fn with(mut self, component: &str, change: Change) -> Self {
        self.changes.push((component.to_owned(), change));
        self
    }

    /// Gives the state of the component that was called `from` to the one called `to`.
    pub fn rename(self, from: &str, to: &str) -> Self {
        self.with(from, Change::Rename(to.to_owned()))
    }

    /// Forgets a component's state. If it is still in the topology, it starts as a new one does: a
    /// bolt with nothing, and a spout from the beginning of its input.
    pub fn drop_state(self, component: &str) -> Self {
        self.with(component, Change::Drop)
    }

    /// Converts each key's `#[state]`. `Old` must have the fields of the stored type, under any name.
    pub fn migrate<Old: Serialize + DeserializeOwned, New: State>(
        self,
        bolt: &str,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        self.with(bolt, Change::Keyed(codec::type_name::<New>(), converter(convert)))
    }

    /// Converts what each of a component's tasks returned from `save`.
    pub fn migrate_saved<Old: Serialize + DeserializeOwned, New: State>(
        self,
        component: &str,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        self.with(component, Change::Saved(codec::type_name::<New>(), converter(convert)))
    }

    /// Converts one of a bolt's `#[key]` fields, counted from 0, which may then have any name. Text is
    /// `String`. No two keys may become one.
    pub fn migrate_key<Old: Key, New: Key>(
        self,
        bolt: &str,
        position: usize,
        convert: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        let (from, to) = (Field::new::<Old>(""), Field::new::<New>(""));
        let kinds = (from.kind, to.kind);
        let convert: Convert = Arc::new(move |old, new| {
            let old = if kinds.0 == Kind::Serde {
                stored::decode(old)?
            } else {
                key::decode(old, &[kinds.0], &mut Vec::new())?
            };
            let mut batch = Batch::new(1, 1);
            batch.push(|row| row.value(0, &convert(old)));
            key::encode(&batch, &[0], &[kinds.1], 0, new);
            batch.error.map_or(Ok(()), Err)
        });
        self.with(bolt, Change::Key { position, from, to, convert })
    }
}

impl Topology {
    /// Says how state that an earlier program left is to be changed for this one. Add upgrades in
    /// ascending order, and leave them in: each is applied only to state from before it.
    pub fn upgrade(mut self, upgrade: Upgrade) -> Self {
        let (last, version) = (self.state_version(), upgrade.version);
        if version <= last {
            self.mistakes.push(format!("`Upgrade::to({version})` must have a higher number than {last}"));
        }
        self.upgrades.push(upgrade);
        self
    }

    /// The number of its last upgrade, or 0.
    pub(crate) fn state_version(&self) -> u32 {
        self.upgrades.last().map_or(0, |upgrade| upgrade.version)
    }
}
