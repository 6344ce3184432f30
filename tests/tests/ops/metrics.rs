//! Metrics as code reads them. Times are checked on a simulation's clock, so they are exact.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use storm_core::metrics::{Metrics, Status};
use storm_core::prelude::*;
use storm_core::{Injection, Simulation};

use crate::jobs::{HOSTILE, Number, Numbers, Pass, accepted_by, chain, eventually, hostile, run_until};

const SECOND: Duration = Duration::from_secs(1);

fn after_a_second(topology: Topology) -> Metrics {
    let mut simulation = Simulation::new(topology, 1).unwrap();
    run_until(&mut simulation, SECOND);
    simulation.handle().metrics()
}

fn slowed(topology: Topology, bolt: &str, millis: u64) -> Simulation {
    let mut simulation = Simulation::new(topology, 1).unwrap();
    simulation.inject(bolt, move |_| Some(Injection::Delay(Duration::from_millis(millis)))).unwrap();
    simulation
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value - expected).abs() <= 0.032 * expected.abs(), "{value} is not {expected}");
}

#[test]
fn counts_are_exact_by_component_task_and_edge() {
    let metrics = after_a_second(chain(1001));
    let (spout, pass, last) = (&metrics["numbers"], &metrics["pass"], &metrics["last"]);
    assert_eq!((spout.emitted, spout.acked, spout.failed.error, spout.pending), (1001, 1000, 1, 0));
    assert_eq!((pass.executed, pass.emitted, pass.acked, pass.failed.total()), (1001, 1001, 1001, 0));
    assert_eq!((last.executed, last.acked, last.failed.error), (1001, 1000, 1));
    assert_eq!((pass.received[&0], last.received[&1]), (1001, 1001));
    assert_eq!((spout.complete_latency.count(), pass.execute_latency.count()), (1000, 1001));
    let tasks = &metrics.component("pass").unwrap().tasks;
    assert_eq!(tasks.keys().copied().collect::<Vec<_>>(), [4, 5, 6, 7]);
    assert!(tasks.values().all(|task| task.executed > 0 && task.execute_latency.count() == task.executed));
    assert_eq!((spout.source_lag, pass.source_lag, metrics.checkpoint_age), (Some(0.0), None, None));
    assert_eq!(last.errors.iter().map(|error| &*error.failure.message).collect::<Vec<_>>(), [HOSTILE]);
    assert_eq!(metrics.bottleneck(), None);
}

#[test]
fn a_tasks_own_metrics_add_up_and_outlast_a_rebalance() {
    let mut simulation = slowed(chain(1000), "last", 1);
    run_until(&mut simulation, SECOND / 10);
    simulation.rebalance("last", 1).unwrap();
    run_until(&mut simulation, 2 * SECOND);
    let last = &simulation.handle().metrics()["last"];
    assert_eq!((last.counters[HOSTILE], last.gauges[HOSTILE]), (2000, -3.0));
    let values = &last.histograms[HOSTILE];
    assert_eq!((values.count(), values.sum(), values.count_up_to(256.0)), (1000, 499_500.0, 257));
    for (share, expected) in [(0.0, 0.0), (0.5, 499.0), (0.99, 989.0), (1.0, 999.0)] {
        assert_near(values.quantile(share).unwrap(), expected);
    }
}

struct Records(Vec<f64>);

#[spout]
impl Records {
    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Next {
        out.reject(Failed { position: "line 3".into(), cause: "é".repeat(5000), ..Failed::default() });
        self.0.iter().for_each(|&value| task.histogram("values").record(value));
        task.gauge("unset");
        Next::Done
    }
}

struct Ignore;

#[bolt]
impl Ignore {
    fn execute(&mut self) {}
}

topology! {
    fn records(values: Vec<f64>) {
        spout records = Records(values.clone());
        bolt log = Ignore;

        records.failures -> log: shuffle;
    }
}

#[test]
fn a_rejected_record_is_a_recent_error_and_a_long_message_is_cut() {
    let errors = &after_a_second(records(Vec::new()))["records"].errors;
    assert_eq!(errors[0].failure.message, format!("line 3: {}…", "é".repeat(996)));
}

#[test]
fn percentiles_hold_for_any_sign_and_size() {
    let values: Vec<_> =
        (-300..300).map(|n: i32| f64::from(n.signum()) * 1.37f64.powi(n.abs() - 150)).collect();
    let metrics = after_a_second(records([&values[..], &[f64::NAN, f64::INFINITY]].concat()));
    let histogram = &metrics["records"].histograms["values"];
    for (index, &value) in values.iter().enumerate() {
        assert_near(histogram.quantile((index as f64 + 0.5) / 600.0).unwrap(), value);
    }
    assert!(metrics["records"].gauges.is_empty());
}

#[test]
fn a_slow_bolt_is_busy_and_its_senders_are_blocked() {
    let mut simulation = slowed(chain(u64::MAX).configure("last", |node| node.executors(1)), "last", 50);
    run_until(&mut simulation, 10 * SECOND);
    let earlier = simulation.handle().metrics();
    run_until(&mut simulation, 20 * SECOND);
    let recent = simulation.handle().metrics().since(&earlier);
    assert_eq!(recent.seconds, 10.0);
    assert_near(recent["last"].capacity, 1.0);
    assert_near(recent["last"].execute_latency.quantile(0.99).unwrap(), 0.05);
    assert_near(recent["pass"].blocked, 10.0);
    assert_near(recent["numbers"].blocked, 10.0);
    assert_eq!((recent["pass"].capacity, recent["last"].blocked), (0.0, 0.0));
    assert!(recent["last"].queue_fill >= 0.3 && recent["numbers"].pending > 0);
    let bottleneck = recent.bottleneck().unwrap();
    assert_eq!(bottleneck.component, "last");
    assert!(bottleneck.reason.starts_with("Its only executor is busy 100% of the time."), "{bottleneck:?}");
}

#[test]
fn one_hot_task_shows_as_skew() {
    let mut simulation = Simulation::new(chain(u64::MAX).configure("last", |node| node.tasks(2)), 1).unwrap();
    let delay = Some(Injection::Delay(SECOND));
    let mut first = true;
    simulation.inject("last", move |_| delay.clone().filter(|_| std::mem::take(&mut first))).unwrap();
    run_until(&mut simulation, SECOND / 2);
    let earlier = simulation.handle().metrics();
    let (_, skew) = earlier.component("last").unwrap().skew().unwrap();
    assert_eq!(skew, 2.0);
    assert!(earlier.bottleneck().unwrap().reason.contains("has 100% of its tuples"));
}

#[test]
fn complete_latency_runs_from_emit_to_ack_and_capacity_forgets_after_ten_minutes() {
    let mut simulation = slowed(chain(6).max_pending(1), "pass", 10_000);
    run_until(&mut simulation, 120 * SECOND);
    let metrics = simulation.handle().metrics();
    assert_eq!((metrics["numbers"].complete_latency.sum(), metrics["pass"].busy), (60.0, 60.0));
    assert_near(metrics["numbers"].complete_latency.quantile(0.5).unwrap(), 10.0);
    assert_near(metrics["pass"].capacity, 0.5);
    run_until(&mut simulation, 700 * SECOND);
    assert_eq!(simulation.handle().metrics()["pass"].capacity, 0.0);
}

struct Keep(Vec<Held>);

#[bolt]
impl Keep {
    fn execute(&mut self, input: Held) {
        self.0.push(input);
    }
}

topology! {
    fn keeping() {
        spout numbers = Numbers(0..u64::MAX);
        bolt keep = Keep(Vec::new()), max_held = 5;

        numbers -> keep: shuffle;
    }
}

#[test]
fn a_bolt_that_holds_all_that_it_may_is_the_bottleneck_and_its_timeouts_are_counted() {
    let mut simulation = Simulation::new(keeping(), 1).unwrap();
    run_until(&mut simulation, SECOND);
    let bottleneck = simulation.handle().metrics().bottleneck().unwrap();
    assert!(bottleneck.component == "keep" && bottleneck.reason.contains("holds 5 inputs"), "{bottleneck:?}");
    run_until(&mut simulation, 40 * SECOND);
    let metrics = simulation.handle().metrics();
    assert_eq!((metrics["numbers"].failed.timeout, metrics["keep"].errors.len()), (5, 1));
}

topology! {
    fn timed() {
        spout numbers = Numbers(0..5001), event_time(n) = SECOND;
        bolt pass = Pass, tasks = 2;

        numbers -> pass: shuffle;
    }
}

#[test]
fn watermarks_and_checkpoints_are_reported() {
    let mut simulation = Simulation::new(timed().state_dir("unused"), 1).unwrap();
    run_until(&mut simulation, SECOND * 3 / 2);
    let metrics = simulation.handle().metrics();
    assert_eq!((metrics.checkpoints, metrics.checkpoint_age), (1, Some(0.5)));
    assert!(metrics.component("pass").unwrap().tasks.values().all(|task| task.watermark == Some(4000)));
}

#[test]
fn status_follows_the_verbs() {
    let mut simulation = Simulation::new(chain(10), 1).unwrap();
    let handle = simulation.handle();
    assert_eq!(handle.status(), Status::Starting);
    let verbs: [(fn(&storm_core::Handle), _); 3] = [
        (storm_core::Handle::deactivate, Status::Inactive),
        (storm_core::Handle::activate, Status::Active),
        (storm_core::Handle::stop, Status::Finished),
    ];
    for (verb, status) in verbs {
        verb(&handle);
        run_until(&mut simulation, Duration::ZERO);
        assert_eq!(handle.status(), status);
    }
}

struct Gate(Arc<Barrier>);

#[bolt]
impl Gate {
    fn execute(&mut self, #[whole] _number: Number) {
        self.0.wait();
    }
}

topology! {
    fn gated(gate: Arc<Barrier>) {
        spout numbers = Numbers(0..1);
        bolt gate = Gate(Arc::clone(&gate));

        numbers -> gate: shuffle;
    }
}

#[test]
fn a_handler_that_hangs_is_busy_while_it_hangs() {
    let gate = Arc::new(Barrier::new(2));
    let running = gated(Arc::clone(&gate)).start().unwrap();
    let found = eventually(|| {
        let earlier = running.handle().metrics();
        running.handle().metrics().since(&earlier).bottleneck().filter(|found| found.component == "gate")
    });
    gate.wait();
    assert!(found.reason.starts_with("Its only executor is busy"), "{found:?}");
}

#[test]
fn readings_cross_as_json_and_merge() {
    let mut metrics = after_a_second(chain(100));
    let copy: Metrics = serde_json::from_str(&serde_json::to_string(&metrics).unwrap()).unwrap();
    assert_eq!(copy, metrics);
    metrics.merge(&copy);
    let last = &metrics["last"];
    assert_eq!((last.executed, last.failed.error, last.histograms[HOSTILE].count()), (200, 2, 200));
    assert_eq!(metrics.since(&copy)["last"].histograms, copy["last"].histograms);
}

#[test]
fn prometheus_text_has_a_series_per_task_and_keeps_names_as_text() {
    let text = after_a_second(chain(100)).to_prometheus();
    let labels = r#"topology="chain",component="numbers",task="3""#;
    for line in [
        format!("storm_emitted_total{{{labels}}} 100"),
        format!("storm_failed_total{{{labels},cause=\"error\"}} 1"),
        format!("storm_complete_latency_seconds_bucket{{{labels},le=\"+Inf\"}} 99"),
        r#"storm_status{topology="chain",status="active"} 1"#.to_owned(),
    ] {
        assert!(text.lines().any(|other| other == line), "{line} is not in {text}");
    }
    assert!(text.contains(r#"name="\"]; <img src=x onerror=\"document.title='run'\"> &amp; \\N |#35;\n"#));
    assert!(text.lines().all(|line| line.starts_with("storm_") || line.starts_with("# ")));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    for topology in [chain(100), hostile(), timed().state_dir("unused")] {
        assert_eq!(
            accepted_by(&["promtool", "check", "metrics"], &after_a_second(topology).to_prometheus()),
            ""
        );
    }
}
