//! The jobs on timely dataflow with two workers. Each binary adds an allocator.

mod feed;
mod ordinary;
mod tuned;
mod two_processes;

use anyhow::{Error, Result};
use jobs::{Job, Trial};
use timely::communication::WorkerGuards;
use timely::worker::Worker;

const WORKERS: usize = 2;

/// Runs the trial that the command line asks for.
pub fn main() -> Result<()> {
    let trial = Trial::from_args()?;
    match (trial.variant.as_str(), trial.job) {
        ("", Job::WordCount(input)) => measure(&trial, input, ordinary::word_count),
        ("", Job::Pipeline(input)) => measure(&trial, input, ordinary::pipeline),
        ("", Job::KeyedSum(input)) => measure(&trial, input, ordinary::keyed_sum),
        ("", Job::AdEvents(input)) => measure(&trial, input, ordinary::ad_events),
        ("", Job::Latency(input)) => measure(&trial, input, ordinary::latency),
        ("tuned", Job::WordCount(input)) => measure(&trial, input, tuned::word_count),
        ("tuned", Job::Pipeline(input)) => measure(&trial, input, tuned::pipeline),
        ("tuned", Job::KeyedSum(input)) => measure(&trial, input, tuned::keyed_sum),
        ("combining", Job::WordCount(input)) => measure(&trial, input, ordinary::combining_word_count),
        ("two-processes", Job::WordCount(input)) => two_processes::word_count(&trial, input),
        _ => trial.unsupported(),
    }
}

fn measure<I: Copy + Send + Sync + 'static>(trial: &Trial, input: I, job: fn(&mut Worker, I)) -> Result<()> {
    let config = timely::Config::process(WORKERS);
    trial.measure(|| join(timely::execute(config, move |worker| job(worker, input))))
}

fn join(workers: Result<WorkerGuards<()>, String>) -> Result<()> {
    let results = workers.map_err(Error::msg)?.join();
    results.into_iter().try_for_each(|result| result.map_err(Error::msg))
}
