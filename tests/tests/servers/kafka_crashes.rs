//! Programs that are killed. Each test runs again as its own child, which is the program.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use storm_core::connectors::kafka::{Kafka, Source};
use storm_core::prelude::*;
use tempfile::TempDir;

use crate::kafka_sink::{assert_tallied, tally};
use crate::probe::{Probe, run_until};
use crate::support::kafka::{TIMEOUT, Topic};
use crate::support::{Process, rounds, variable};

const ARGUMENTS: &str = "CHILD_ARGUMENTS";

fn child(test: &str, arguments: &[&str]) -> Process {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--ignored", "--exact", &format!("kafka_crashes::{test}")])
        .env(ARGUMENTS, arguments.join("\n"));
    Process::start(command.stdout(Stdio::null()))
}

fn arguments<const N: usize>() -> Option<[String; N]> {
    Some(std::env::var(ARGUMENTS).ok()?.lines().map(str::to_owned).collect::<Vec<_>>().try_into().unwrap())
}

fn kafka() -> Kafka {
    Kafka::new(variable("KAFKA_BROKERS")).connect_timeout(TIMEOUT)
}

struct SlowFile(std::fs::File);

#[bolt]
impl SlowFile {
    fn execute(&mut self, text: &str) -> std::io::Result<()> {
        std::thread::sleep(Duration::from_millis(1));
        self.0.write_all(format!("{text}\n").as_bytes())
    }
}

topology! {
    fn to_file(source: Source, path: String) {
        spout records = source.clone().text();
        bolt file = SlowFile(std::fs::File::options().append(true).open(&path)?), executors = 2;

        records -> file: shuffle;
    }
}

#[test]
#[ignore = "needs Kafka"]
fn every_record_reaches_a_slow_sink_over_kills() {
    const TEST: &str = "every_record_reaches_a_slow_sink_over_kills";
    if let Some([topic, path]) = arguments() {
        // A static member is replaced at once, instead of after its session has timed out.
        let kafka = kafka().set("group.instance.id", "only").set("auto.commit.interval.ms", "10");
        to_file(kafka.source(&topic, &topic), path).run().unwrap();
    }
    let (topic, file, kills) = (Topic::new(3), tempfile::NamedTempFile::new().unwrap(), rounds(8, 50));
    let written = || std::fs::read_to_string(file.path()).unwrap();
    let start = || child(TEST, &[&topic.name, file.path().to_str().unwrap()]);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(15);
    for kill in 0..kills {
        topic.deal(kill * 600..(kill + 1) * 600);
        let goal = written().lines().count() + rng.random_range(1..600);
        start().until(|| written().lines().count() >= goal);
    }
    assert!(topic.progress() > 0 && topic.progress() < 600 * kills as i64);
    start().until(|| topic.progress() == 600 * kills as i64);
    let seen: BTreeSet<usize> = written().lines().map(|line| line.parse().unwrap()).collect();
    assert!(seen.into_iter().eq(0..600 * kills));
}

/// Ends the process when librdkafka logs a given step of its transactions.
struct Fuse;

static STEPS_LEFT: AtomicUsize = AtomicUsize::new(0);

impl Write for Fuse {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let is_step = text.contains("Transaction state change") || text.contains("Transactional API called");
        if is_step && STEPS_LEFT.fetch_sub(1, Relaxed) == 1 {
            std::process::abort();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
#[ignore = "needs Kafka"]
fn results_are_written_once_whichever_step_of_a_commit_is_the_last() {
    const TEST: &str = "results_are_written_once_whichever_step_of_a_commit_is_the_last";
    let job = |kafka: Kafka, input: &str, output: &str, state: &str| {
        let topology = tally(kafka.source(input, input), kafka.target(output), Probe::acking());
        topology.state_dir(state).checkpoint_interval(Duration::from_millis(20))
    };
    if let Some([input, output, state, step]) = arguments() {
        STEPS_LEFT.store(step.parse().unwrap(), Relaxed);
        let level = tracing_subscriber::filter::LevelFilter::DEBUG;
        tracing_subscriber::fmt().with_max_level(level).with_writer(|| Fuse).init();
        job(kafka().set("debug", "eos"), &input, &output, &state).run().unwrap();
    }
    // Opening takes 3 steps and a transaction 8. In a new directory the first stores only a receipt,
    // and the second is that of the first checkpoint. After a crash, the first may be a recovery.
    for first in (1..=20).rev().step_by(rounds(3, 1)) {
        let (input, output, state) = (Topic::new(2), Topic::new(2), TempDir::new().unwrap());
        let (state, mut end) = (state.path().to_str().unwrap(), 0);
        for step in [first, 1 + first * 5 % 12] {
            let mut program = child(TEST, &[&input.name, &output.name, state, &step.to_string()]);
            crate::support::until(|| {
                input.deal(0..7);
                end += 7;
                program.0.try_wait().unwrap().is_some()
            });
            assert_eq!(program.wait().code(), None, "it was to be killed");
        }
        run_until(job(input.kafka(), &input.name, &output.name, state), || input.progress() == end as i64);
        assert_tallied(&output, end);
    }
}
