//! What becomes of a bolt's input once it has succeeded or failed.
//!
//! A failure goes to the first of these that applies: the bolt's `failures` stream, if it is
//! wired; a rollback, if a replay could count twice or only a checkpoint can bring the tuple back;
//! the tuple's spouts; the end of the run.

use super::mail::{Control, Fault};
use super::tasks::{Step, Tasks};
use crate::component::held::Lineage;
use crate::component::{FailureKind, ledger};
use crate::tuple::view::TupleView;
use crate::tuple::{Failed, Tuple};

/// Accounts for `done` inputs, of which only the last can have failed. `holds` is how many holds
/// had been made before them.
pub(crate) fn executed<'a>(
    tasks: &mut Tasks,
    task: usize,
    done: usize,
    holds: u64,
    result: Step,
    last: impl FnOnce() -> (Lineage, TupleView<'a>),
) -> Step {
    let out = tasks.out();
    let mut held = (out.holds_made - holds) as usize;
    let last_hold = out.holding.filter(|&(at, _)| at == out.at && result.is_err());
    if let Some((_, id)) = last_hold {
        // The handler's error stands for the input, whatever became of its `Held`.
        let mut holds = out.watch.holds.lock();
        let settled =
            holds.settled.iter().rposition(|(other, ..)| *other == id).map(|at| holds.settled.remove(at).1);
        if let Some(hold) = settled.or_else(|| holds.live.remove(&id)) {
            ledger::enter(&mut out.ledger.consumed, hold.lineage.roots(), hold.weight);
            out.holds_settled += 1;
            held -= 1;
        }
    }
    let counters = tasks.counters(task);
    counters.executed.add(done);
    counters.acked.add(done.saturating_sub(held + usize::from(result.is_err())));
    counters.pending.add(held);
    let Err(fault) = result else { return Ok(()) };

    let panicked = fault.failure.kind == FailureKind::Panic;
    if !fault.recoverable || panicked && !tasks.may_restart(task) {
        tasks.counters(task).failed(fault.failure.kind).add(1);
        return Err(fault);
    }
    let (lineage, view) = last();
    let tuple = tasks.out().failures_are_wired().then(|| view.to_json());
    let again = Fault { failure: fault.failure.clone(), recoverable: true };
    fail(tasks, task, lineage, tuple, fault)?;
    if panicked { Err(Box::new(again)) } else { Ok(()) }
}

/// Accounts for the held inputs that have been settled, and says whether there were any.
pub(crate) fn holds(tasks: &mut Tasks) -> Step<bool> {
    let settled = std::mem::take(&mut tasks.out().watch.holds.lock().settled);
    let any = !settled.is_empty();
    for (_, hold, verdict) in settled {
        let task = hold.task - tasks.tasks[0].context.task_id();
        let out = tasks.out();
        out.holds_settled += 1;
        ledger::enter(&mut out.ledger.consumed, hold.lineage.roots(), hold.weight);
        let counters = tasks.counters(task);
        counters.pending.set(counters.pending.get().saturating_sub(1) as usize);
        match verdict {
            Ok(()) => counters.acked.add(1),
            Err((kind, message)) => {
                // A timeout that sweeps have counted has reached its spout already.
                let tuple = hold.tuple.filter(|_| kind != FailureKind::Timeout || hold.charges == 0);
                // By the end of the stream, spouts have heard of all their trees.
                let tuple = tuple.filter(|_| !tasks.router().0.ended);
                fail(tasks, task, hold.lineage, tuple, tasks.fault(task, kind, message, true))?;
            }
        }
    }
    Ok(any)
}

/// `tuple` is the input as JSON, if it is to go to the `failures` stream.
pub(crate) fn fail(
    tasks: &mut Tasks,
    task: usize,
    lineage: Lineage,
    tuple: Option<Result<String, String>>,
    mut fault: Box<Fault>,
) -> Step {
    tasks.counters(task).failed(fault.failure.kind).add(1);
    tracing::debug!("{}", fault.failure);
    match tuple {
        Some(Ok(tuple)) => {
            let failure = fault.failure;
            let failed = Failed {
                component: failure.component,
                cause: failure.message,
                attempts: 1,
                tuple,
                ..Failed::default()
            };
            let out = tasks.enter(task);
            out.lineage = lineage;
            out.push(out.failures(), |row| failed.write(row));
            return tasks.check();
        }
        Some(Err(error)) => {
            fault.failure.message += &format!(" (its `failures` stream cannot carry the tuple: {error})");
        }
        None if lineage.tag.is_tracked() && !tasks.planned().rolls_back => {
            for &root in lineage.roots() {
                tasks.generation.ports[root.spout()]
                    .tell(Control::Failed(root, Box::new(fault.failure.clone())));
            }
            return Ok(());
        }
        None => {}
    }
    // This is the tuple's fault now, so restarting the task cannot answer it.
    tasks.give_up_restarts();
    Err(fault)
}
