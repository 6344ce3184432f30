//! Deals a snapshot out to the executors of a plan, whose counts may differ from the snapshot's.

use std::sync::Arc;

use super::Error;
use super::snapshot::{ComponentState, Entry, Shape, Snapshot};
use crate::topology::plan::Plan;
use crate::tuple::{hash, key};

/// One executor's part of a snapshot.
#[derive(Default)]
pub(crate) struct Restored {
    /// The snapshot's number, or 0.
    pub(crate) checkpoint: u64,
    pub(crate) watermark: Option<i64>,
    /// What each of the component's old tasks saved.
    pub(crate) own: Option<Arc<[Vec<u8>]>>,
    /// The entries of each of the executor's tasks.
    pub(crate) keyed: Vec<Vec<u8>>,
}

pub(crate) fn deal(plan: &Plan, snapshot: Option<Snapshot>) -> Result<Vec<Restored>, Error> {
    let snapshot = snapshot.unwrap_or_default();
    let mut restored: Vec<_> = plan
        .executors
        .iter()
        .map(|_| Restored { checkpoint: snapshot.number, ..Restored::default() })
        .collect();
    for (name, state) in snapshot.components {
        let refuse = |problem| {
            Error::State(format!("cannot resume `{name}` from checkpoint {}: {problem}", snapshot.number))
        };
        let node = plan.topology.position(&name).map_err(refuse)?;
        check(plan, node, &state).map_err(refuse)?;
        let mut keyed = place_keys(plan, node, &state).map_err(refuse)?.into_iter();
        let own =
            state.shape.own.is_some().then(|| state.tasks.iter().map(|task| task.own.clone()).collect());
        for executor in plan.nodes[node].executors.clone() {
            let restored = &mut restored[executor];
            // Every task's watermark was true of the whole stream.
            restored.watermark = state.tasks.iter().map(|task| task.watermark).max();
            restored.own.clone_from(&own);
            restored.keyed = keyed.by_ref().take(plan.executors[executor].tasks.len()).collect();
        }
    }
    Ok(restored)
}

fn check(plan: &Plan, node: usize, state: &ComponentState) -> Result<(), String> {
    let (stored, now) = (&state.shape, Shape::of(plan, node));
    for (what, stored, now) in
        [("`#[state]`", &stored.keyed, &now.keyed), ("saved state", &stored.own, &now.own)]
    {
        if let Some(stored) = stored.as_deref().filter(|&stored| Some(stored) != now.as_deref()) {
            let now = now.as_ref().map_or("it has none".to_owned(), |now| format!("is `{now}`"));
            return Err(format!("its {what} was `{stored}`, and now {now}"));
        }
    }
    if stored.keyed.is_some() && stored.key != now.key {
        return Err("its key has other types than it had".to_owned());
    }
    if stored.own.is_some()
        && now.keyed.is_none()
        && !now.key.is_empty()
        && state.tasks.len() != plan.nodes[node].tasks.len()
    {
        return Err(format!(
            "it saves its keys itself, so it must keep its {} tasks; only `#[state]` is rescaled",
            state.tasks.len()
        ));
    }
    Ok(())
}

/// The entries of each task, as the bolt's edges will route their keys.
fn place_keys(plan: &Plan, node: usize, state: &ComponentState) -> Result<Vec<Vec<u8>>, String> {
    let node = &plan.nodes[node];
    let mut tasks = vec![Vec::new(); node.tasks.len()];
    for entry in state.tasks.iter().flat_map(|task| Entry::all(&task.keyed)) {
        let entry = entry?;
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
