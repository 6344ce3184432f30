//! The table of engines. To add one, add its crate to the workspace and a row here.

use jobs::Workload::{self, AdEvents, KeyedSum, Latency, Pipeline, WordCount};

const ALL: &[Workload] = &[WordCount, Pipeline, KeyedSum, AdEvents, Latency];
const THROUGHPUT: &[Workload] = &[WordCount, Pipeline, KeyedSum, AdEvents];

/// In the order of the report. The chart highlights names that start with `ours`.
#[rustfmt::skip]
pub const ENGINES: &[Engine] = &[
    //     name               program                variant          workloads, and rounds
    engine("ours",            "bench-ours",          "",              ALL, Rounds::Every),
    engine("ours-acked",      "bench-ours",          "acked",         THROUGHPUT, Rounds::Every),
    engine("ours-own-map",    "bench-ours",          "own-map",       &[WordCount, KeyedSum], Rounds::Every),
    engine("ours-rows",       "bench-ours",          "rows",          &[Pipeline], Rounds::Every),
    engine("ours-2-procs",    "bench-ours",          "two-processes", &[WordCount], Rounds::Every),
    engine("ours-combining",  "bench-ours",          "combining",     &[WordCount], Rounds::OnRequest),
    engine("timely",          "bench-timely",        "",              ALL, Rounds::Every),
    engine("timely-system",   "bench-timely-system", "",              ALL, Rounds::OnRequest),
    engine("timely-2-procs",  "bench-timely",        "two-processes", &[WordCount], Rounds::Every),
    engine("timely-combining", "bench-timely",       "combining",     &[WordCount], Rounds::OnRequest),
    engine("timely-tuned",    "bench-timely",        "tuned",         &[WordCount, Pipeline, KeyedSum], Rounds::Every),
    engine("renoir",          "bench-renoir",        "",              ALL, Rounds::EveryThird),
    engine("loop",            "bench-loops",         "",              THROUGHPUT, Rounds::EveryThird),
    engine("loop-2-threads",  "bench-loops",         "partitioned",   THROUGHPUT, Rounds::EveryThird),
    engine("storm",           "bench-apache-storm",  "",              ALL, Rounds::Storm),
    engine("storm-acked",     "bench-apache-storm",  "acked",         THROUGHPUT, Rounds::Storm),
];

/// One way of running the jobs.
pub struct Engine {
    pub name: &'static str,
    /// A binary beside the harness.
    pub program: &'static str,
    /// Its `--variant`.
    pub variant: &'static str,
    pub workloads: &'static [Workload],
    pub rounds: Rounds,
}

/// Which rounds an engine takes part in.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounds {
    Every,
    /// Every third, to save time, or every round when `--engines` names it.
    EveryThird,
    /// Every round, but only when `--engines` names it.
    OnRequest,
    /// The last `--storm-rounds`, so that the cluster is down during the others.
    Storm,
}

const fn engine(
    name: &'static str,
    program: &'static str,
    variant: &'static str,
    workloads: &'static [Workload],
    rounds: Rounds,
) -> Engine {
    Engine { name, program, variant, workloads, rounds }
}

impl Engine {
    /// The share of the input that it runs. Storm's is what takes it about a second a pass.
    pub fn scale(&self, workload: Workload) -> f64 {
        match (self.rounds, workload) {
            (Rounds::Storm, WordCount) => 0.1,
            (Rounds::Storm, Pipeline) => 0.005,
            (Rounds::Storm, KeyedSum) => 0.04,
            (Rounds::Storm, AdEvents) => 0.5,
            _ => 1.0,
        }
    }
}
