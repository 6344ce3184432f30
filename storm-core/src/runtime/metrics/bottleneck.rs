//! Which component holds the others back, and why, in words.
//!
//! Time blocked is not time busy, so under back-pressure the senders of a slow bolt look idle and
//! only that bolt's thread is full.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{ComponentMetrics, Metrics};

/// A thread that is busy for this share of the time has no room to spare.
const FULL: f64 = 0.8;
/// Senders are woken when half of their credit is back, so a queue that they wait for is near that.
const BACKED_UP: f64 = 0.3;
/// A task with this many times its share of the input is worth naming.
const SKEWED: f64 = 1.5;

/// The component that limits a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Bottleneck {
    /// Its name in the topology.
    pub component: String,
    /// What shows it, and what would help, in sentences.
    pub reason: String,
}

impl Metrics {
    /// The component that limited the run over the time that this reading covers, if one did. Use
    /// [`since`](Self::since) to ask about the last few seconds.
    pub fn bottleneck(&self) -> Option<Bottleneck> {
        let (component, reason) = self.busiest().or_else(|| self.holding())?;
        Some(Bottleneck { component: component.name.clone(), reason })
    }

    fn blocked_share(&self, component: &ComponentMetrics) -> f64 {
        component.total.blocked / self.seconds / component.executors.len() as f64
    }

    fn busiest(&self) -> Option<(&ComponentMetrics, String)> {
        let mut threads = BTreeMap::<usize, Vec<(f64, &ComponentMetrics)>>::new();
        for component in &self.components {
            for executor in &component.executors {
                let busy = component.sum(executor, |task| task.busy) / self.seconds;
                threads.entry(executor.thread).or_default().push((busy, component));
            }
        }
        let loads = threads.values().filter_map(|executors| {
            let &(own, component) = executors.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
            let load: f64 = executors.iter().map(|(busy, _)| busy).sum();
            (load >= FULL).then_some((load, own, component))
        });
        let (load, own, component) = loads.max_by(|a, b| a.0.total_cmp(&b.0))?;

        let percent = |share: f64| format!("{:.0}%", share.min(1.0) * 100.0);
        let which = if component.executors.len() == 1 { "only" } else { "busiest" };
        let mut reason = format!("Its {which} executor is busy {} of the time", percent(own));
        if load - own > 0.05 {
            reason += &format!(", on a shared thread that is busy {}", percent(load));
        }
        Some((component, format!("{reason}. {}", advice(component))))
    }

    /// A bolt that is neither busy nor blocked, and yet takes no input.
    fn holding(&self) -> Option<(&ComponentMetrics, String)> {
        let waited_for = self.components.iter().any(|component| self.blocked_share(component) > 0.5);
        let component = self.components.iter().filter(|_| waited_for).find(|component| {
            let total = &component.total;
            total.pending > 0 && total.queue_fill >= BACKED_UP && self.blocked_share(component) < 0.2
        })?;
        let held = component.total.pending;
        Some((component, format!("Its queue is full while it holds {held} inputs. Raise its `max_held`.")))
    }
}

fn advice(component: &ComponentMetrics) -> String {
    let (executors, tasks) = (component.executors.len(), component.tasks.len());
    match component.skew() {
        Some((task, skew)) if skew >= SKEWED && skew * executors as f64 >= 0.7 * tasks as f64 => {
            let share = 100.0 * skew / tasks as f64;
            format!("Task {task} has {share:.0}% of its tuples, so more executors will help little.")
        }
        _ if component.spout => "So reading the source is what sets the pace.".to_owned(),
        _ if executors < tasks => {
            format!("It has {tasks} tasks, so a rebalance can give it up to {tasks} executors.")
        }
        _ => "More executors need more tasks, which takes a restart.".to_owned(),
    }
}
