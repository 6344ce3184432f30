//! Prometheus's text format.
//!
//! Metric names are all ours. Whatever a user names, their own metrics too, is a label's value.

use std::fmt::{Display, Write};

use super::{Distribution, Figures, Metrics};

/// The lowest and highest bounds of a histogram, as powers of four.
const SECONDS: (i32, i32) = (-12, 3);
const ANY_UNIT: (i32, i32) = (-5, 15);

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// The samples of one metric, for one topology or task at a time.
struct Family<'a> {
    name: &'a str,
    labels: &'a str,
    text: &'a mut String,
}

impl Family<'_> {
    fn line(&mut self, suffix: &str, more: &[String], value: impl Display) {
        let more: String = more.iter().flat_map(|label| [",", label]).collect();
        let _ = writeln!(self.text, "storm_{}{suffix}{{{}{more}}} {value}", self.name, self.labels);
    }

    fn value(&mut self, value: impl Display) {
        self.line("", &[], value);
    }

    fn optional(&mut self, value: Option<f64>) {
        value.into_iter().for_each(|value| self.value(value));
    }

    fn by<K: AsRef<str>>(&mut self, name: &str, values: impl IntoIterator<Item = (K, impl Display)>) {
        values.into_iter().for_each(|(key, value)| self.line("", &[label(name, key.as_ref())], value));
    }

    fn histogram(&mut self, more: &[String], values: &Distribution, (lowest, highest): (i32, i32)) {
        if values.count() == 0 {
            return;
        }
        let bounds = (lowest..=highest).map(|power| 4f64.powi(power));
        let buckets = bounds.map(|bound| (bound.to_string(), values.count_up_to(bound)));
        for (bound, count) in buckets.chain([("+Inf".to_owned(), values.count())]) {
            self.line("_bucket", &[more, &[label("le", &bound)]].concat(), count);
        }
        self.line("_sum", more, values.sum());
        self.line("_count", more, values.count());
    }
}

/// A name, a type, a help text, and what writes its samples.
type Metric<T> = (&'static str, &'static str, &'static str, fn(&mut Family<'_>, &T));

const OF_THE_RUN: &[Metric<Metrics>] = &[
    ("status", "gauge", "1, labelled with what the run is doing.", |f, run| {
        f.by("status", [(run.status.to_string(), 1)]);
    }),
    ("uptime_seconds", "gauge", "Time since the run began.", |f, run| f.value(run.seconds)),
    ("checkpoints_total", "counter", "Checkpoints completed.", |f, run| f.value(run.checkpoints)),
    ("rollbacks_total", "counter", "Returns to a checkpoint.", |f, run| f.value(run.rollbacks)),
    ("checkpoint_age_seconds", "gauge", "Time since the last checkpoint.", |f, run| {
        f.optional(run.checkpoint_age);
    }),
    ("executors", "gauge", "Executors of a component.", |f, run| {
        f.by(
            "component",
            run.components.iter().map(|component| (&component.name, component.executors.len())),
        );
    }),
    ("component_capacity_ratio", "gauge", "Busy share of a component's busiest executor.", |f, run| {
        f.by("component", run.components.iter().map(|component| (&component.name, component.total.capacity)));
    }),
];

const OF_A_TASK: &[Metric<Figures>] = &[
    ("emitted_total", "counter", "Tuples emitted.", |f, task| f.value(task.emitted)),
    ("executed_total", "counter", "Inputs executed.", |f, task| f.value(task.executed)),
    ("acked_total", "counter", "Inputs or tracked tuples that succeeded.", |f, task| f.value(task.acked)),
    ("failed_total", "counter", "Inputs or tracked tuples that failed.", |f, task| {
        f.by("cause", task.failed.by_cause());
    }),
    ("pending", "gauge", "Tracked tuples out, or inputs held.", |f, task| f.value(task.pending)),
    ("queue_fill_ratio", "gauge", "How full its executor's queue is.", |f, task| f.value(task.queue_fill)),
    ("busy_seconds_total", "counter", "Time spent working.", |f, task| f.value(task.busy)),
    ("blocked_seconds_total", "counter", "Time spent waiting for receivers.", |f, task| {
        f.value(task.blocked)
    }),
    ("capacity_ratio", "gauge", "Busy share of the last ten minutes.", |f, task| f.value(task.capacity)),
    ("execute_latency_seconds", "histogram", "Busy time per input.", |f, task| {
        f.histogram(&[], &task.execute_latency, SECONDS);
    }),
    ("complete_latency_seconds", "histogram", "Time from emit to ack.", |f, task| {
        f.histogram(&[], &task.complete_latency, SECONDS);
    }),
    ("watermark_timestamp_seconds", "gauge", "Event time reached.", |f, task| {
        f.optional(task.watermark.map(|millis| millis as f64 / 1000.0));
    }),
    ("source_lag", "gauge", "Records that the spout has yet to read.", |f, task| f.optional(task.source_lag)),
    ("user_total", "counter", "The task's own counters.", |f, task| f.by("name", &task.counters)),
    ("user_value", "gauge", "The task's own gauges.", |f, task| f.by("name", &task.gauges)),
    ("user_distribution", "histogram", "The task's own histograms.", |f, task| {
        task.histograms
            .iter()
            .for_each(|(name, values)| f.histogram(&[label("name", name)], values, ANY_UNIT));
    }),
];

fn write<T>(text: &mut String, metrics: &[Metric<T>], sources: &[(String, &T)]) {
    for &(name, kind, help, samples) in metrics {
        let _ = writeln!(text, "# HELP storm_{name} {help}\n# TYPE storm_{name} {kind}");
        sources.iter().for_each(|(labels, source)| samples(&mut Family { name, labels, text }, source));
    }
}

impl Metrics {
    /// The reading in Prometheus's text format, with a series for each task.
    pub fn to_prometheus(&self) -> String {
        let (mut text, topology) = (String::new(), label("topology", &self.topology));
        let tasks = self.components.iter().flat_map(|component| {
            let labels = format!("{topology},{}", label("component", &component.name));
            component.tasks.iter().map(move |(id, task)| (format!("{labels},task=\"{id}\""), task))
        });
        write(&mut text, OF_THE_RUN, &[(topology.clone(), self)]);
        write(&mut text, OF_A_TASK, &tasks.collect::<Vec<_>>());
        text
    }
}
