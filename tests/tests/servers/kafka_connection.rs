//! Addresses, credentials, and a broker that goes away.

use std::io::Write;
use std::net::TcpListener;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use storm_core::Error;
use storm_core::connectors::kafka::{Kafka, Source, Target, Text};
use storm_core::prelude::*;

use crate::kafka_spout::{read, timed};
use crate::probe::{Probe, assert_has, during, failure, numbers, range, run_until};
use crate::support::kafka::{TIMEOUT, Topic};
use crate::support::{Server, variable};

topology! {
    fn relay(source: Source, target: Target, probe: Probe) {
        spout records = source.clone().text();
        bolt probe = probe.clone();
        bolt sink = target.clone().encode::<Text, String>(|text, record| {
            record.value(text.text);
            Ok(())
        });

        records -> probe: shuffle;
        records -> sink: shuffle;
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_wrong_address_topic_or_setting_is_named() {
    // It listens, so that nothing else can, and never answers.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (topic, address) = (Topic::new(1), listener.local_addr().unwrap().to_string());
    let wrong = Kafka::new(&address);
    assert_has(
        &failure(read(wrong.source("t", "g"), Probe::acking())),
        &["`records`", &address, "within 5s"],
    );
    let target = wrong.connect_timeout(Duration::from_secs(1)).target("t");
    assert_has(&failure(relay(topic.source(), target, Probe::acking())), &["`sink`", &address, "within 1s"]);

    let refusal = |kafka: Kafka, name: &str| failure(read(kafka.source(name, "g"), Probe::acking()));
    assert_has(
        &refusal(topic.kafka(), "no-such-topic"),
        &[&topic.brokers, "there is no topic `no-such-topic`"],
    );
    assert_has(
        &refusal(topic.kafka().set("enable.auto.commit", "true"), &topic.name),
        &["`enable.auto.commit`"],
    );
    let misspelt = refusal(topic.kafka().set("sasl.pasword", "hunter2"), &topic.name);
    assert!(misspelt.contains("`sasl.pasword`") && !misspelt.contains("hunter2"), "{misspelt}");
}

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        LOG.lock().unwrap().write(line)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
#[ignore = "needs Kafka"]
fn tls_and_sasl_work_and_no_password_is_shown() {
    tracing_subscriber::fmt()
        .with_max_level(tracing_subscriber::filter::LevelFilter::DEBUG)
        .with_writer(|| Log)
        .init();
    let (input, output, address) = (Topic::new(1), Topic::new(1), variable("KAFKA_SECURE_BROKERS"));
    let secure = |password: &str| {
        let kafka = Kafka::new(&address).connect_timeout(TIMEOUT).set("debug", "conf,security,broker");
        let kafka =
            kafka.set("security.protocol", "sasl_ssl").set("ssl.ca.location", variable("KAFKA_CERTIFICATE"));
        kafka.set("sasl.mechanism", "PLAIN").set("sasl.username", "test").set("sasl.password", password)
    };
    let job = |reader: &Kafka, writer: &Kafka| {
        relay(reader.source(&input.name, &input.name), writer.target(&output.name), Probe::acking())
    };
    let (right, wrong) = (secure("test-password"), secure("wrong-password"));
    input.put(0, 0..3);
    run_until(job(&right, &right), || input.committed() == [3]);
    assert_eq!(numbers(&output.texts()), range(0..3));

    let errors = [failure(job(&wrong, &right)), failure(job(&right, &wrong))];
    assert_has(&errors[0], &["`records`", &address, "Invalid username or password"]);
    assert_has(&errors[1], &["`sink`", &address, "Invalid username or password"]);
    let shown = format!("{errors:?} {right:?} {}", String::from_utf8_lossy(&LOG.lock().unwrap()));
    assert_has(&shown, &["sasl.username = "]);
    assert!(!shown.contains("test-password") && !shown.contains("wrong-password"));
}

#[test]
#[ignore = "needs Kafka"]
fn a_stop_with_full_queues_writes_and_commits_all_that_was_read() {
    let (input, output, probe) = (Topic::new(2), Topic::new(2), Probe::acking());
    input.deal(0..100_000);
    let source = input.kafka().set("auto.commit.interval.ms", "3600000").source(&input.name, &input.name);
    let target = output.kafka().set("linger.ms", "1000").target(&output.name);
    let run = during(relay(source, target, probe.clone()).start().unwrap(), || probe.count() > 0);
    probe.blocked.store(true, Relaxed);
    run.handle().stop();
    probe.blocked.store(false, Relaxed);
    run.wait().unwrap();
    assert_eq!(numbers(&output.texts()), probe.numbers());
    assert_eq!(input.progress(), probe.count() as i64);
}

#[test]
#[ignore = "needs Java, to start Kafka"]
fn an_outage_is_not_idleness_and_a_stop_during_one_says_what_is_unconfirmed() {
    let server = Server::start("kafka");
    let [clock, unwritten, uncommitted, output] = [(); 4].map(|()| Topic::on(&server.address(), 1, &[]));
    let (timer, before_sink, held) = (Probe::acking(), Probe::acking(), Probe::holding());
    clock.send([1000, 1001].map(|time| clock.record(0).timestamp(time).payload(&b""[..])));
    uncommitted.put(0, 0..5);
    let committing = during(
        read(uncommitted.source(), held.clone()).tuple_timeout(Duration::from_secs(600)).start().unwrap(),
        || held.count() == 5,
    );
    // Its sink keeps what it is given for longer than the broker will be there.
    let target = output.kafka().set("linger.ms", "200000").target(&output.name);
    let writing =
        relay(unwritten.source(), target, before_sink.clone()).drain_timeout(Duration::from_secs(1));
    unwritten.put(0, 0..7);
    let writing = during(writing.start().unwrap(), || before_sink.count() == 7);
    let watermark = || timer.watermark.load(Relaxed);
    let timing = timed(clock.source(), timer.clone(), Duration::from_millis(100)).start().unwrap();
    let timing = during(timing, || watermark() > 1001);

    server.run("stop");
    held.release();
    assert!(matches!(writing.stop(), Err(Error::Unfinished { unconfirmed: 7, .. })));
    let error = committing.stop().unwrap_err().to_string();
    assert_has(&error, &["`records`", &server.address(), "5 processed records is unconfirmed"]);

    let (frozen, since) = (watermark(), Instant::now());
    server.run("start");
    let late = Duration::from_millis(u64::try_from(watermark() - frozen).unwrap());
    assert!(late < since.elapsed() / 2, "the watermark moved by {late:?} while the broker was away");
    let at = frozen + 3_000_000;
    clock.send([at; 2].map(|time| clock.record(0).timestamp(time).payload(&b""[..])));
    during(timing, || watermark() > at).stop().unwrap();
    assert_eq!(timer.seen(), ["on time"; 4]);
}
