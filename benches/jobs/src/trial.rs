//! One run of one job on one engine: its arguments, its timing, its check and its line of JSON.

use std::time::{Duration, Instant};
use std::{fmt, fs};

use anyhow::{Result, bail, ensure};
use clap::{Parser, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::tally::take_total;
use crate::{Digest, Lines, Tally, ad_events, cache, keyed_sum, latency, pipeline, word_count};

/// The name of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// 100 MB of text, each word routed by key.
    WordCount,
    /// 100 million pairs through three shuffles.
    Pipeline,
    /// 50 million pairs summed under a million keys.
    KeyedSum,
    /// A million JSON events, filtered and counted per campaign and window.
    AdEvents,
    /// 10,000 tuples a second through three hops.
    Latency,
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// A job with its input, ready in memory.
#[derive(Clone, Copy)]
pub enum Job {
    /// See [`word_count`].
    WordCount(Lines),
    /// See [`pipeline`].
    Pipeline(pipeline::Input),
    /// See [`keyed_sum`].
    KeyedSum(keyed_sum::Input),
    /// See [`ad_events`].
    AdEvents(ad_events::Input),
    /// See [`latency`].
    Latency(latency::Input),
}

impl Job {
    fn load(workload: Workload, scale: f64) -> Result<Self> {
        let scaled = |full: usize| (full as f64 * scale).ceil() as usize;
        Ok(match workload {
            Workload::WordCount => Self::WordCount(word_count::load(scaled(word_count::BYTES))?),
            Workload::Pipeline => Self::Pipeline(pipeline::Input { len: scaled(pipeline::PAIRS) }),
            Workload::KeyedSum => Self::KeyedSum(keyed_sum::Input { len: scaled(keyed_sum::PAIRS) }),
            Workload::AdEvents => Self::AdEvents(ad_events::load(scaled(ad_events::EVENTS))?),
            Workload::Latency => {
                Self::Latency(latency::Input { len: latency::WARM_UP as usize + scaled(latency::TUPLES) })
            }
        })
    }

    /// The number of tuples and the answer, by the plainest code.
    fn solve(self) -> (usize, Digest) {
        let mut tally = Tally::default();
        let tuples = match self {
            Self::WordCount(input) => word_count::reference(input, &mut tally),
            Self::Pipeline(input) => pipeline::reference(input, &mut tally),
            Self::KeyedSum(input) => keyed_sum::reference(input, &mut tally),
            Self::AdEvents(input) => ad_events::reference(input, &mut tally),
            Self::Latency(input) => latency::reference(input, &mut tally),
        };
        drop(tally);
        (tuples, take_total().0)
    }
}

/// Reads a `--scale` argument.
pub fn parse_scale(text: &str) -> Result<f64> {
    let scale = text.parse()?;
    ensure!(scale > 0.0 && scale <= 100.0, "the scale must be above 0 and at most 100");
    Ok(scale)
}

/// Runs one job once, checks the answer, and prints one line of JSON.
#[derive(Parser)]
struct Args {
    workload: Workload,
    /// Multiplies the size of the input.
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// Which of this program's ways of writing the job to run.
    #[arg(long, default_value = "")]
    variant: String,
}

/// What an engine prints.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Figures {
    /// The words, pairs or events in the input.
    pub tuples: usize,
    /// The time from starting the engine until it had the answer and had stopped.
    pub seconds: f64,
    /// The median latency in microseconds, for the latency job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p50_us: Option<f64>,
    /// Its 99th percentile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99_us: Option<f64>,
}

/// The run that the command line asks for.
pub struct Trial {
    /// What to run.
    pub job: Job,
    /// Its name.
    pub workload: Workload,
    /// The value of `--variant`; empty by default.
    pub variant: String,
    tuples: usize,
    expected: Digest,
}

impl Trial {
    /// Reads `WORKLOAD [--scale F] [--variant NAME]`, and loads the input and the expected answer.
    pub fn from_args() -> Result<Self> {
        let Args { workload, scale, variant } = Args::parse();
        let job = Job::load(workload, scale)?;
        let answer =
            cache::file(&format!("{workload}-{scale}.json"), || Ok(serde_json::to_string(&job.solve())?))?;
        let (tuples, expected) = serde_json::from_slice(&fs::read(answer)?)?;
        Ok(Self { job, workload, variant, tuples, expected })
    }

    /// Times `run`, checks the [`Tally`]s that it dropped, and prints the figures.
    pub fn measure(&self, run: impl FnOnce() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        run()?;
        let elapsed = start.elapsed();
        let (answer, latencies) = take_total();
        self.check(answer, elapsed, latencies)?.print()
    }

    /// Checks a run that was timed elsewhere. Latencies are in nanoseconds.
    pub fn check(&self, answer: Digest, elapsed: Duration, mut latencies: Vec<u64>) -> Result<Figures> {
        let Self { workload, expected, .. } = self;
        ensure!(answer == *expected, "wrong answer to {workload}: got {answer:?}, expected {expected:?}");
        latencies.sort_unstable();
        let percentile = |p| latencies.get(latencies.len() * p / 100).map(|&ns| ns as f64 / 1e3);
        Ok(Figures {
            tuples: self.tuples,
            seconds: elapsed.as_secs_f64(),
            p50_us: percentile(50),
            p99_us: percentile(99),
        })
    }

    /// Prints this process's share of the answer as JSON, for the measuring process to submit.
    pub fn print_share() -> Result<()> {
        println!("{}", serde_json::to_string(&take_total().0)?);
        Ok(())
    }

    /// The error for a job and variant that this program does not have.
    pub fn unsupported<T>(&self) -> Result<T> {
        bail!("this engine has no variant {:?} of {}", self.variant, self.workload)
    }
}

impl Figures {
    /// Prints the line that the harness reads.
    pub fn print(&self) -> Result<()> {
        println!("{}", serde_json::to_string(self)?);
        Ok(())
    }
}
