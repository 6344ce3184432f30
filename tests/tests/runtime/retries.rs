//! Replay by the spout or the runtime, and dead letters.

use std::collections::BTreeMap;

use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::testing::{Injection, TestRun};

use crate::parts::*;

topology! {
    fn flaky(end: u64, heard: Heard) {
        spout numbers = Tracked::new(0..end, &heard);
        bolt flaky = Refuse(u64::MAX), executors = 2;
        bolt sink = Discard;
        numbers -> flaky: shuffle;
        flaky -> sink: shuffle;
    }
}

fn retried(topology: Topology, policy: Retry) -> Topology {
    topology.configure("numbers", |node| node.retry(policy))
}

#[test]
fn a_failure_has_a_spout_polled_again_after_it_is_done() {
    let heard = Heard::default();
    let hears = heard.clone();
    let topology =
        flaky(0, heard.clone()).replace("numbers", move || Tracked::new(1..50, &hears).replaying());
    let mut run = TestRun::new(topology).fake_sink("sink");
    run.inject_randomly("flaky", 0.5, Injection::Fail("no".into()));
    assert!(run.finish().unwrap()["numbers"].failed > 10);
    assert_eq!(run.take_sorted::<u64>("sink"), upto(50)[1..]);
    assert_eq!(outcomes(&heard).0, upto(50)[1..]);
}

#[test]
fn retries_back_off_to_a_cap_and_end_in_a_dead_letter() {
    let heard = Heard::default();
    let policy = Retry::times(4).backoff(SECOND, SECOND * 5);
    let mut run = TestRun::new(retried(flaky(2, heard.clone()), policy)).tap("numbers.failures");
    for (second, attempts) in [(0, 1), (1, 2), (3, 3), (7, 4), (12, 5)] {
        if second > 0 {
            run.advance(SECOND * second - ms(1) - run.now());
            assert_eq!(run.summary()["flaky"].failed, attempts - 1);
            assert_eq!(heard.len(), 1);
            run.advance(ms(1));
        }
        assert_eq!(run.summary()["flaky"].failed, attempts);
    }
    let letter = Failed {
        component: "flaky".into(),
        cause: "0 is a multiple".into(),
        attempts: 5,
        position: "number 0".into(),
        tuple: r#"{"n":0}"#.into(),
        raw: Vec::new(),
    };
    assert_eq!(run.take::<Failed>("numbers.failures"), [letter]);
    assert_eq!(outcomes(&heard), (vec![0, 1], vec![]));
}

#[test]
fn giving_up_with_nowhere_to_send_the_tuple_stops_the_run() {
    let heard = Heard::default();
    let error = TestRun::new(retried(flaky(1, heard.clone()), Retry::times(2))).finish().unwrap_err();
    assert_says(
        error,
        &["`flaky`", "0 is a multiple", "from number 0 after 3 attempts", "`numbers.failures`"],
    );
    assert_eq!(heard.len(), 0);
}

#[test]
fn a_tuple_is_not_acked_if_its_dead_letter_is_not_written() {
    let heard = Heard::default();
    let mut run = TestRun::new(retried(flaky(1, heard.clone()), Retry::times(0))).tap("numbers.failures");
    run.inject_once("~numbers.failures", Injection::Fail("disk full".into()));
    assert_says(run.finish().unwrap_err(), &["disk full", "on the dead letter", "number 0"]);
    assert_eq!(heard.len(), 0);
}

#[tuple]
#[derive(Debug, Clone, PartialEq)]
struct Reading {
    n: u64,
    sensor: String,
    value: f64,
    raw: Vec<u8>,
    extra: Option<serde_json::Value>,
}

struct Refeed(std::vec::IntoIter<Failed>);

#[spout(emits(Reading))]
impl Refeed {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Result<Next, storm_core::FieldError> {
        let Some(letter) = self.0.next() else { return Ok(Next::Done) };
        out.emit_json("default", None, &letter.tuple).map(|_| Next::More)
    }
}

#[test]
fn dead_letters_can_be_fed_in_again() {
    fn reading(n: u64) -> Reading {
        let extra = (n > 0).then(|| serde_json::json!({"n": [n]}));
        Reading { n, sensor: "é\"".into(), value: (n as f64 + 0.1).ln() * 1e-7, raw: vec![0, 255], extra }
    }
    topology! {
        fn readings() {
            spout readings = Iter::new((0..100).map(reading));
            bolt check = Refuse(1);
            readings -> check: shuffle;
        }
    }
    let mut run = TestRun::new(readings()).tap("readings.failures");
    run.finish().unwrap();
    let letters = run.take::<Failed>("readings.failures");
    assert!(letters.iter().all(|letter| letter.attempts == 6));

    let mended = readings().replace("readings", move || Refeed(letters.clone().into_iter()));
    let mut run = TestRun::new(mended).fake_sink("check");
    let mut fed = run.take_structs::<Reading>("check");
    fed.sort_by_key(|reading| reading.n);
    assert_eq!(fed, (0..100).map(reading).collect::<Vec<_>>());
}

/// Each root is a tuple on two streams, one of them direct.
struct Pairs(u64, Heard);

#[spout(emits(Number, direct aimed = Aimed { n: u64 }))]
impl Pairs {
    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Next {
        let n = self.0;
        let mut root = out.with_id(n);
        root.emit(Number { n });
        root.emit_direct(task.tasks("aimed").unwrap().start + n as usize % 3, Aimed { n });
        self.0 += 1;
        if self.0 < 60 { Next::More } else { Next::Done }
    }

    fn ack(&mut self, id: u64) {
        self.1.push((id, None));
    }
}

#[test]
fn every_tuple_of_a_root_is_retried_to_the_same_place_or_dead_lettered() {
    topology! {
        fn pairs(heard: Heard, seen: Log<(usize, u64)>) {
            spout pairs = Pairs(0, heard.clone()), retry = Retry::times(2);
            bolt plain = Discard, executors = 2;
            bolt aimed = Record(seen.clone()), tasks = 3;
            pairs -> plain: shuffle;
            pairs.aimed -> aimed: direct;
        }
    }
    for seed in 0..20 {
        let (heard, seen) = (Heard::default(), Log::default());
        let topology = pairs(heard.clone(), seen.clone()).max_pending(1 + seed as usize * 3);
        let mut run = TestRun::new(topology).seed(seed).fake_sink("plain").tap("pairs.failures");
        run.inject_randomly("plain", 0.3, Injection::Fail("no".into()));
        run.inject_randomly("aimed", 0.3, Injection::Fail("no".into()));
        run.inject_randomly("aimed", 0.2, Injection::Delay(ms(150)));
        run.finish().unwrap();
        assert_eq!(outcomes(&heard).0, upto(60));
        let mut letters = BTreeMap::<_, u32>::new();
        run.take::<Failed>("pairs.failures")
            .into_iter()
            .for_each(|letter| *letters.entry(letter.tuple).or_default() += 1);
        let (plain, seen) = (run.take::<u64>("plain"), seen.take());
        assert!(seen.iter().all(|&(task, n)| task == n as usize % 3));
        for n in 0..60 {
            let arrived = plain.contains(&n) && seen.contains(&(n as usize % 3, n));
            assert!(arrived || letters.get(&format!(r#"{{"n":{n}}}"#)) == Some(&2), "{n}");
        }
    }
}

#[test]
fn tuples_that_wait_for_a_retry_hold_an_endless_spout_back() {
    let policy = Retry::times(5).backoff(DAY, DAY);
    let topology = retried(flaky(u64::MAX, Heard::default()), policy).replace("flaky", || Refuse(1));
    let mut run = TestRun::new(topology).limit(400_000);
    let waiting = run.summary()["numbers"].pending;
    run.advance(DAY / 2);
    assert!(waiting < 100_000 && run.summary()["numbers"].pending == waiting);
}

topology! {
    fn summing() {
        spout numbers = Iter::new((0..5).map(|n| Number { n }));
        bolt refuse = Refuse(u64::MAX);
        bolt count = Count;
        numbers -> refuse: shuffle;
        numbers -> count: global;
    }
}

#[test]
fn nothing_is_replayed_into_a_total_unless_the_user_accepts_that() {
    assert_eq!(summing().run().unwrap_err().to_string(), "`refuse` (task 3) failed: 0 is a multiple");
    let asked = retried(summing(), Retry::times(1));
    assert_says(asked.clone().run().unwrap_err(), &["would count twice", "`approximate`"]);
    let accepted = asked.configure("count", storm_core::Node::approximate);
    let mut run = TestRun::new(accepted).tap("numbers.failures").tap("count");
    run.finish().unwrap();
    assert_eq!(run.take_sorted::<(u64, u64)>("count")[..2], [(0, 2), (1, 1)]);
}

#[test]
fn with_checkpoints_a_failure_rolls_back_up_to_a_cap() {
    let mut run = TestRun::new(summing().rollbacks(Retry::times(3))).checkpoints();
    assert_says(run.finish().unwrap_err(), &["0 is a multiple"]);
    assert_eq!((run.summary().rollbacks, run.now()), (3, ms(100 + 200 + 400)));

    let mut wired = TestRun::new(summing()).checkpoints().tap("refuse.failures").tap("count");
    assert_eq!(wired.finish().unwrap().rollbacks, 0);
    assert_eq!(wired.take_sorted::<(u64, u64)>("count"), [0, 1, 2, 3, 4].map(|n| (n, 1)));
}
