//! Errors and panics: what stops a run, wired failures, and restarts.

use std::time::Duration;

use storm_core::Error;
use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::testing::{BoltTest, Injection, TestRun};

use crate::parts::*;

#[derive(Clone, Copy)]
struct Trouble {
    at: &'static str,
    panics: bool,
}

impl Trouble {
    fn reach(self, place: &str) -> Result<(), String> {
        if self.at != place {
            return Ok(());
        }
        assert!(!self.panics, "trouble in {place}");
        Err(format!("trouble in {place}"))
    }
}

struct Troubled(Trouble, Log<()>);

#[bolt(emits(Number))]
impl Troubled {
    fn prepare(&mut self) -> Result<(), String> {
        self.0.reach("prepare")
    }

    fn execute(&mut self, n: u64, out: &mut Out<Self>) -> Result<(), String> {
        out.emit(Number { n });
        if n < 20_000 { Ok(()) } else { self.0.reach("execute") }
    }

    fn tick(&mut self) -> Result<(), String> {
        self.0.reach("tick")
    }

    fn flush(&mut self) -> Result<(), String> {
        self.0.reach("flush")
    }

    fn finish(&mut self) -> Result<(), String> {
        self.0.reach("finish")
    }

    fn cleanup(&mut self) -> Result<(), String> {
        self.1.push(());
        self.0.reach("cleanup")
    }
}

impl Drop for Troubled {
    fn drop(&mut self) {
        self.0.reach("drop").unwrap();
    }
}

#[test]
fn trouble_in_any_handler_ends_the_run_and_names_component_and_task() {
    topology! {
        fn troubled(trouble: Trouble, end: u64) {
            spout numbers = Numbers(0..end);
            bolt flood = Repeat(2);
            bolt troubled = |task| {
                let trouble = Trouble { at: if task.index() == 1 { trouble.at } else { "" }, ..trouble };
                trouble.reach("new")?;
                Troubled(trouble, Log::default())
            }, executors = 2, tick = ms(20);
            bolt wide = Repeat(2);
            numbers -> flood: shuffle;
            flood -> troubled: shuffle;
            troubled -> wide: shuffle;
        }
    }
    let endless = ["new", "prepare", "execute", "tick"].map(|at| (at, u64::MAX));
    for (at, end) in endless.into_iter().chain(["flush", "finish", "cleanup", "drop"].map(|at| (at, 1000))) {
        for panics in [true, false] {
            let Err(Error::Failed(why)) = troubled(Trouble { at, panics }, end).run() else { panic!("{at}") };
            let kind = if panics || at == "drop" { FailureKind::Panic } else { FailureKind::Error };
            assert_eq!((&*why.component, why.task, why.kind), ("troubled", 4, kind), "{at}");
            assert_says(why.message, &[&format!("trouble in {at}")]);
        }
    }
}

struct TroubledSpout(Trouble, u64);

#[spout(emits(Number))]
impl TroubledSpout {
    fn open(&mut self) -> Result<(), String> {
        self.0.reach("open")
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Result<Next, String> {
        self.0.reach("next_tuple")?;
        self.1 += 1;
        out.emit_with_id(self.1, Number { n: self.1 });
        Ok(if self.1 < 3 { Next::More } else { Next::Done })
    }

    fn ack(&mut self, _id: u64) -> Result<(), String> {
        self.0.reach("ack")
    }

    fn fail(&mut self, _id: u64, _why: Failure) -> Result<(), String> {
        self.0.reach("fail")
    }

    fn close(&mut self) -> Result<(), String> {
        self.0.reach("close")
    }
}

#[test]
fn trouble_in_a_spout_ends_the_run_and_the_other_tasks_are_cleaned_up() {
    topology! {
        fn troubled(trouble: Trouble, cleaned: Log<()>) {
            spout source = TroubledSpout(trouble, 0);
            bolt refuse = Refuse(2);
            bolt other = Troubled(Trouble { at: "", panics: false }, cleaned.clone()), tasks = 2;
            source -> refuse: shuffle;
            refuse -> other: shuffle;
        }
    }
    for at in ["open", "next_tuple", "ack", "fail", "close"] {
        for panics in [true, false] {
            let cleaned = Log::default();
            let error = TestRun::new(troubled(Trouble { at, panics }, cleaned.clone())).finish().unwrap_err();
            assert_says(error, &["`source` (task 4)", &format!("trouble in {at}")]);
            assert!(at == "open" || cleaned.len() == 2);
        }
    }
}

struct Deaf;

#[spout(emits(Number))]
impl Deaf {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit_with_id(0, Number { n: 0 });
        Next::Done
    }

    fn ack(&mut self, _id: u8) {}
}

topology! {
    fn refusing() {
        spout numbers = Numbers(0..1);
        bolt refuse = Refuse(2);
        numbers -> refuse: shuffle;
    }
}

#[test]
fn an_error_that_no_spout_can_take_back_stops_the_run() {
    for topology in [refusing(), refusing().replace("numbers", || Deaf)] {
        assert_eq!(format!("{:?}", topology.run().unwrap_err()), "`refuse` (task 2) failed: 0 is a multiple");
    }
}

#[tuple]
#[derive(Debug, Clone, PartialEq)]
struct Order {
    n: u64,
    customer: String,
    lines: Vec<(String, u8)>,
}

fn order(n: u64) -> Order {
    Order { n, customer: format!("\"{n}\"\n"), lines: vec![("tea".into(), 2)] }
}

struct DeadLetters(Log<Failed>);

#[bolt]
impl DeadLetters {
    fn execute(&mut self, #[whole] failed: Failed) {
        self.0.push(failed);
    }
}

struct Careless;

#[bolt]
impl Careless {
    fn execute(&mut self, n: u64, input: Held, out: &mut Out<Self>) {
        match n {
            0 => input.fail("held and failed"),
            1 => drop(input),
            _ => {
                out.reject(Failed { cause: "by hand".into(), raw: vec![0xff], ..Failed::default() });
                input.ack();
            }
        }
    }
}

#[test]
fn wired_failures_carry_the_whole_tuple_to_one_sink() {
    topology! {
        fn wired(log: Log<Failed>) {
            spout orders = Iter::new((0..3).map(order));
            bolt refuse = Refuse(2);
            bolt careless = Careless;
            bolt log = DeadLetters(log.clone());
            orders -> refuse: shuffle;
            orders -> careless: shuffle;
            refuse.failures -> log: shuffle;
            careless.failures -> log: shuffle;
        }
    }
    let log = Log::default();
    let summary = wired(log.clone()).run().unwrap();
    assert_eq!((summary["refuse"].failed, summary["careless"].failed), (2, 2));
    let mut log = log.take();
    log.sort_by_key(|failed| (failed.component.clone(), failed.tuple.clone()));
    let json = |n| format!(r#"{{"n":{n},"customer":"\"{n}\"\n","lines":[["tea",2]]}}"#);
    assert_eq!((&*log[0].cause, &*log[0].raw), ("by hand", &[0xff][..]));
    let expected = [
        ("careless", "held and", 0),
        ("careless", "dropped", 1),
        ("refuse", "0 is", 0),
        ("refuse", "2 is", 2),
    ];
    assert_eq!(log.len(), 5);
    for (failed, (component, cause, n)) in log[1..].iter().zip(expected) {
        assert_eq!((&*failed.component, failed.attempts, &failed.tuple), (component, 1, &json(n)));
        assert_says(&failed.cause, &[cause]);
    }
}

#[test]
fn a_wired_failure_stays_in_its_tree() {
    topology! {
        fn wired(held: Log<(usize, Held)>) {
            spout numbers = Numbers(0..0);
            bolt refuse = Refuse(2);
            bolt log = HoldAny(held.clone());
            numbers -> refuse: shuffle;
            refuse.failures -> log: shuffle;
        }
    }
    struct HoldAny(Log<(usize, Held)>);
    #[bolt]
    impl HoldAny {
        fn execute(&mut self, cause: &str, input: Held) {
            self.0.push((cause.len(), input));
        }
    }
    let held = Log::default();
    let mut run = TestRun::new(wired(held.clone())).fake_spout("numbers");
    run.feed_all("numbers", [0, 1, 2].map(|n| Number { n }));
    assert_eq!(run.pending(), [0, 2]);
    let mut letters = held.take();
    letters.remove(0).1.ack();
    letters.remove(0).1.fail("disk full");
    assert_eq!((run.acked(), &*run.failed()[0].1.component), (vec![0, 1], "log"));
}

#[test]
fn a_rejected_record_with_nowhere_to_go_stops_the_run() {
    let mut bolt = BoltTest::new(|| Careless);
    bolt.feed(Number { n: 2 });
    assert_says(bolt.finish().unwrap_err(), &["`bolt`", "by hand"]);
}

/// Holds odd numbers, panics at 0, and otherwise emits how many inputs this instance has had.
#[derive(Default)]
struct Fragile(u64, Vec<Held>);

#[bolt(emits(Seen { inputs: u64, at: i64 }))]
impl Fragile {
    fn execute(&mut self, n: u64, input: Held, out: &mut Out<Self>) {
        self.0 += 1;
        assert!(n != 0, "zero");
        if n % 2 == 1 {
            return self.1.push(input);
        }
        out.emit(Seen { inputs: self.0, at: out.now() });
        input.ack();
    }
}

#[test]
fn a_restarted_bolt_fails_its_inputs_at_once_and_comes_back_after_its_delay() {
    let mut bolt = BoltTest::new(Fragile::default).configure(|node| node.restart(Retry::times(2)));
    for n in [2, 1, 0, 2] {
        bolt.feed(Number { n });
    }
    let failed: Vec<_> =
        bolt.failed().into_iter().map(|(number, why)| (number, why.kind, why.message)).collect();
    assert_eq!(failed, [1, 2].map(|number| (number, FailureKind::Panic, "zero".to_owned())));
    assert_eq!(bolt.pending(), [3]);
    bolt.advance(SECOND);
    bolt.feed(Number { n: 0 });
    bolt.feed(Number { n: 2 });
    bolt.advance(SECOND);
    assert_eq!(bolt.take::<(u64, i64)>(), [(1, 0), (1, 100), (1, 1200)]);
    assert_eq!(bolt.run().summary()["bolt"].panicked, 3);

    // A minute of health starts the count again.
    bolt.advance(SECOND * 60);
    for _ in 0..3 {
        bolt.feed(Number { n: 0 });
    }
    assert_says(bolt.finish().unwrap_err(), &["`bolt` (task 1) panicked: zero"]);
    assert_eq!(bolt.run().now(), ms(62_300));
}

#[test]
fn a_restart_does_not_lose_an_untracked_tuple_in_silence() {
    let topology = refusing().replace("refuse", Fragile::default);
    let topology = topology.configure("refuse", |node| node.restart(Retry::default()));
    assert_says(topology.clone().run().unwrap_err(), &["panicked: zero"]);
    let mut wired = TestRun::new(topology).tap("refuse.failures");
    wired.finish().unwrap();
    assert_eq!(wired.take::<Failed>("refuse.failures")[0].tuple, r#"{"n":0}"#);
}

#[test]
fn restarts_on_threads_lose_no_tuple_and_spare_the_other_tasks() {
    struct Once50(Log<u64>);
    #[bolt(emits(Number))]
    impl Once50 {
        fn execute(&mut self, n: u64, out: &mut Out<Self>) {
            let mut first = false;
            self.0.wait(|panicked| {
                first = n.is_multiple_of(500) && !panicked.contains(&n);
                true
            });
            if first {
                self.0.push(n);
                panic!("first time");
            }
            out.emit(Number { n });
        }
    }
    topology! {
        fn restarting(panicked: Log<u64>, built: Log<()>, seen: Log<(usize, u64)>) {
            spout numbers = Iter::new((0..3000).map(|n| Number { n }));
            bolt fragile = { built.push(()); Once50(panicked.clone()) },
                tasks = 3, restart = Retry::times(10).backoff(Duration::ZERO, Duration::ZERO);
            bolt sink = Record(seen.clone());
            numbers -> fragile: shuffle;
            fragile -> sink: shuffle;
        }
    }
    let (built, seen) = (Log::default(), Log::default());
    let summary = restarting(Log::default(), built.clone(), seen.clone()).run().unwrap();
    assert_eq!((summary["fragile"].panicked, built.len()), (6, 3 + 6));
    assert_eq!(seen.sorted(), (0..3000).map(|n| (0, n)).collect::<Vec<_>>());
}

struct Shaky(Log<u64>, Heard);

#[spout(emits(Number))]
impl Shaky {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let n = self.0.len() as u64;
        self.0.push(n);
        assert!(n != 2, "shaken");
        out.emit_with_id(n, Number { n });
        if n < 3 { Next::More } else { Next::Done }
    }

    fn ack(&mut self, id: u64) {
        self.1.push((id, None));
    }

    fn fail(&mut self, id: u64, why: Failure) {
        self.1.push((id, Some(why)));
    }
}

#[test]
fn a_restarted_spout_hears_once_of_each_id_that_it_had_out() {
    let (calls, heard) = (Log::default(), Heard::default());
    let hears = heard.clone();
    let topology = refusing().replace("numbers", move || Shaky(calls.clone(), hears.clone()));
    let topology =
        topology.replace("refuse", || Pass).configure("numbers", |node| node.restart(Retry::default()));
    let mut run = TestRun::new(topology);
    run.inject_once("refuse", Injection::Delay(SECOND));
    run.finish().unwrap();
    let (acked, failed) = outcomes(&heard);
    assert_eq!(acked, [3]);
    assert_eq!(
        Vec::from_iter(failed.iter().map(|(id, why)| (*id, why.kind))),
        [0, 1].map(|id| (id, FailureKind::Panic))
    );
}

struct HalfWay(Log<()>);

#[bolt(emits(Total), stateless)]
impl HalfWay {
    fn execute(&mut self, #[key] n: u64, #[state] count: &mut u64) {
        *count += 1000;
        if n == 5 && self.0.len() == 0 {
            self.0.push(());
            panic!("half way");
        }
        *count -= 999;
    }

    fn finish(&mut self, #[key] n: u64, #[state] count: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { n, count: *count });
    }
}

#[test]
fn state_that_a_panic_left_half_updated_is_never_checkpointed() {
    topology! {
        fn halfway(panicked: Log<()>) {
            spout numbers = Iter::new((0..10).map(|n| Number { n }));
            bolt count = HalfWay(panicked.clone()), executors = 2, restart = Retry::default();
            numbers -> count: fields(n);
        }
    }
    for seed in 0..20 {
        let mut run = TestRun::new(halfway(Log::default())).seed(seed).crashes(1).tap("count");
        run.finish().unwrap();
        assert_eq!(run.take_sorted::<(u64, u64)>("count"), (0..10).map(|n| (n, 1)).collect::<Vec<_>>());
    }
}
