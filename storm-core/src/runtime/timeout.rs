//! The tuple timeout, measured by sampling what bolts are doing.
//!
//! Twenty times per timeout, a sweep charges every root that some bolt is executing or holding.
//! The 21st charge fails it, so it has then had the full timeout and at most a twentieth more, and
//! time spent queued or blocked in `emit` is never seen. Tuples pay one store each for this.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::generation::Generation;
use super::mail::Control;
use crate::component::FailureKind;
use crate::tuple::TaskId;
use crate::tuple::tag::Tag;

/// A root survives this many charges.
pub(crate) const CHARGES: u8 = 20;

pub(crate) fn period(timeout: Duration) -> Duration {
    timeout / u32::from(CHARGES)
}

pub(crate) fn message(timeout: Duration) -> String {
    format!("it still had the tuple after the timeout of {timeout:?}")
}

/// Says whether this sweep is excused, and uses up that much of `grace`.
fn excused(grace: &mut Duration, period: Duration) -> bool {
    !std::mem::replace(grace, grace.saturating_sub(period)).is_zero()
}

/// Whether a sweep would find a tracked input being executed or held.
pub(crate) fn has_candidates(generation: &Generation) -> bool {
    generation.ports.iter().map(|port| &port.watch).any(|watch| {
        watch.executing().is_tracked()
            || watch.holds.lock().live.values().any(|hold| hold.lineage.tag.is_tracked())
    })
}

/// The roots that bolts in this process are executing or holding, each with such a task.
pub(crate) fn find(generation: &Generation) -> BTreeMap<Tag, TaskId> {
    let timeout = generation.plan().info.tuple_timeout;
    let period = period(timeout);
    let mut charged = BTreeMap::<Tag, TaskId>::new();
    for watch in generation.ports.iter().map(|port| &port.watch) {
        let holds = &mut *watch.holds.lock();
        let (tag, task) = (watch.executing(), watch.task.load(Relaxed));
        if tag.is_tracked() && !(holds.grace.0 == tag && excused(&mut holds.grace.1, period)) {
            let roots =
                holds.executing.as_deref().filter(|_| tag.is_shared()).unwrap_or(std::slice::from_ref(&tag));
            charged.extend(roots.iter().map(|root| (root.root(), task)));
        }
        let mut expired = Vec::new();
        for (&id, hold) in holds.live.iter_mut().filter(|(_, hold)| hold.lineage.tag.is_tracked()) {
            if !excused(&mut hold.grace, period) {
                charged.extend(hold.lineage.roots().iter().map(|root| (root.root(), hold.task)));
                hold.charges += 1;
                expired.extend((hold.charges > CHARGES).then_some(id));
            }
        }
        // Nothing waits any longer for a hold that has timed out by itself.
        for id in expired {
            holds.settle(id, Err((FailureKind::Timeout, message(timeout))));
            watch.tell();
        }
    }
    charged
}

/// Charges each root once, on however many workers it was found.
pub(crate) fn sweep(generation: &Generation) {
    let mut charged = find(generation);
    charged.append(&mut generation.charged.lock());
    let charged: Vec<_> = charged.into_iter().collect();
    for roots in charged.chunk_by(|a, b| a.0.spout() == b.0.spout()) {
        generation.ports[roots[0].0.spout()].tell(Control::Charges(roots.to_vec()));
    }
}
