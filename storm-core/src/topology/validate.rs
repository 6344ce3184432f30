//! The mistakes that only a run can see: numbers, and options that would give a wrong result.

use super::Topology;
use super::plan::{Plan, Route};

/// Each is a thread, and its index has 16 bits in a tag.
const MAX_EXECUTORS: usize = 16_384;
/// For one component.
const MAX_TASKS: usize = 65_535;

pub(super) fn numbers(topology: &Topology, mistakes: &mut Vec<String>) {
    let settings = &topology.settings;
    let zeros = [
        ("workers", settings.workers == 0),
        ("max_pending", settings.max_pending == 0),
        ("tuple_timeout", settings.tuple_timeout.is_zero()),
    ];
    let zeros = zeros.iter().filter(|(_, zero)| *zero);
    mistakes.extend(zeros.map(|(setting, _)| format!("`{setting}` must be more than zero")));

    for node in &topology.nodes {
        let (name, spout) = (&node.name, node.description.spout);
        let executors = node.executors.unwrap_or(1);
        let tasks = node.tasks.unwrap_or(executors);
        mistakes.push(if executors == 0 {
            format!("`{name}` needs at least one executor")
        } else if tasks < executors {
            format!("`{name}` has fewer tasks ({tasks}) than executors ({executors}): each executor needs a task")
        } else if executors > MAX_EXECUTORS || tasks > MAX_TASKS {
            format!("`{name}` is past the limit of {MAX_EXECUTORS} executors and {MAX_TASKS} tasks")
        } else if spout && tasks > 1 && !node.description.sees_task {
            format!(
                "spout `{name}` has {tasks} tasks but takes no notice of its task, so each would emit everything: \
                 write `spout {name} = |task| ..` and share the input by `task.index()` and `task.count()`"
            )
        } else if node.max_held == 0 || node.description.tick.is_some_and(|tick| tick.is_zero()) {
            format!("`tick` and `max_held` of `{name}` must be more than zero")
        } else if node.call_timeout.is_some_and(|time| time.is_zero() || node.description.own_stage.is_none()) {
            format!("`call_timeout` of `{name}` must be more than zero, and is only for `async` handlers")
        } else if !spout && node.retry.is_some() {
            format!("`{name}` is a bolt, and `retry` is for spouts")
        } else {
            continue;
        });
    }
}

pub(super) fn plan(plan: &mut Plan, mistakes: &mut Vec<String>) {
    if plan.executors.len() > MAX_EXECUTORS {
        mistakes.push(format!("the topology is past the limit of {MAX_EXECUTORS} executors"));
    }
    for index in 0..plan.nodes.len() {
        match key_placement(plan, index) {
            Ok(positions) => plan.nodes[index].placed_by = positions,
            Err(mistake) => mistakes.push(mistake),
        }
        mistakes.extend(event_time(plan, index));
        mistakes.extend(if plan.info.checkpoints { resumable(plan, index) } else { exact(plan, index) });
    }
}

/// The key positions that all of a bolt's keyed edges group by.
fn key_placement(plan: &Plan, index: usize) -> Result<Vec<usize>, String> {
    let edges = plan.nodes[index].inputs.iter().map(|&edge| &plan.edges[edge]);
    let mut placements = edges.filter(|edge| !edge.key_columns.is_empty()).map(|edge| match &edge.route {
        Route::Global => Some(Vec::new()),
        Route::Fields(columns) => {
            columns.iter().map(|column| edge.key_columns.iter().position(|key| key == column)).collect()
        }
        _ => None,
    });
    match placements.next() {
        Some(Some(first)) if placements.all(|other| other.as_ref() == Some(&first)) => Ok(first),
        Some(_) if plan.nodes[index].tasks.len() > 1 => Err(format!(
            "`{}` keeps state per key, so its keyed edges must all be `global`, or all `fields` of the same keys",
            plan.node(index).name
        )),
        _ => Ok(Vec::new()),
    }
}

fn event_time(plan: &Plan, index: usize) -> Option<String> {
    let node = plan.node(index);
    let untimed =
        plan.nodes[index].inputs.iter().map(|&edge| plan.edges[edge].from).find(|&from| !plan.is_timed(from));
    untimed.filter(|_| node.description.needs_event_time).map(|from| {
        format!(
            "`{}` works in event time, but its input from `{}` has none: \
             add `event_time(FIELD) = DISORDER` to the node that emits the time",
            node.name,
            plan.node(from).name
        )
    })
}

/// With checkpoints, every component must say what becomes of its own fields.
fn resumable(plan: &Plan, index: usize) -> Option<String> {
    let node = plan.node(index);
    let (name, description) = (&node.name, &node.description);
    if description.stateless || description.task_state.is_some() {
        None
    } else if description.spout {
        Some(format!(
            "spout `{name}` would start again from the beginning on resume: give `{}` `save` and `restore` \
             handlers for its position, or mark it `stateless` if its source never repeats itself",
            node.type_name
        ))
    } else {
        Some(format!(
            "bolt `{name}` has fields of its own, which a resume would lose: keep them in `#[state]`, give `{}` \
             `save` and `restore` handlers, or mark it `stateless` if they hold only settings and buffers",
            node.type_name
        ))
    }
}

/// Without checkpoints, a spout that commits or retries would leave state short or counted twice.
fn exact(plan: &Plan, index: usize) -> Option<String> {
    let node = plan.node(index);
    if node.description.keyed_state.is_none() || node.approximate {
        return None;
    }
    let spout = plan.nodes[index].upstream.iter().map(|&spout| plan.node(spout));
    spout.into_iter().find(|spout| spout.description.commits || spout.retry.is_some()).map(|spout| {
        format!(
            "`{}` commits or retries its tuples, so without checkpoints a crash would lose the state of `{name}` \
             and a replay would count twice: give the run a state directory, or mark `{name}` `approximate`",
            spout.name,
            name = node.name
        )
    })
}
