//! Applies a topology's upgrades to a snapshot, in memory. The files are left as they are, so a
//! deploy that fails before its first checkpoint has changed nothing.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Error;
use super::snapshot::{ComponentState, Entry, KeyField, Snapshot};
use super::tasks::panic_text;
use crate::topology::Topology;
use crate::topology::upgrade::Change;
use crate::tuple::{Field, Kind, key};

pub(super) fn apply(topology: &Topology, snapshot: &mut Snapshot) -> Result<(), Error> {
    let (stored, known, number) = (snapshot.version, topology.state_version(), snapshot.number);
    if stored > known {
        return Err(Error::State(format!(
            "cannot resume from checkpoint {number}: its state is at version {stored}, and this program knows \
             versions up to {known}. Run the later program, or, if this is it, keep `.upgrade(Upgrade::to({stored}))` in it"
        )));
    }
    for upgrade in topology.upgrades.iter().filter(|upgrade| upgrade.version > stored) {
        for (name, change) in &upgrade.changes {
            let changed = catch_unwind(AssertUnwindSafe(|| make(topology, snapshot, name, change)));
            changed
                .unwrap_or_else(|panic| Err(format!("the conversion panicked: {}", panic_text(&*panic))))
                .map_err(|problem| {
                    let version = upgrade.version;
                    Error::State(format!(
                        "`Upgrade::to({version})` cannot change `{name}` in checkpoint {number}: {problem}"
                    ))
                })?;
        }
    }
    Ok(())
}

fn make(topology: &Topology, snapshot: &mut Snapshot, name: &str, change: &Change) -> Result<(), String> {
    let Some(mut state) = snapshot.components.remove(name) else {
        // It may have been added in a deploy that this directory never saw.
        let now = if let Change::Rename(to) = change { to } else { name };
        if topology.position(now).is_ok() && !snapshot.components.contains_key(now) {
            return Ok(());
        }
        let names: Vec<_> = snapshot.components.keys().map(|name| format!("`{name}`")).collect();
        return Err(format!("there is no such component; the checkpoint has {}", names.join(", ")));
    };
    let mut name = name;
    match change {
        Change::Drop => return Ok(()),
        Change::Rename(to) if snapshot.components.get(to).is_some_and(|other| other.shape.is_stateful()) => {
            return Err(format!(
                "`{to}` has state of its own: call `.drop_state(\"{to}\")` or rename it first"
            ));
        }
        Change::Rename(to) => name = to,
        Change::Keyed(new, convert) => {
            state
                .shape
                .keyed
                .replace(new.clone())
                .ok_or("it has no `#[state]`; `migrate_saved` converts what `save` returned")?;
            rewrite(&mut state, |entry, bytes| {
                Entry::write(bytes, entry.key, entry.timers, |bytes| convert(entry.state, bytes))
            })?;
        }
        Change::Saved(new, convert) => {
            state.shape.own.replace(new.clone()).ok_or("it saved nothing; `migrate` converts `#[state]`")?;
            for task in state.tasks.iter_mut().map(Arc::make_mut) {
                convert(&std::mem::take(&mut task.own), &mut task.own)?;
            }
        }
        Change::Key { position, from, to, convert } => {
            convert_key(&mut state, *position, from, to, &**convert)?
        }
    }
    snapshot.components.insert(name.to_owned(), state);
    Ok(())
}

/// Replaces each key's entry with what `write` appends.
fn rewrite(
    state: &mut ComponentState,
    mut write: impl FnMut(Entry<'_>, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    state.tasks.iter_mut().map(Arc::make_mut).try_for_each(|task| {
        Entry::all(&std::mem::take(&mut task.keyed)).try_for_each(|entry| write(entry?, &mut task.keyed))
    })
}

fn convert_key(
    state: &mut ComponentState,
    position: usize,
    from: &Field,
    to: &Field,
    convert: impl Fn(&[u8], &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    let kinds = state.shape.kinds();
    let field = state.shape.key.get_mut(position).filter(|_| state.shape.keyed.is_some());
    let field = field.ok_or_else(|| format!("its `#[state]` has no key field at position {position}"))?;
    if field.kind != from.kind || from.kind != Kind::Serde && field.type_name != from.type_name {
        return Err(format!("that key field is `{field}`, not a `{}`", from.type_name));
    }
    *field = KeyField { name: None, ..KeyField::of(to) };
    let mut seen = HashSet::new();
    rewrite(state, |entry, bytes| {
        let (mut new, mut before, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (_, part)) in key::parts(entry.key, &kinds).enumerate() {
            let last = at + 1 == kinds.len();
            if at == position {
                part.append(true, &mut before);
                convert(&before, &mut after)?;
                key::parts(&after, &[to.kind]).for_each(|(_, part)| part.append(last, &mut new));
            } else {
                part.append(last, &mut new);
            }
        }
        Entry::write(bytes, &new, entry.timers, |bytes| {
            bytes.extend_from_slice(entry.state);
            Ok(())
        })?;
        if seen.insert(new) { Ok(()) } else { Err("two of its keys would become one".to_owned()) }
    })
}
