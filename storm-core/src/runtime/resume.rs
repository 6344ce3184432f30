//! Deals a snapshot out to the executors of a plan, whose counts may differ from the snapshot's.
//!
//! State that does not fit the plan is refused, with the call that would make it fit. None is
//! dropped or reinterpreted unasked.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::snapshot::{ComponentState, Entry, KeyField, Shape, Snapshot};
use super::{Error, upgrade};
use crate::topology::plan::Plan;
use crate::tuple::key::Part;
use crate::tuple::{Kind, hash, key};

/// One executor's part of a snapshot.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Restored {
    /// The snapshot's number, or 0.
    pub(crate) checkpoint: u64,
    /// The snapshot is of a run that had finished.
    pub(crate) finished: bool,
    pub(crate) watermark: Option<i64>,
    pub(crate) marked: Option<i64>,
    /// What each of the component's old tasks saved.
    pub(crate) own: Option<Arc<[Vec<u8>]>>,
    /// The entries of each of the executor's tasks.
    pub(crate) keyed: Vec<Vec<u8>>,
}

/// Upgrades a snapshot for `plan`, and returns the nodes that had no part in its `finish`.
pub(crate) fn prepare(plan: &Plan, snapshot: &mut Snapshot) -> Result<BTreeSet<usize>, Error> {
    upgrade::apply(&plan.topology, snapshot)?;
    let is_new =
        |&node: &usize| snapshot.components.get(&plan.node(node).name).is_none_or(|state| state.newcomer);
    Ok((0..plan.nodes.len()).filter(is_new).collect())
}

pub(crate) fn deal(plan: &Plan, snapshot: Option<Snapshot>) -> Result<Vec<Restored>, Error> {
    let snapshot = snapshot.unwrap_or_default();
    let mut restored: Vec<_> = plan
        .executors
        .iter()
        .map(|_| Restored { checkpoint: snapshot.number, finished: snapshot.finished, ..Restored::default() })
        .collect();
    let mut refusals = Vec::new();
    for (name, state) in snapshot.components {
        if let Err(problem) = deal_component(plan, &name, &state, &mut restored) {
            refusals.push(format!("cannot resume `{name}` from checkpoint {}: {problem}", snapshot.number));
        }
    }
    if refusals.is_empty() { Ok(restored) } else { Err(Error::State(refusals.join("\n"))) }
}

fn deal_component(
    plan: &Plan,
    name: &str,
    state: &ComponentState,
    restored: &mut [Restored],
) -> Result<(), String> {
    let node = match plan.topology.position(name) {
        Ok(node) => node,
        Err(_) if !state.shape.is_stateful() => return Ok(()),
        Err(problem) => return Err(advise(plan, name, &problem, &format!("rename(\"{name}\", NEW_NAME)"))),
    };
    check(plan, node, state)?;
    let mut keyed = place_keys(plan, node, state)?.into_iter();
    let own = state.shape.own.is_some().then(|| state.tasks.iter().map(|task| task.own.clone()).collect());
    for executor in plan.nodes[node].executors.clone() {
        let restored = &mut restored[executor];
        // Every task's watermark was true of the whole stream.
        restored.watermark = state.tasks.iter().map(|task| task.watermark).max();
        restored.marked = state.tasks.iter().filter_map(|task| task.marked).max();
        restored.own.clone_from(&own);
        restored.keyed = keyed.by_ref().take(plan.executors[executor].tasks.len()).collect();
    }
    Ok(())
}

/// A problem with the state of `name`, and the ways out. `keep` is the call that keeps the state, if any does.
pub(super) fn advise(plan: &Plan, name: &str, problem: &str, keep: &str) -> String {
    let upgrade = format!("Upgrade::to({})", plan.topology.state_version().saturating_add(1));
    if keep.is_empty() {
        format!(
            "{problem}. To start it afresh, add `.upgrade({upgrade}.drop_state(\"{name}\"))` to the topology"
        )
    } else {
        format!(
            "{problem}. Add `.upgrade({upgrade}.{keep})` to the topology, or forget the state with `.drop_state(\"{name}\")` there"
        )
    }
}

fn check(plan: &Plan, node: usize, state: &ComponentState) -> Result<(), String> {
    let (name, stored, now) = (&plan.node(node).name, &state.shape, Shape::of(plan, node));
    let refuse = |problem: &str, keep: &str| Err(advise(plan, name, problem, keep));
    for (what, stored, now, call) in [
        ("`#[state]`", &stored.keyed, &now.keyed, "migrate"),
        ("saved state", &stored.own, &now.own, "migrate_saved"),
    ] {
        match (stored, now) {
            (Some(stored), Some(now)) if stored != now => {
                let problem = format!("its {what} was `{stored}`, and now is `{now}`");
                return refuse(&problem, &format!("{call}(\"{name}\", |old: {stored}| ..)"));
            }
            (Some(stored), None) => {
                return refuse(&format!("its {what} was `{stored}`, and now it has none"), "");
            }
            _ => {}
        }
    }
    if plan.node(node).description.spout && stored.own.is_none() && now.own.is_some() {
        return refuse("it saved no position then, so it would read again what has been counted", "");
    }
    if stored.keyed.is_some() {
        let show = |key: &[KeyField]| key.iter().map(KeyField::to_string).collect::<Vec<_>>().join(", ");
        let problem = format!("its key was `{}`, and now is `{}`", show(&stored.key), show(&now.key));
        if stored.key.len() != now.key.len() {
            return refuse(&problem, "");
        } else if let Some(at) = stored.key.iter().zip(&now.key).position(|(stored, now)| !stored.fits(now)) {
            return refuse(&problem, &migrate_key(name, at, &stored.key[at].type_name));
        }
    }
    let (before, tasks) = (state.tasks.len(), plan.nodes[node].tasks.len());
    let moved = before != tasks || tasks > 1 && stored.placed_by != now.placed_by;
    if stored.own.is_some() && now.keyed.is_none() && !now.key.is_empty() && moved {
        let problem = format!(
            "it saves its keys itself, and only `#[state]` is rescaled, so it must keep its grouping and `tasks = {before}`"
        );
        return refuse(&problem, "");
    }
    Ok(())
}

fn migrate_key(name: &str, position: usize, old: &str) -> String {
    format!("migrate_key(\"{name}\", {position}, |old: {old}| ..)")
}

/// The entries of each task, as the bolt's edges will route their keys.
fn place_keys(plan: &Plan, index: usize, state: &ComponentState) -> Result<Vec<Vec<u8>>, String> {
    let (node, name, fields) =
        (&plan.nodes[index], &plan.node(index).name, plan.node(index).description.key());
    let has_serde_key = node.key.contains(&Kind::Serde);
    let mut tasks = vec![Vec::new(); node.tasks.len()];
    for entry in state.tasks.iter().flat_map(|task| Entry::all(&task.keyed)) {
        let entry = entry?;
        // A key that is now encoded otherwise would never be found again.
        let is_changed = |((kind, part), field): ((Kind, Part<'_>), &&crate::Field)| matches!((kind, part), (Kind::Serde, Part::Span(bytes)) if !(field.is_unchanged)(bytes));
        if has_serde_key && let Some(at) = key::parts(entry.key, &node.key).zip(&fields).position(is_changed)
        {
            let problem = format!("the type of its key `{}` has changed", fields[at]);
            return Err(advise(plan, name, &problem, &migrate_key(name, at, "OLD_TYPE")));
        }
        let routed = !node.placed_by.is_empty();
        let task = if routed {
            hash::pick(key::route(entry.key, &node.key, &node.placed_by), tasks.len())
        } else {
            0
        };
        tasks[task].extend_from_slice(entry.bytes);
    }
    Ok(tasks)
}
