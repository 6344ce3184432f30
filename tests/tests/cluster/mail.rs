//! Groupings, fields, acks, timeouts and watermarks between workers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;

use crate::support::{Sockets, finish, results, run, until};

const COUNT: u64 = 6000;

/// Emits each number on `default`, and to one task of `by_direct`.
struct Numbers(std::iter::StepBy<std::ops::Range<u64>>);

#[spout(emits(Number { n: u64, key: &str }), emits(direct picks = Pick { n: u64 }))]
impl Numbers {
    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Next {
        let Some(n) = self.0.next() else { return Next::Done };
        out.emit(Number { n, key: &format!("key {}", n % 50) });
        out.emit_direct(task.tasks("by_direct").unwrap().start + n as usize % 6, Pick { n });
        Next::More
    }
}

struct Witness;

#[bolt(emits(Seen { bolt: &str, index: usize, from: usize, n: u64 }))]
impl Witness {
    fn execute(&mut self, n: u64, tuple: TupleView<'_>, task: &Context, out: &mut Out<Self>) {
        let from = tuple.task() - task.tasks("numbers").unwrap().start;
        out.emit(Seen { bolt: task.component(), index: task.index(), from, n });
    }
}

topology! {
    fn groupings(seen: Collector<(String, usize, usize, u64)>) {
        spout numbers = |task| Numbers((task.index() as u64..COUNT).step_by(task.count())), executors = 3, tasks = 6;
        bolt by_shuffle = Witness, executors = 3, tasks = 6;
        bolt by_fields = Witness, executors = 3, tasks = 6;
        bolt by_all = Witness, executors = 3, tasks = 6;
        bolt by_global = Witness, executors = 3, tasks = 6;
        bolt by_none = Witness;
        bolt by_direct = Witness, executors = 3, tasks = 6;
        bolt by_local = Witness, executors = 6;
        bolt by_partial = Witness, executors = 3, tasks = 6;
        bolt by_custom = Witness, executors = 3, tasks = 6;
        bolt sink = seen.sink();

        numbers -> by_shuffle: shuffle;
        numbers -> by_fields: fields(key);
        numbers -> by_all: all;
        numbers -> by_global: global;
        numbers -> by_none: none;
        numbers.picks -> by_direct: direct;
        numbers -> by_local: local_or_shuffle;
        numbers -> by_partial: partial_key(key);
        numbers -> by_custom: custom(|tuple, tasks| [tuple.n as usize % tasks, (tuple.n as usize + 1) % tasks]);
        by_shuffle -> sink: global;
        by_fields -> sink: global;
        by_all -> sink: global;
        by_global -> sink: global;
        by_none -> sink: global;
        by_direct -> sink: global;
        by_local -> sink: global;
        by_partial -> sink: global;
        by_custom -> sink: global;
    }
}

#[test]
fn every_grouping_keeps_its_promise() {
    let seen = Collector::new();
    let workers = Sockets::new(3).start(&groupings(seen.clone()));
    let metrics = workers[0].handle().metrics();
    finish(workers);
    let worker_of = |name: &str, index: usize| {
        let executors = &metrics.component(name).unwrap().executors;
        executors.iter().find(|it| it.tasks.contains(&(executors[0].tasks.start + index))).unwrap().worker
    };

    let mut bolts = BTreeMap::<String, BTreeMap<u64, Vec<usize>>>::new();
    for (bolt, index, from, n) in seen.take_sorted() {
        assert_eq!(from as u64, n % 6, "the task that sent {n} to {bolt}");
        bolts.entry(bolt).or_default().entry(n).or_default().push(index);
    }
    assert_eq!(bolts.len(), 9);
    for (bolt, numbers) in &bolts {
        assert_eq!(numbers.len() as u64, COUNT, "{bolt}");
        let mut by_key = BTreeMap::<u64, BTreeSet<usize>>::new();
        for (&n, tasks) in numbers {
            let sixth = n as usize % 6;
            by_key.entry(n % 50).or_default().extend(tasks);
            match bolt.as_str() {
                "by_all" => assert_eq!(*tasks, [0, 1, 2, 3, 4, 5]),
                "by_global" => assert_eq!(*tasks, [0]),
                "by_direct" => assert_eq!(*tasks, [sixth]),
                "by_custom" => assert_eq!(*tasks, if sixth == 5 { [0, 5] } else { [sixth, sixth + 1] }),
                "by_local" | "by_none" => {
                    let workers: Vec<_> = tasks.iter().map(|&index| worker_of(bolt, index)).collect();
                    assert_eq!(workers, [worker_of("numbers", sixth)], "{bolt}");
                }
                _ => assert_eq!(tasks.len(), 1, "{bolt}"),
            }
        }
        let spread = by_key.values().map(BTreeSet::len).max().unwrap();
        assert!(
            spread
                <= [("by_fields", 1), ("by_partial", 2)].iter().find(|it| it.0 == bolt).map_or(6, |it| it.1)
        );
    }
    for task in 0..6 {
        let share = bolts["by_shuffle"].values().filter(|tasks| tasks[0] == task).count() as u64;
        assert!(share.abs_diff(COUNT / 6) <= 3, "task {task} has {share}");
    }
}

#[tuple]
#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
struct Mixed {
    id: u64,
    flag: bool,
    signed: i32,
    real: f64,
    text: String,
    more: String,
    bytes: Vec<u8>,
    nested: Option<BTreeMap<String, Vec<i8>>>,
}

struct Pass;

#[bolt(emits(Mixed))]
impl Pass {
    fn execute(&mut self, #[whole] tuple: Mixed, out: &mut Out<Self>) {
        out.emit(tuple);
    }
}

struct Narrow;

#[bolt(emits(Part { id: u64, more: &str }))]
impl Narrow {
    fn execute(&mut self, more: &str, id: u64, out: &mut Out<Self>) {
        out.emit(Part { id, more });
    }
}

topology! {
    fn fields(input: Vec<Mixed>, whole: Collector<Mixed>, parts: Collector<(u64, String)>) {
        spout source = Iter::new(input.clone());
        bolt pass = Pass, executors = 2, tasks = 5;
        bolt narrow = Narrow, executors = 2;
        bolt whole_sink = whole.sink();
        bolt part_sink = parts.sink();

        source -> pass: fields(text);
        pass -> narrow: shuffle;
        pass -> whole_sink: global;
        narrow -> part_sink: global;
    }
}

#[test]
fn every_kind_of_field_arrives_as_it_left() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(10);
    let text = |rng: &mut Xoshiro256PlusPlus| -> String {
        let longest = [0, 3, 17, 17, 17, 300][rng.random_range(0..6)];
        (0..rng.random_range(0..=longest))
            .map(|_| ['a', 'b', 'é', '雨', '🌩'][rng.random_range(0..5)])
            .collect()
    };
    let input = (0..3000).map(|id| Mixed {
        id,
        flag: rng.random(),
        signed: rng.random(),
        real: rng.random(),
        text: text(&mut rng),
        // One is larger than several frames.
        more: if id == 1500 { "ü".repeat(1 << 20) } else { text(&mut rng) },
        bytes: text(&mut rng).into_bytes(),
        nested: rng.random_bool(0.5).then(|| BTreeMap::from([(text(&mut rng), vec![rng.random(), -1])])),
    });
    let (input, whole, parts) = (Vec::from_iter(input), Collector::new(), Collector::new());
    run(2, &fields(input.clone(), whole.clone(), parts.clone()));

    let mut arrived = whole.take();
    arrived.sort_by_key(|tuple| tuple.id);
    assert!(arrived == input);
    assert!(parts.take_sorted().into_iter().eq(input.into_iter().map(|tuple| (tuple.id, tuple.more))));
}

type Verdicts = Arc<Mutex<Vec<(u64, Option<Failure>)>>>;

struct Tracked(std::ops::Range<u64>, Verdicts);

#[spout(emits(Job { n: u64 }))]
impl Tracked {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(n) = self.0.next() else { return Next::Done };
        out.emit_with_id(n, Job { n });
        Next::More
    }

    fn ack(&mut self, id: u64) {
        self.1.lock().unwrap().push((id, None));
    }

    fn fail(&mut self, id: u64, why: Failure) {
        self.1.lock().unwrap().push((id, Some(why)));
    }
}

struct Twice;

#[bolt(emits(Job))]
impl Twice {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        (0..2).for_each(|_| out.emit(Job { n }));
    }
}

/// Emits one tuple for each ten numbers, anchored to all their inputs.
#[derive(Default)]
struct Tens(BTreeMap<u64, Vec<Held>>);

#[bolt(emits(Job))]
impl Tens {
    fn execute(&mut self, n: u64, input: Held, out: &mut Out<Self>) {
        let group = self.0.entry(n / 10).or_default();
        group.push(input);
        if group.len() == 20 {
            out.anchored_to(&*group).emit(Job { n: n / 10 });
            group.drain(..).for_each(Held::ack);
        }
    }
}

struct Picky;

#[bolt]
impl Picky {
    fn execute(&mut self, n: u64) -> Result<(), String> {
        if n % 7 == 3 { Err(format!("not {n}")) } else { Ok(()) }
    }
}

topology! {
    fn trees(verdicts: Verdicts) {
        spout jobs = |task| Tracked(task.index() as u64 * 1000..(task.index() as u64 + 1) * 1000, verdicts.clone()), executors = 2;
        bolt twice = Twice, executors = 3;
        bolt tens = Tens::default(), executors = 3;
        bolt picky = Picky, executors = 3;

        jobs -> twice: shuffle;
        twice -> tens: custom(|job, tasks| (job.n / 10) as usize % tasks);
        tens -> picky: shuffle;
    }
}

#[test]
fn each_root_hears_once_how_its_tree_ended() {
    let verdicts = Verdicts::default();
    let summary = run(3, &trees(verdicts.clone()).max_pending(100));
    let mut heard: Vec<_> =
        verdicts.lock().unwrap().drain(..).map(|(id, why)| (id, why.map(|it| it.message))).collect();
    heard.sort();
    let expected = (0..2000).map(|n| (n, (n / 10 % 7 == 3).then(|| format!("not {}", n / 10))));
    assert_eq!(heard, Vec::from_iter(expected));
    assert_eq!((summary["jobs"].acked, summary["jobs"].failed, summary["twice"].executed), (1710, 290, 2000));
}

#[derive(Default)]
struct Hoard(Vec<Held>);

#[bolt]
impl Hoard {
    fn execute(&mut self, _n: u64, input: Held) {
        self.0.push(input);
    }
}

topology! {
    fn hoarded(verdicts: Verdicts) {
        spout jobs = Tracked(0..1, verdicts.clone());
        bolt hoard = Hoard::default(), executors = 4;

        jobs -> hoard: all;
    }
}

#[test]
fn a_root_held_on_every_worker_gets_its_whole_timeout() {
    let (verdicts, timeout, began) = (Verdicts::default(), Duration::from_secs(1), Instant::now());
    let workers = Sockets::new(4).start(&hoarded(verdicts.clone()).tuple_timeout(timeout));
    until("the root fails", || !verdicts.lock().unwrap().is_empty());
    assert!(began.elapsed() >= timeout);
    finish(workers);
    let kinds: Vec<_> =
        verdicts.lock().unwrap().iter().map(|(_, why)| why.as_ref().map(|it| it.kind)).collect();
    assert_eq!(kinds, [Some(FailureKind::Timeout)]);
}

/// Blocks on its first input until the test lets go.
struct Stuck(Option<mpsc::Receiver<()>>);

#[bolt]
impl Stuck {
    fn execute(&mut self, _n: u64) {
        let _ = self.0.take().map(|gate| gate.recv());
    }
}

topology! {
    fn stuck(gate: Once<mpsc::Receiver<()>>, taken: Arc<AtomicU64>) {
        spout source = counted(taken.clone());
        bolt target = Stuck(Some(gate.take()?));

        source -> target: shuffle;
    }
}

fn counted(taken: Arc<AtomicU64>) -> Iter<Box<dyn Iterator<Item = Job>>, Job> {
    Iter::new(Box::new((0..200_000).map(move |_| Job { n: taken.fetch_add(1, SeqCst) }))
        as Box<dyn Iterator<Item = Job>>)
}

#[test]
fn a_stuck_bolt_holds_back_a_spout_on_another_worker() {
    let ((release, gate), taken) = (mpsc::channel(), Arc::<AtomicU64>::default());
    let workers = Sockets::new(2).start(&stuck(gate.into(), taken.clone()));
    until("the spout is blocked", || workers[1].handle().metrics()["source"].blocked > 0.2);
    assert!(taken.load(SeqCst) < 1000);
    drop(release);
    assert_eq!(finish(workers)["target"].executed, 200_000);
}

/// Emits a click each millisecond, and then waits.
struct Clicks(std::ops::Range<i64>);

#[spout(emits(Click { at: i64, second: i64 }))]
impl Clicks {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(at) = self.0.next() else { return Next::Idle };
        out.emit(Click { at, second: at / 1000 });
        Next::More
    }
}

struct Restamp;

#[bolt(emits(Click))]
impl Restamp {
    fn execute(&mut self, at: i64, second: i64, out: &mut Out<Self>) {
        out.emit(Click { at, second });
    }
}

struct PerSecond;

#[bolt(emits(Rate { second: i64, clicks: u64 }), needs_event_time)]
impl PerSecond {
    fn execute(&mut self, #[key] second: i64, #[state] clicks: &mut u64, out: &mut Out<Self>) {
        *clicks += 1;
        out.set_timer(TimerKind::Event, (second + 1) * 1000);
    }

    fn timer(&mut self, #[key] second: i64, #[state] clicks: &mut u64, out: &mut Out<Self>) {
        out.emit(Rate { second, clicks: *clicks });
    }
}

topology! {
    fn rates(rates: Collector<(i64, u64)>) {
        spout clicks = |task| Clicks(0..9500 + 500 * task.index() as i64), executors = 2;
        bolt restamp = Restamp, executors = 3, event_time(at) = Duration::ZERO;
        bolt per_second = PerSecond, executors = 3;
        bolt sink = rates.sink();

        clicks -> restamp: shuffle;
        restamp -> per_second: fields(second);
        per_second -> sink: global;
    }
}

#[test]
fn watermarks_fire_timers_only_after_their_rows() {
    let (collector, mut fired) = (Collector::new(), Vec::new());
    let workers = Sockets::new(3).start(&rates(collector.clone()));
    until("nine seconds have closed", || {
        fired.extend(collector.take());
        fired.len() >= 9
    });
    fired.sort_unstable();
    assert_eq!(fired, Vec::from_iter((0..9).map(|second| (second, 2000))));
    workers[0].handle().stop();
    assert!(finish(workers).stopped);
}

struct Fragile;

#[bolt]
impl Fragile {
    fn execute(&mut self, value: u64) {
        assert_ne!(value, 77, "planted");
    }
}

topology! {
    fn fragile() {
        spout a_source = Iter::values(0..100u64);
        bolt fragile = Fragile;

        a_source -> fragile: shuffle;
    }
}

#[test]
fn a_panic_on_one_worker_is_the_result_of_all() {
    for result in results(Sockets::new(3).start(&fragile())) {
        let error = result.unwrap_err().to_string();
        assert!(error.contains("`fragile` (task 2) panicked") && error.contains("planted"), "{error}");
    }
}
