//! A checkpoint in memory: every component's tasks, with their state still encoded.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::topology::plan::Plan;
use crate::tuple::{Field, Kind};

#[derive(Debug, Clone, Default)]
pub(crate) struct Snapshot {
    /// From 1, ascending.
    pub(crate) number: u64,
    /// The run ended and its sinks committed what `finish` emitted. Other components' state is
    /// from before `finish`, so that a later run can carry on from it.
    pub(crate) finished: bool,
    /// The number of the last upgrade that its program knew, or 0.
    pub(crate) version: u32,
    pub(crate) components: BTreeMap<String, ComponentState>,
}

/// What a component's state looks like, as far as a later program must match it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) key: Vec<KeyField>,
    /// The positions in the key that placed it on a task.
    pub(crate) placed_by: Vec<usize>,
    /// The type name of its `#[state]`.
    pub(crate) keyed: Option<String>,
    /// The type name of what `save` returns.
    #[serde(rename = "saved")]
    pub(crate) own: Option<String>,
}

impl Shape {
    pub(crate) fn of(plan: &Plan, node: usize) -> Self {
        let description = &plan.node(node).description;
        Self {
            key: description.key().into_iter().map(KeyField::of).collect(),
            placed_by: plan.nodes[node].placed_by.clone(),
            keyed: description.keyed_state.clone(),
            own: description.task_state.clone(),
        }
    }

    pub(crate) fn is_stateful(&self) -> bool {
        self.keyed.is_some() || self.own.is_some()
    }

    pub(crate) fn kinds(&self) -> Vec<Kind> {
        self.key.iter().map(|field| field.kind).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyField {
    /// `None` once it has been migrated, when any name will do.
    pub(crate) name: Option<String>,
    pub(crate) kind: Kind,
    #[serde(rename = "type")]
    pub(crate) type_name: String,
}

impl KeyField {
    pub(crate) fn of(field: &Field) -> Self {
        Self { name: Some(field.name.to_owned()), kind: field.kind, type_name: field.type_name.clone() }
    }

    /// The name counts, or totals by `user` would carry on as totals by `item`.
    pub(crate) fn fits(&self, now: &Self) -> bool {
        (self.kind, &self.type_name) == (now.kind, &now.type_name)
            && (self.name.is_none() || self.name == now.name)
    }
}

impl fmt::Display for KeyField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name.as_deref().unwrap_or("_"), self.type_name)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ComponentState {
    pub(crate) shape: Shape,
    /// It was added after its run had finished, and has yet to get what `finish` emits.
    pub(crate) newcomer: bool,
    /// By task index. A component that has no state and marks no event time has none.
    pub(crate) tasks: Vec<Arc<TaskState>>,
}

#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct TaskState {
    pub(crate) watermark: i64,
    /// The latest event time that it has marked.
    pub(crate) marked: Option<i64>,
    /// What `save` returned.
    pub(crate) own: Vec<u8>,
    /// An [`Entry`] for each key.
    pub(crate) keyed: Vec<u8>,
}

/// One key's state. In bytes: the key's length (`u32`) and the key; a byte with a bit for each
/// kind of timer that is set, and their times (`i64`); the state's length (`u32`) and the state.
/// Numbers are little-endian.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) key: &'a [u8],
    /// By [`TimerKind`](crate::component::TimerKind).
    pub(crate) timers: [Option<i64>; 3],
    pub(crate) state: &'a [u8],
    /// The whole entry.
    pub(crate) bytes: &'a [u8],
}

impl<'a> Entry<'a> {
    /// Appends an entry whose state `encode` appends.
    #[inline]
    pub(crate) fn write(
        bytes: &mut Vec<u8>,
        key: &[u8],
        timers: [Option<i64>; 3],
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
    ) -> Result<(), String> {
        bytes.extend_from_slice(&(key.len() as u32).to_le_bytes());
        bytes.extend_from_slice(key);
        bytes.push(timers.iter().rev().fold(0, |set, timer| set << 1 | u8::from(timer.is_some())));
        timers.iter().flatten().for_each(|at| bytes.extend_from_slice(&at.to_le_bytes()));
        bytes.extend_from_slice(&[0; 4]);
        let start = bytes.len();
        encode(bytes)?;
        let len =
            u32::try_from(bytes.len() - start).map_err(|_| "one key's state is past the limit of 4 GiB")?;
        bytes[start - 4..start].copy_from_slice(&len.to_le_bytes());
        Ok(())
    }

    fn read(rest: &mut &'a [u8]) -> Option<Self> {
        fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
            let len = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            rest.split_off(..len as usize)
        }
        let all = *rest;
        let key = counted(rest)?;
        let set = *rest.split_off_first()?;
        let mut timers = [None; 3];
        for (_, timer) in timers.iter_mut().enumerate().filter(|(kind, _)| set >> kind & 1 == 1) {
            *timer = Some(i64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?));
        }
        let state = counted(rest)?;
        Some(Self { key, timers, state, bytes: &all[..all.len() - rest.len()] })
    }

    /// The entries in `bytes`, ending with an error if the last is cut short.
    pub(crate) fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Result<Self, String>> {
        std::iter::from_fn(move || {
            (!bytes.is_empty()).then(|| {
                Self::read(&mut bytes).ok_or_else(|| {
                    bytes = &[];
                    "a key's state is cut short".to_owned()
                })
            })
        })
    }
}
