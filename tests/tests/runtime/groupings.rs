//! Where each grouping sends tuples.

use std::collections::{BTreeMap, BTreeSet};

use storm_core::connectors::Iter;
use storm_core::prelude::*;
use storm_core::testing::TestRun;

use crate::parts::*;

type Seen = Log<(usize, u64)>;

/// The tasks that got each number.
fn tasks_by_number(seen: &Seen) -> BTreeMap<u64, Vec<usize>> {
    let mut tasks = BTreeMap::<_, Vec<_>>::new();
    seen.sorted().into_iter().for_each(|(task, n)| tasks.entry(n).or_default().push(task));
    tasks
}

fn shares(summary: &storm_core::Summary, name: &str) -> Vec<u64> {
    summary.component(name).unwrap().tasks.iter().map(|(_, counts)| counts.executed).collect()
}

fn spread(shares: &[u64]) -> u64 {
    shares.iter().max().unwrap() - shares.iter().min().unwrap()
}

topology! {
    fn shuffled(senders: usize, each: u64) {
        spout numbers = |task| in_each(task, Numbers(0..each)), executors = senders;
        bolt shuffle = Discard, executors = 3, tasks = 7;
        bolt local = Discard, executors = 4;
        bolt none = Discard, executors = 5;
        numbers -> shuffle: shuffle;
        numbers -> local: local_or_shuffle;
        numbers -> none: none;
    }
}

#[test]
fn shuffles_are_equal_to_within_one_tuple_per_sender() {
    for (senders, each) in [(1, 3), (1, 50_003), (3, 10_001)] {
        let summary = shuffled(senders, each).run().unwrap();
        for name in ["shuffle", "local", "none"] {
            assert_eq!(summary[name].executed, senders as u64 * each);
            assert!(spread(&shares(&summary, name)) <= senders as u64, "{name}");
        }
    }
}

#[test]
fn a_shuffle_stays_fair_for_few_slow_tuples() {
    let mut run = TestRun::new(shuffled(1, 0)).fake_spout("numbers");
    for n in 0..30 {
        run.feed("numbers", Number { n });
        run.advance(SECOND);
        let shares = shares(&run.summary(), "shuffle");
        assert_eq!(shares.iter().sum::<u64>(), n + 1);
        assert!(spread(&shares) <= 1);
    }
}

#[test]
fn local_or_shuffle_stays_in_the_senders_worker_if_it_can() {
    // Threads are dealt to workers by name: `local` has 0 to 3, `none` 4 to 8, and the spout 9.
    let local = |workers| shares(&TestRun::new(shuffled(1, 40).workers(workers)).finish().unwrap(), "local");
    assert_eq!(local(2), [0, 20, 0, 20]);
    assert_eq!(local(5), [10, 10, 10, 10]);
}

#[test]
fn all_global_and_fields() {
    topology! {
        fn grouped(all: Seen, global: Seen, fields: Seen) {
            spout numbers = |task| in_each(task, Numbers(0..500)), executors = 2, tasks = 3;
            bolt all = Record(all.clone()), executors = 2, tasks = 3;
            bolt global = Record(global.clone()), executors = 2, tasks = 3;
            bolt fields = Record(fields.clone()), executors = 2, tasks = 5;
            numbers -> all: all;
            numbers -> global: global;
            numbers -> fields: fields(n);
        }
    }
    let [all, global, fields] = [(); 3].map(|()| Seen::default());
    grouped(all.clone(), global.clone(), fields.clone()).run().unwrap();
    assert_eq!(tasks_by_number(&all), (0..500).map(|n| (n, vec![0, 0, 0, 1, 1, 1, 2, 2, 2])).collect());
    assert_eq!(tasks_by_number(&global), (0..500).map(|n| (n, vec![0; 3])).collect());
    let fields = tasks_by_number(&fields);
    assert!(fields.len() == 500 && fields.values().all(|tasks| *tasks == [tasks[0]; 3]));
    for task in 0..5 {
        assert!((70..130).contains(&fields.values().filter(|tasks| tasks[0] == task).count()));
    }
}

#[test]
fn partial_key_splits_a_hot_key_over_two_tasks() {
    topology! {
        fn skewed(seen: Seen) {
            spout numbers = Iter::new((0..4000).map(|n| Number { n: if n % 2 == 0 { 0 } else { n % 200 } }));
            bolt sink = Record(seen.clone()), executors = 2, tasks = 4;
            numbers -> sink: partial_key(n);
        }
    }
    let seen = Seen::default();
    let shares = shares(&skewed(seen.clone()).run().unwrap(), "sink");
    let tasks = tasks_by_number(&seen);
    assert!(tasks.values().all(|tasks| BTreeSet::from_iter(tasks).len() <= 2));
    assert_eq!(BTreeSet::from_iter(&tasks[&0]).len(), 2);
    assert!(shares.iter().sum::<u64>() == 4000 && shares.iter().all(|&share| share < 1400), "{shares:?}");
}

topology! {
    fn custom(choose: fn(u64, usize) -> Vec<usize>, seen: Seen, heard: Heard) {
        spout numbers = Tracked::new(0..600, &heard);
        bolt sink = Record(seen.clone()), executors = 2, tasks = 3;
        numbers -> sink: custom(move |number, tasks| choose(number.n, tasks));
    }
}

#[test]
fn custom_picks_any_number_of_tasks_and_each_gets_one_copy() {
    let choices: [fn(u64, usize) -> Vec<usize>; 2] = [
        |n, tasks| (0..tasks).rev().filter(|task| n >> task & 1 == 1).collect(),
        // As many picks as rows, so that a task's rows look like an unbroken run.
        |n, _| [vec![0, 0], vec![], vec![0], vec![0]][n as usize % 4].clone(),
    ];
    for choose in choices {
        let (seen, heard) = (Seen::default(), Heard::default());
        TestRun::new(custom(choose, seen.clone(), heard.clone())).finish().unwrap();
        let expected = (0..600).flat_map(|n| choose(n, 3).into_iter().map(move |task| (task, n)));
        assert_eq!(seen.sorted(), Vec::from_iter(expected.collect::<BTreeSet<_>>()));
        assert_eq!(outcomes(&heard), (upto(600), vec![]));
    }
}

#[test]
fn a_custom_grouping_that_goes_wrong_stops_the_run() {
    let error = |choose| custom(choose, Seen::default(), Heard::default()).run().unwrap_err();
    assert_says(error(|_, tasks| vec![tasks]), &["`numbers`", "grouping to `sink`", "index 3 of 3"]);
    assert_says(error(|_, _| panic!("no idea")), &["grouping to `sink`", "no idea"]);
}

/// Sends each number to the task with that id.
struct Aim;

#[bolt(emits(direct picks = Number))]
impl Aim {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        out.emit_direct(n as TaskId, Number { n });
    }
}

topology! {
    fn direct(ids: std::ops::Range<u64>, seen: Seen, heard: Heard) {
        spout numbers = Tracked::new(ids.clone(), &heard);
        bolt send = Aim;
        bolt a = Record(seen.clone()), executors = 2, tasks = 3;
        bolt b = Record(seen.clone()), tasks = 2;
        numbers -> send: shuffle;
        send.picks -> a: direct;
        send.picks -> b: direct;
    }
}

#[test]
fn direct_reaches_the_named_task_of_any_subscriber() {
    let (seen, heard) = (Seen::default(), Heard::default());
    direct(1..6, seen.clone(), heard.clone()).run().unwrap();
    assert_eq!(seen.sorted(), [(0, 1), (0, 4), (1, 2), (1, 5), (2, 3)]);
    assert_eq!(outcomes(&heard).0, [1, 2, 3, 4, 5]);
}

#[test]
fn direct_to_a_task_that_does_not_subscribe_stops_the_run() {
    for id in [0, 6, 99] {
        let heard = Heard::default();
        let error = direct(id..id + 1, Seen::default(), heard.clone()).run().unwrap_err();
        assert_says(error, &["`send` (task 7)", &format!("to task {id},"), "`picks`", "1..4"]);
        assert_eq!(heard.len(), 0);
    }
}

struct Tell(Log<(u64, TaskId)>);

#[bolt(emits(Number))]
impl Tell {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        if n.is_multiple_of(3) {
            out.emit_routed(Number { n }).into_iter().for_each(|task| self.0.push((n, task)));
        } else {
            out.emit(Number { n });
        }
    }
}

struct Hear(Log<(u64, TaskId)>);

#[bolt]
impl Hear {
    fn execute(&mut self, n: u64, task: &Context) {
        if n.is_multiple_of(3) {
            self.0.push((n, task.task_id()));
        }
    }
}

#[test]
fn an_emit_can_return_the_tasks_that_receive_it() {
    topology! {
        fn routed(told: Log<(u64, TaskId)>, got: Log<(u64, TaskId)>) {
            spout numbers = Numbers(0..3000);
            bolt tell = Tell(told.clone()), executors = 2, tasks = 3;
            bolt a = Hear(got.clone()), tasks = 3;
            bolt b = Hear(got.clone()), tasks = 3;
            bolt c = Hear(got.clone()), tasks = 3;
            bolt d = Hear(got.clone()), tasks = 3;
            bolt e = Hear(got.clone());
            bolt f = Hear(got.clone()), tasks = 3;
            numbers -> tell: shuffle;
            tell -> a: shuffle;
            tell -> b: fields(n);
            tell -> c: all;
            tell -> d: partial_key(n);
            tell -> e: none;
            tell -> f: custom(|number, tasks| 0..number.n as usize % 2 * tasks);
        }
    }
    let (told, got) = (Log::default(), Log::default());
    routed(told.clone(), got.clone()).run().unwrap();
    assert_eq!(told.len(), 1000 * 7 + 500 * 3);
    assert_eq!(told.sorted(), got.sorted());
}

#[test]
fn one_sender_and_one_task_keep_their_order() {
    topology! {
        fn ordered(seen: Seen) {
            spout numbers = Numbers(0..60_000);
            bolt sink = Record(seen.clone()), executors = 2, tasks = 3;
            numbers -> sink: fields(n);
        }
    }
    let seen = Seen::default();
    ordered(seen.clone()).run().unwrap();
    let seen = seen.take();
    assert_eq!(seen.len(), 60_000);
    assert!((0..3).all(|task| seen.iter().filter(|entry| entry.0 == task).is_sorted()));
}
