//! What the page shows: totals, the last few seconds, and a short history.
//!
//! History is kept here and not in the browser, so a page that has just opened has its plots.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::metrics::{
    Bottleneck, ComponentMetrics, Distribution, Failures, Figures, Metrics, RecentError, Status,
};
use crate::{Handle, TaskId};

/// Rates and the bottleneck are taken over this many seconds, and plots go back this many.
const RECENT: usize = 5;
const HISTORY: usize = 120;
const ERRORS: usize = 12;

pub(super) struct Watcher {
    pub(super) handle: Handle,
    /// One of each for every second, oldest first.
    past: Mutex<(VecDeque<Metrics>, VecDeque<Point>)>,
}

/// One second: for each component its rate, busy share and 99th percentile of latency.
#[derive(Clone, Serialize)]
struct Point {
    time: i64,
    components: Vec<(f32, f32, Option<f32>)>,
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    /// The page has the history up to this time.
    #[serde(default)]
    after: i64,
    /// The component whose tasks it shows.
    #[serde(default)]
    component: usize,
}

#[derive(Serialize)]
pub(super) struct View {
    status: Status,
    uptime: f64,
    checkpoint_age: Option<f64>,
    rollbacks: u64,
    /// The run, or its last rebalance, is too young to judge.
    young: bool,
    bottleneck: Option<Bottleneck>,
    components: Vec<Component>,
    /// Tuples a second, by edge.
    edges: BTreeMap<usize, f64>,
    /// Of the wanted component: each task's id and executor.
    tasks: Vec<(TaskId, usize, Row)>,
    errors: Vec<RecentError>,
    history: Vec<Point>,
}

#[derive(Serialize)]
struct Component {
    executors: usize,
    skew: Option<(TaskId, f64)>,
    /// Over ten minutes.
    capacity: f64,
    watermark: Option<i64>,
    source_lag: Option<f64>,
    counters: BTreeMap<String, u64>,
    gauges: BTreeMap<String, f64>,
    histograms: BTreeMap<String, [Option<f64>; 2]>,
    #[serde(flatten)]
    row: Row,
}

/// Counts are since the start, and the rest is recent.
#[derive(Serialize)]
struct Row {
    emitted: u64,
    executed: u64,
    acked: u64,
    failed: Failures,
    pending: u64,
    rate: f64,
    busy: f64,
    blocked: f64,
    queue: f64,
    latency: [Option<f64>; 2],
}

fn percentiles(values: &Distribution) -> [Option<f64>; 2] {
    [0.5, 0.99].map(|share| values.quantile(share))
}

impl Row {
    fn new(total: &Figures, recent: &Figures, seconds: f64, spout: bool) -> Self {
        let (tuples, latency) = if spout {
            (recent.emitted, &recent.complete_latency)
        } else {
            (recent.executed, &recent.execute_latency)
        };
        Self {
            emitted: total.emitted,
            executed: total.executed,
            acked: total.acked,
            failed: total.failed,
            pending: total.pending,
            rate: tuples as f64 / seconds,
            busy: recent.capacity,
            blocked: recent.blocked / seconds,
            queue: total.queue_fill,
            latency: percentiles(latency),
        }
    }
}

impl Component {
    fn new(all: &ComponentMetrics, recent: &ComponentMetrics, seconds: f64) -> Self {
        let (total, executors) = (&all.total, all.executors.len());
        let row = Row::new(total, &recent.total, seconds, all.spout);
        Self {
            executors,
            skew: recent.skew(),
            capacity: total.capacity,
            watermark: total.watermark,
            source_lag: total.source_lag,
            counters: total.counters.clone(),
            gauges: total.gauges.clone(),
            histograms: total
                .histograms
                .iter()
                .map(|(name, values)| (name.clone(), percentiles(values)))
                .collect(),
            row: Row { blocked: row.blocked / executors as f64, ..row },
        }
    }
}

impl Point {
    fn new(second: &Metrics) -> Self {
        let components = second.components.iter().map(|ComponentMetrics { total, spout, .. }| {
            let Row { rate, busy, latency: [_, p99], .. } = Row::new(total, total, second.seconds, *spout);
            (rate as f32, busy as f32, p99.map(|p99| p99 as f32))
        });
        Self { time: second.time, components: components.collect() }
    }
}

fn push<T>(ring: &mut VecDeque<T>, item: T, most: usize) {
    ring.drain(..(ring.len() + 1).saturating_sub(most));
    ring.push_back(item);
}

impl Watcher {
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle, past: Mutex::default() }
    }

    pub(super) async fn keep_history(&self) {
        loop {
            self.remember(self.handle.metrics());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    fn remember(&self, now: Metrics) {
        let (readings, points) = &mut *self.past.lock();
        if let Some(last) = readings.back().filter(|last| last.seconds < now.seconds) {
            push(points, Point::new(&now.since(last)), HISTORY);
        }
        push(readings, now, RECENT);
    }

    pub(super) fn view(&self, wanted: &Wanted) -> View {
        let (now, (readings, points)) = (self.handle.metrics(), &*self.past.lock());
        // Time from before a rebalance says nothing of the executors that there are now.
        let placed_alike = |then: &&Metrics| {
            then.components.iter().zip(&now.components).all(|(then, now)| then.executors == now.executors)
        };
        let base = readings.iter().rev().take_while(placed_alike).last();
        let recent = base.or(readings.back()).map_or_else(|| now.clone(), |then| now.since(then));
        let seconds = recent.seconds.max(1e-3);
        let young = base.is_none() || seconds < 0.5;

        let pairs = || now.components.iter().zip(&recent.components);
        let tasks = pairs().nth(wanted.component).into_iter().flat_map(|(all, recent)| {
            all.executors.iter().enumerate().flat_map(move |(index, executor)| {
                let row = move |id| Row::new(&all.tasks[&id], &recent.tasks[&id], seconds, all.spout);
                executor.tasks.clone().map(move |id| (id, index, row(id)))
            })
        });
        let received = recent.components.iter().flat_map(|component| &component.total.received);
        let mut errors: Vec<_> =
            now.components.iter().flat_map(|component| &component.total.errors).collect();
        errors.sort_by_key(|error| std::cmp::Reverse(error.time));
        View {
            status: now.status,
            uptime: now.seconds,
            checkpoint_age: now.checkpoint_age,
            rollbacks: now.rollbacks,
            young,
            bottleneck: recent.bottleneck().filter(|_| !young),
            components: pairs().map(|(all, recent)| Component::new(all, recent, seconds)).collect(),
            edges: received.map(|(&edge, &tuples)| (edge, tuples as f64 / seconds)).collect(),
            tasks: tasks.collect(),
            errors: errors.into_iter().take(ERRORS).cloned().collect(),
            history: points.iter().filter(|point| point.time > wanted.after).cloned().collect(),
        }
    }
}
