//! Decoding, starting points, and what is committed.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rdkafka::admin::AdminOptions;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Message, Offset};
use serde::Deserialize;
use storm_core::Running;
use storm_core::connectors::Collector;
use storm_core::connectors::kafka::{self, Source, Start};
use storm_core::prelude::*;
use tempfile::TempDir;

use crate::probe::{Describe, Line, Probe, Tally, Verdict, assert_has, during, failure, range, run_until};
use crate::support::kafka::{TIMEOUT, Topic, block_on, config};
use crate::support::until;

topology! {
    pub fn read(source: Source, probe: Probe) {
        spout records = source.clone().text();
        bolt probe = probe.clone();

        records -> probe: shuffle;
    }
}

topology! {
    fn read_with_dead_letters(source: Source, probe: Probe, dead: Probe) {
        spout records = source.clone().text(), retry = Retry::times(2).backoff(Duration::from_millis(1), Duration::MAX);
        bolt probe = probe.clone();
        bolt describe = Describe;
        bolt dead = dead.clone();

        records -> probe: shuffle;
        records.failures -> describe: shuffle;
        describe -> dead: shuffle;
    }
}

pub fn lag(run: &Running) -> Option<f64> {
    run.handle().metrics()["records"].source_lag
}

#[tuple]
#[derive(Deserialize)]
struct Order {
    id: u64,
    note: &str,
}

#[test]
#[ignore = "needs Kafka"]
fn json_is_read_with_escapes_and_what_does_not_fit_is_a_dead_letter() {
    topology! {
        fn orders(source: Source, orders: Collector<(u64, String)>, dead: Collector<Failed>) {
            spout records = source.clone().json::<Order>();
            bolt orders = orders.sink();
            bolt dead = dead.sink();

            records -> orders: shuffle;
            records.failures -> dead: shuffle;
        }
    }
    let topic = Topic::new(1);
    topic.put(0, [r#"{"id":1,"note":"plain","more":[]}"#, r#"{"note":"a \"b\"\n\u00e9","id":2}"#]);
    topic.put(0, ["\u{feff}{\"id\":3,\"note\":\"marked\"}\r\n", r#"{"id":"4","note":""}"#, "{"]);
    topic.send([topic.record(0), topic.record(0).payload(b"\xff")]);
    let (good, dead) = (Collector::new(), Collector::new());
    run_until(orders(topic.source(), good.clone(), dead.clone()), || topic.committed() == [7]);

    assert_eq!(good.take(), [(1, "plain".into()), (2, "a \"b\"\né".into()), (3, "marked".into())]);
    let dead = dead.take();
    let positions: Vec<_> = dead.iter().map(|failed| failed.position.clone()).collect();
    assert_eq!(
        positions,
        [3, 4, 6].map(|offset| format!("topic `{}` partition 0 offset {offset}", topic.name))
    );
    assert_has(&dead[0].cause, &["expected u64"]);
    assert_eq!((&dead[1].raw[..], &dead[2].raw[..]), (&b"{"[..], &b"\xff"[..]));
}

#[test]
#[ignore = "needs Kafka"]
fn a_record_comes_with_all_that_kafka_knows_of_it() {
    type Row = (Vec<u8>, bool, Vec<u8>, Vec<kafka::Header>, i64, String, i32, i64);
    topology! {
        fn both(source: Source, other: Source, rows: Collector<Row>, probe: Probe) {
            spout records = source.clone().bytes();
            spout traces = other.clone().decode::<Line, _>(|record| {
                record.header("trace").map(|trace| str::from_utf8(trace).map(|text| Line { text })).transpose()
            });
            bolt rows = rows.sink();
            bolt probe = probe.clone();

            records -> rows: shuffle;
            traces -> probe: shuffle;
        }
    }
    let (topic, second) = (Topic::new(2), Topic::new(1));
    let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("abc") });
    topic.send([topic.record(1).key(b"k").payload(b"\0\xff").timestamp(1234).headers(headers)]);
    second.send([second.record(0).timestamp(99)]);
    let (rows, probe, mut all) = (Collector::new(), Probe::acking(), Vec::new());
    let other = topic.kafka().source(&topic.name, &second.name);
    run_until(both(topic.source().and(&second.name), other, rows.clone(), probe.clone()), || {
        all.extend(rows.take());
        all.len() == 2 && probe.count() == 1
    });

    all.sort_by_key(|row| row.4);
    let header = kafka::Header { name: "trace".into(), value: Some(b"abc".into()) };
    assert_eq!(all[0], (vec![], true, vec![], vec![], 99, second.name.clone(), 0, 0));
    assert_eq!(all[1], (vec![0, 255], false, b"k".into(), vec![header], 1234, topic.name.clone(), 1, 0));
    assert_eq!(probe.seen(), ["abc"]);
}

#[test]
#[ignore = "needs Kafka"]
fn the_commit_passes_aborted_records_and_a_trailing_marker() {
    let topic = Topic::new(1);
    let producer: BaseProducer =
        config(&topic.brokers).set("transactional.id", &topic.name).create().unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
    for (values, keep) in
        [(&["0", "1"][..], true), (&["no"], false), (&["5"], true), (&["no"], false), (&["9"], true)]
    {
        producer.begin_transaction().unwrap();
        for value in values {
            producer.send(topic.record(0).payload(value.as_bytes())).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
        if keep { producer.commit_transaction(TIMEOUT) } else { producer.abort_transaction(TIMEOUT) }
            .unwrap();
    }
    let probe = Probe::acking();
    let run = during(read(topic.source(), probe.clone()).start().unwrap(), || topic.committed() == [11]);
    until(|| lag(&run) == Some(0.0));
    run.stop().unwrap();
    assert_eq!(probe.numbers(), [0, 1, 5, 9]);
}

#[test]
#[ignore = "needs Kafka"]
fn the_commit_passes_the_gaps_that_compaction_leaves() {
    let settings = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0"), ("segment.ms", "1")];
    let topic = Topic::on(&crate::support::variable("KAFKA_BROKERS"), 1, &settings);
    let values: Vec<_> = (0..11).map(|offset| offset.to_string()).collect();
    for (offset, key) in b"abcccc".iter().chain(b"dddde").enumerate() {
        topic.send([topic.record(0).key(&[*key][..]).payload(values[offset].as_bytes())]);
    }
    until(|| topic.read().iter().map(Message::offset).eq([0, 1, 5, 9, 10]));
    let probe = Probe::acking();
    run_until(read(topic.source(), probe.clone()), || topic.committed() == [11]);
    assert_eq!(probe.numbers(), [0, 1, 5, 9, 10]);
}

#[test]
#[ignore = "needs Kafka"]
fn records_lost_to_retention_stop_the_run_unless_failures_are_wired() {
    let topic = Topic::new(1);
    topic.put(0, 0..2);
    run_until(read(topic.source(), Probe::acking()), || topic.committed() == [2]);
    topic.put(0, 2..10);
    block_on(topic.admin.delete_records(&topic.list(Offset::Offset(7)), &AdminOptions::new())).unwrap();

    let lost = "offsets 2 to 6 were deleted before they were read";
    assert_has(&failure(read(topic.source(), Probe::acking())), &["`records`", &topic.name, lost]);
    assert_eq!(topic.committed(), [2]);

    let (probe, dead) = (Probe::acking(), Probe::acking());
    run_until(read_with_dead_letters(topic.source(), probe.clone(), dead.clone()), || {
        topic.committed() == [10]
    });
    assert_eq!((probe.numbers(), dead.count()), (range(7..10), 1));
    assert_has(&dead.seen()[0], &[lost]);
}

#[test]
#[ignore = "needs Kafka"]
fn the_commit_passes_a_bad_record_only_when_its_dead_letter_is_confirmed() {
    let topic = Topic::new(1);
    topic.put(0, 0..100);
    // Every record fails once, with the pending window full, and one fails always.
    let probe =
        Probe::new(|text, before| if text == "3" || before == 0 { Verdict::Fail } else { Verdict::Ack });
    let dead = Probe::holding();
    let run =
        read_with_dead_letters(topic.source(), probe.clone(), dead.clone()).max_pending(10).start().unwrap();
    let run = during(run, || probe.count() == 201 && dead.count() == 1 && topic.committed() == [3]);
    assert_has(&dead.seen()[0], &["partition 0 offset 3 | 3 | it is refused"]);
    dead.release();
    let run = during(run, || topic.committed() == [100]);

    topic.send([
        topic.record(0).payload(b"100"),
        topic.record(0).payload(b"\xff"),
        topic.record(0).payload(b"102"),
    ]);
    let run = during(run, || probe.count() == 205 && dead.count() == 2 && topic.committed() == [101]);
    assert_has(&dead.seen()[1], &["offset 101 | 1 | it is not UTF-8", "| \\xff"]);
    dead.release();
    during(run, || topic.committed() == [103]).stop().unwrap();
}

#[test]
#[ignore = "needs Kafka"]
fn a_failure_that_nothing_takes_back_stops_the_run_before_its_offset() {
    topology! {
        fn tallied(source: Source, probe: Probe) {
            spout records = source.clone().text();
            bolt tally = Tally;
            bolt probe = probe.clone();

            records -> tally: fields(text);
            tally -> probe: shuffle;
        }
    }
    let topic = Topic::new(1);
    topic.put(0, 0..10);
    let probe = || Probe::new(|text, _| if text.starts_with('3') { Verdict::Fail } else { Verdict::Ack });
    assert_has(&failure(tallied(topic.source(), probe())), &["give the run a state directory"]);

    let state = TempDir::new().unwrap();
    for topology in [
        tallied(topic.source(), probe()).configure("tally", storm_core::Node::approximate),
        read(topic.source(), probe()).configure("records", |node| node.retry(Retry::times(1))),
        tallied(topic.source(), probe()).state_dir(state.path()).rollbacks(Retry::times(1)),
    ] {
        assert_has(&failure(topology), &["`probe`", "it is refused"]);
        assert!(topic.committed()[0] <= 3);
        until(|| topic.members().is_empty());
    }
}

#[test]
#[ignore = "needs Kafka"]
fn it_starts_at_a_time_unless_the_group_has_a_position() {
    let topic = Topic::new(2);
    let at = |partition, time, value: &'static [u8]| topic.record(partition).timestamp(time).payload(value);
    topic.send([at(0, 1000, b"1"), at(0, 2000, b"2"), at(0, 3000, b"3"), at(1, 1500, b"0")]);
    let probe = Probe::acking();
    run_until(read(topic.source().start(Start::Time(2000)), probe.clone()), || topic.committed() == [3, 1]);
    topic.send([at(1, 1, b"4")]);
    run_until(read(topic.source().start(Start::Time(2000)), probe.clone()), || topic.committed() == [3, 2]);
    assert_eq!(probe.numbers(), [2, 3, 4]);
}

#[test]
#[ignore = "needs Kafka"]
fn the_latest_offset_is_fixed_before_the_first_checkpoint_and_new_partitions_are_read_whole() {
    for checkpoints in [false, true] {
        let (mut topic, state, probe) = (Topic::new(1), TempDir::new().unwrap(), Probe::acking());
        let kafka = topic.kafka().set("topic.metadata.refresh.interval.ms", "200");
        let mut topology = read(kafka.source(&topic.name, &topic.name).start(Start::Latest), probe.clone());
        if checkpoints {
            topology = topology.state_dir(state.path()).checkpoint_interval(Duration::from_secs(3600));
        }
        topic.put(0, [100, 101]);
        let run = during(topology.clone().start().unwrap(), || topic.committed() == [2]);
        run.handle().abort();
        run.wait().unwrap_err();

        topic.put(0, [0]);
        let run = during(topology.start().unwrap(), || probe.count() == 1);
        topic.grow(2);
        topic.put(1, [1, 2]);
        during(run, || probe.count() == 3).stop().unwrap();
        assert_eq!((probe.numbers(), topic.committed()), (range(0..3), vec![3, 2]));
    }
}

struct Late;

#[bolt(emits(Line))]
impl Late {
    fn execute(&mut self, timestamp: i64, out: &mut Out<Self>) {
        let text = if out.is_late(timestamp) { "late" } else { "on time" };
        out.emit(Line { text });
    }
}

topology! {
    pub fn timed(source: Source, probe: Probe, idle: Duration) {
        spout records = source.clone().text(), event_time(timestamp) = EventTime::disorder(Duration::ZERO).idle_after(idle);
        bolt late = Late;
        bolt probe = probe.clone(), tick = Duration::from_millis(10);

        records -> late: shuffle;
        late -> probe: shuffle;
    }
}

#[test]
#[ignore = "needs Kafka"]
fn the_watermark_waits_for_a_partition_that_is_behind_and_not_for_a_silent_one() {
    const HOUR: i64 = 3_600_000;
    let (topic, state, probe) = (Topic::new(3), TempDir::new().unwrap(), Probe::acking());
    topic.send((1..=20_000).map(|time| topic.record(0).timestamp(HOUR + time).payload(&b"ahead"[..])));
    topic.send((1..=20_000).map(|time| topic.record(1).timestamp(time).payload(&b"behind"[..])));
    let topology = timed(topic.source(), probe.clone(), Duration::from_millis(100));
    let topology = topology.configure("records", |node| node.executors(2).tasks(4)).state_dir(state.path());
    run_until(topology, || probe.count() == 40_000 && probe.watermark.load(Relaxed) >= HOUR + 20_000);
    assert!(probe.seen().iter().all(|text| text == "on time"));
}
