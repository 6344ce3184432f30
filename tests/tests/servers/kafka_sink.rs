//! What the sink writes, where, and how often.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rdkafka::Message;
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::Consumer;
use rdkafka::message::Headers;
use serde::Serialize;
use storm_core::connectors::kafka::{Source, Target};
use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;
use tempfile::TempDir;

use crate::probe::{Line, Probe, Tally, Verdict, assert_has, failure, run_until};
use crate::support::kafka::{TIMEOUT, Topic, block_on};
use crate::support::{until, variable};

#[tuple]
#[derive(Serialize)]
struct Note {
    text: String,
}

topology! {
    fn write(target: Target, texts: Vec<String>, dead: Collector<Failed>) {
        spout notes = Iter::new(texts.clone().into_iter().map(|text| Note { text }));
        bolt sink = target.clone().json::<Note>().with(|note, record| {
            record.key(&*note.text).header("length", note.text.len().to_string()).timestamp(1234)
        });
        bolt dead = dead.sink();

        notes -> sink: shuffle;
        sink.failures -> dead: shuffle;
    }
}

topology! {
    pub fn tally(source: Source, target: Target, probe: Probe) {
        spout records = source.clone().text();
        bolt tally = Tally;
        bolt probe = probe.clone();
        bolt sink = target.clone().encode::<Line, String>(|line, record| {
            record.value(line.text);
            Ok(())
        });

        records -> tally: fields(text);
        tally -> probe: shuffle;
        tally -> sink: shuffle;
    }
}

/// `tally` has written what it should for the numbers below `end`, modulo 7, and nothing twice.
#[track_caller]
pub fn assert_tallied(output: &Topic, end: usize) {
    let mut expected: Vec<_> = (0..end).map(|n| format!("{} {}", n % 7, n / 7 + 1)).collect();
    let mut found = Vec::new();
    // A commit returns before its markers are written.
    until(|| {
        found = output.texts();
        found.len() >= end
    });
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs Kafka"]
fn keys_go_where_the_java_client_puts_them() {
    let keys: Vec<_> = (0..200).map(|n| "kü".repeat(n % 5) + &n.to_string()).chain([String::new()]).collect();
    let (ours, theirs) = (Topic::new(7), Topic::new(7));
    write(ours.target(), keys.clone(), Collector::new()).run().unwrap();

    let mut java = Command::new("java");
    java.args([
        "-Dfile.encoding=UTF-8",
        "-cp",
        &variable("KAFKA_CLASSPATH"),
        "org.apache.kafka.tools.ConsoleProducer",
    ]);
    java.args([
        "--bootstrap-server",
        &theirs.brokers,
        "--topic",
        &theirs.name,
        "--reader-property",
        "parse.key=true",
    ]);
    let mut java = java.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    keys.iter().for_each(|key| writeln!(java.stdin.as_ref().unwrap(), "{key}\tvalue").unwrap());
    assert!(java.wait().unwrap().success());

    let places = |topic: &Topic| -> BTreeMap<_, _> {
        topic.read().iter().map(|record| (record.key().unwrap().to_vec(), record.partition())).collect()
    };
    assert_eq!(places(&ours).len(), keys.len());
    assert_eq!(places(&ours), places(&theirs));
}

#[test]
#[ignore = "needs Kafka"]
fn a_record_has_its_headers_and_time_and_one_too_large_fails_alone() {
    let state = TempDir::new().unwrap();
    for checkpoints in [false, true] {
        let (topic, dead) = (Topic::new(1), Collector::new());
        let topology = write(topic.target(), vec!["x".repeat(600_000), "a \"b\"".into()], dead.clone());
        if checkpoints { topology.state_dir(state.path()) } else { topology }.run().unwrap();
        until(|| !topic.read().is_empty());

        let [record] = &topic.read()[..] else { panic!("one record was to be written") };
        let header = record.headers().unwrap().get(0);
        assert_eq!(record.payload().unwrap(), br#"{"text":"a \"b\""}"#);
        assert_eq!(
            (header.key, header.value, record.timestamp().to_millis()),
            ("length", Some(&b"5"[..]), Some(1234))
        );
        assert_has(&dead.take()[0].cause, &["past `message.max.bytes`"]);
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_tuple_fails_when_the_broker_refuses_its_record() {
    let (topic, dead) =
        (Topic::on(&variable("KAFKA_BROKERS"), 1, &[("max.message.bytes", "1000")]), Collector::new());
    write(topic.target(), vec!["x".repeat(2000)], dead.clone()).run().unwrap();
    assert_has(&dead.take()[0].cause, &[&topic.brokers, &topic.name, "MessageSizeTooLarge"]);
}

#[test]
#[ignore = "needs Kafka"]
fn results_are_written_once_over_rollbacks_and_changes_of_scale() {
    let (input, output, state) = (Topic::new(3), Topic::new(2), TempDir::new().unwrap());
    let probe = Probe::new(|text, before| {
        if text.starts_with("3 ") && text.ends_with("50") && before == 0 {
            Verdict::Fail
        } else {
            Verdict::Ack
        }
    });
    for (round, tasks) in [2, 4, 1, 3].into_iter().enumerate() {
        let end = 700 * (round + 1);
        input.deal((end - 700..end).map(|n| n % 7));
        let topology = tally(input.source(), output.target(), probe.clone()).state_dir(state.path());
        let topology = ["records", "tally", "sink"]
            .iter()
            .fold(topology, |all, name| all.configure(name, |node| node.executors(tasks)));
        run_until(topology.checkpoint_interval(Duration::from_millis(50)), || input.progress() == end as i64);
        assert_tallied(&output, end);
    }
    assert!(probe.count() > 2800);
}

fn copy(from: &Path) -> TempDir {
    let to = TempDir::new().unwrap();
    assert!(Command::new("cp").arg("-a").arg(from.join(".")).arg(to.path()).status().unwrap().success());
    to
}

#[test]
#[ignore = "needs Kafka"]
fn a_resume_that_could_write_twice_is_refused() {
    let (input, output, state) = (Topic::new(1), Topic::new(1), TempDir::new().unwrap());
    let target = output.kafka().set("transactional.id", &output.name).target(&output.name);
    // Its only checkpoint is that of the stop, which therefore holds records.
    let job = |target: &Target, state: &TempDir, probe: &Probe| {
        let topology = tally(input.source(), target.clone(), probe.clone());
        topology.state_dir(state.path()).checkpoint_interval(Duration::from_secs(3600))
    };
    let probe = Probe::acking();
    let round = |target: &Target, end| {
        input.deal(0..7);
        run_until(job(target, &state, &probe), || probe.count() == end);
        assert_tallied(&output, end);
    };
    round(&target, 7);
    let backup = copy(state.path());
    round(&target, 14);
    assert_has(&failure(job(&target, &backup, &probe)), &["`sink`", "the state directory is an old copy"]);

    let groups = output.watcher.fetch_group_list(None, TIMEOUT).unwrap();
    let receipts =
        groups.groups().iter().find(|group| group.name().starts_with(&format!("{}-", output.name))).unwrap();
    block_on(output.admin.delete_groups(&[receipts.name()], &AdminOptions::new()))
        .unwrap()
        .remove(0)
        .unwrap();
    assert_has(&failure(job(&target, &state, &probe)), &["`sink`", "7 records", "`assume_written`"]);
    round(&target.clone().assume_written(true), 21);
    round(&target, 28);
}
