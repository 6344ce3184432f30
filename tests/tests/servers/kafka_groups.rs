//! Sharing a topic between copies of a program, and keeping it from them.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::kafka_spout::{lag, read};
use crate::probe::{Probe, Verdict, assert_has, during, failure, range, run_until};
use crate::support::kafka::Topic;
use crate::support::until;

fn a_second_copy_takes_over_partitions_with_tuples_in_flight(setting: &str, value: &str) {
    let topic = Topic::new(4);
    let source = topic.kafka().set(setting, value).source(&topic.name, &topic.name);
    // The first copy keeps offset 10 of every partition, and acks it only after the rebalance.
    let is_kept = |text: &str| (40..44).contains(&text.parse::<u64>().unwrap());
    let first = Probe::new(
        move |text, before| if is_kept(text) && before == 0 { Verdict::Hold } else { Verdict::Ack },
    );
    let second = Probe::acking();
    let mut last = vec![-1; 4];
    let mut committed = || {
        let now = topic.committed();
        assert!(now.iter().zip(&last).all(|(now, last)| now >= last), "{last:?} went back to {now:?}");
        last.clone_from(&now);
        now
    };
    topic.deal(0..400);
    let one = read(source.clone(), first.clone()).tuple_timeout(Duration::from_secs(600)).start().unwrap();
    let one = during(one, || first.count() == 400 && committed() == [10; 4]);
    let two = during(read(source, second.clone()).start().unwrap(), || {
        second.count() == 180 && committed().iter().filter(|&&offset| offset == 100).count() >= 2
    });
    topic.deal(400..800);
    let two = during(two, || {
        second.count() == 380 && committed().iter().filter(|&&offset| offset == 200).count() >= 2
    });
    first.release();
    let one = during(one, || committed() == [200; 4]);

    two.stop().unwrap();
    topic.deal(800..1200);
    during(one, || committed() == [300; 4]).stop().unwrap();
    assert_eq!(committed(), [300; 4]);
    let seen: BTreeSet<_> = first.numbers().into_iter().chain(second.numbers()).collect();
    assert_eq!(Vec::from_iter(seen), range(0..1200));
    assert_eq!(second.count(), 380);
}

#[test]
#[ignore = "needs Kafka"]
fn copies_share_a_topic_cooperatively() {
    a_second_copy_takes_over_partitions_with_tuples_in_flight("client.id", "defaults");
}

#[test]
#[ignore = "needs Kafka"]
fn copies_share_a_topic_eagerly() {
    a_second_copy_takes_over_partitions_with_tuples_in_flight("partition.assignment.strategy", "range");
}

#[test]
#[ignore = "needs Kafka"]
fn copies_share_a_topic_as_the_broker_assigns_it() {
    a_second_copy_takes_over_partitions_with_tuples_in_flight("group.protocol", "consumer");
}

#[test]
#[ignore = "needs Kafka"]
fn a_blocked_topology_stays_in_its_group_and_shows_its_lag() {
    let (topic, probe) = (Topic::new(2), Probe::acking());
    let kafka = topic.kafka().set("session.timeout.ms", "6000").set("max.poll.interval.ms", "6000");
    topic.deal(0..100_000);
    probe.blocked.store(true, Relaxed);
    let run =
        read(kafka.source(&topic.name, &topic.name), probe.clone()).tuple_timeout(Duration::from_secs(600));
    let run = during(run.start().unwrap(), || topic.members().len() == 1);
    let (members, since) = (topic.members(), Instant::now());
    topic.deal(100_000..200_000);
    until(|| lag(&run) > Some(150_000.0) && since.elapsed() > Duration::from_secs(9));
    assert_eq!(topic.members(), members);

    probe.blocked.store(false, Relaxed);
    let run = during(run, || topic.progress() == 200_000);
    assert_eq!(topic.members(), members);
    run.stop().unwrap();
    assert_eq!(probe.numbers(), range(0..200_000));
}

#[test]
#[ignore = "needs Kafka"]
fn a_run_with_checkpoints_shares_its_group_with_nobody() {
    let (topic, state, other) = (Topic::new(2), TempDir::new().unwrap(), TempDir::new().unwrap());
    let probe = Probe::acking();
    let plain = || read(topic.source(), probe.clone());
    topic.deal(0..10);
    let member = during(plain().start().unwrap(), || topic.progress() == 10);
    let early = TempDir::new().unwrap();
    assert_has(&failure(plain().state_dir(early.path())), &["`records`", &topic.name, "has other members"]);
    member.stop().unwrap();

    topic.deal(10..20);
    run_until(plain().state_dir(state.path()), || topic.progress() == 20);
    topic.deal(20..30);
    for intruder in [plain().state_dir(other.path()), plain()] {
        assert_has(
            &failure(intruder),
            &["`records`", &topic.name, "belongs to a run with another state directory"],
        );
    }
    until(|| topic.members().is_empty());
    run_until(plain().state_dir(state.path()), || topic.progress() == 30);
    assert_eq!(probe.numbers(), range(0..30));
}
