//! Task ids, executors and threads, and the counts that a run refuses.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::ThreadId;

use storm_core::Error;
use storm_core::prelude::*;

use crate::parts::*;

/// Component, task id, executor and thread.
type Places = Log<(String, TaskId, usize, ThreadId)>;

struct Place(Places);

#[bolt(emits(Number))]
impl Place {
    fn prepare(&mut self, task: &Context) {
        assert_eq!(task.tasks(task.component()).unwrap().nth(task.index()), Some(task.task_id()));
        assert_eq!(task.tasks(task.component()).unwrap().len(), task.count());
        self.0.push((task.component().into(), task.task_id(), task.executor(), std::thread::current().id()));
    }

    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        out.emit(Number { n });
    }
}

fn threads(places: &Places) -> BTreeMap<String, Vec<ThreadId>> {
    let mut places = places.take();
    places.sort_by_key(|place| place.1);
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for (component, .., thread) in places {
        threads.entry(component).or_default().push(thread);
    }
    threads
}

topology! {
    fn colours(places: Places) {
        spout blue = |task| Numbers(0..task.index() as u64), executors = 2;
        bolt yellow = Place(places.clone()), executors = 3, tasks = 7;
        bolt green = Place(places.clone()), executors = 2, tasks = 4;
        bolt amber = Place(places.clone());

        blue -> green: shuffle;
        green -> yellow: shuffle;
        yellow -> amber: shuffle;
    }
}

#[test]
fn ids_run_from_one_by_name_and_larger_shares_come_first() {
    let places = Places::default();
    let summary = colours(places.clone()).run().unwrap();
    let mut places = places.take();
    places.sort_by_key(|place| place.1);
    let of = |name: &str| -> Vec<_> {
        places.iter().filter(|place| place.0 == name).map(|place| (place.1, place.2)).collect()
    };
    assert_eq!(of("amber"), [(1, 0)]);
    assert_eq!(
        summary.component("blue").unwrap().tasks.iter().map(|task| task.0).collect::<Vec<_>>(),
        [2, 3]
    );
    assert_eq!(of("green"), [(4, 0), (5, 0), (6, 1), (7, 1)]);
    assert_eq!(of("yellow"), [(8, 0), (9, 0), (10, 0), (11, 1), (12, 1), (13, 2), (14, 2)]);
    for a in &places {
        for b in &places {
            assert_eq!(a.3 == b.3, (&a.0, a.2) == (&b.0, b.2), "an executor is one thread");
        }
    }
}

#[test]
fn a_task_knows_every_component() {
    topology! {
        fn known(log: Log<String>) {
            spout b = |task| {
                let all: Vec<_> = task.components().collect();
                log.push(format!("{} {all:?} {:?}", task.topology(), task.tasks("c")));
                Numbers(0..0)
            };
            bolt a = Discard, tasks = 2;
            b -> a: shuffle;
        }
    }
    let log = Log::default();
    known(log.clone()).run().unwrap();
    assert_eq!(log.take(), [r#"known [("a", 1..3), ("b", 3..4)] None"#]);
}

struct Jealous;

#[bolt(emits(Number), own_thread)]
impl Jealous {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        out.emit(Number { n });
    }
}

#[test]
fn none_shares_the_senders_thread_only_where_that_is_safe() {
    topology! {
        fn fusing(places: Places) {
            spout numbers = Numbers(0..5000);
            bolt host = Place(places.clone()), executors = 2, tasks = 3;
            bolt fused = Place(places.clone());
            bolt chained = Place(places.clone()), executors = 2;
            bolt wider = Place(places.clone()), executors = 3;
            bolt more_tasks = Place(places.clone()), tasks = 4;
            bolt two_inputs = Place(places.clone());
            bolt jealous = Jealous;
            bolt refused = Place(places.clone());

            numbers -> host: shuffle;
            host -> fused: none;
            fused -> chained: none;
            host -> wider: none;
            host -> more_tasks: none;
            host -> two_inputs: none;
            fused -> two_inputs: none;
            refused_feed -> jealous: none;
            numbers -> refused_feed: shuffle;
            jealous -> refused: none;
            bolt refused_feed = Place(places.clone());
        }
    }
    let places = Places::default();
    let summary = fusing(places.clone()).run().unwrap();
    let threads = threads(&places);
    assert_eq!((&threads["fused"], &threads["chained"]), (&threads["host"], &threads["host"]));
    for apart in ["wider", "more_tasks", "two_inputs"] {
        assert!(threads[apart].iter().all(|thread| !threads["host"].contains(thread)), "{apart}");
    }
    assert_ne!(threads["refused"], threads["refused_feed"]);
    let executed =
        ["chained", "wider", "more_tasks", "two_inputs", "refused"].map(|name| summary[name].executed);
    assert_eq!(executed, [5000, 5000, 5000, 10_000, 5000]);
}

#[test]
fn a_fused_bolt_keeps_up_with_a_sender_that_emits_without_pause() {
    topology! {
        fn burst() {
            spout numbers = Numbers(0..1);
            bolt repeat = Repeat(300);
            bolt again = Repeat(1000);
            bolt sink = Discard;
            numbers -> repeat: none;
            repeat -> again: none;
            again -> sink: none;
        }
    }
    assert_eq!(burst().run().unwrap()["sink"].executed, 300_000);
}

#[test]
fn counts_known_only_at_run_time_are_checked_before_any_task_is_built() {
    topology! {
        fn counted(spouts: usize, executors: usize, tasks: usize) {
            spout numbers = Err::<Numbers, _>("it was built")?, executors = spouts;
            bolt sink = Discard, executors = executors, tasks = tasks;
            numbers -> sink: shuffle;
        }
    }
    let refusal = |topology: Topology| match topology.run() {
        Err(error @ Error::Invalid(_)) => error,
        other => panic!("{other:?}"),
    };
    assert_says(refusal(counted(1, 0, 1)), &["`sink` needs at least one executor"]);
    assert_says(refusal(counted(1, 3, 2)), &["`sink` has fewer tasks (2) than executors (3)"]);
    assert_says(refusal(counted(1, 1, usize::MAX)), &["`sink` is past the limit"]);
    assert_says(refusal(counted(2, 1, 0)), &["each would emit everything", "fewer tasks (0)"]);
    assert_says(refusal(counted(1, 1, 1).max_pending(0).workers(0)), &["`max_pending`", "`workers`"]);
    assert_says(refusal(counted(1, 1, 1).configure("snk", |node| node)), &["no component `snk`", "`sink`"]);
    let retried = counted(1, 1, 1).configure("sink", |node| node.retry(Retry::default()));
    assert_says(refusal(retried), &["`retry` is for spouts"]);
}

#[test]
fn the_summary_counts_each_task() {
    topology! {
        fn counted(heard: Heard) {
            spout numbers = Tracked::new(0..12, &heard);
            bolt refuse = Refuse(4), tasks = 3;
            bolt sink = Discard, executors = 2;
            numbers -> refuse: shuffle;
            refuse -> sink: all;
        }
    }
    let summary = counted(Heard::default()).run().unwrap();
    let row = |name| {
        let counts = summary[name];
        [counts.emitted, counts.executed, counts.acked, counts.failed, counts.pending]
    };
    assert_eq!(row("numbers"), [12, 0, 9, 3, 0]);
    assert_eq!(row("refuse"), [9, 12, 9, 3, 0]);
    assert_eq!(row("sink"), [0, 18, 18, 0, 0]);
    let tasks = &summary.component("refuse").unwrap().tasks;
    assert!(tasks.iter().all(|(_, task)| task.executed == 4 && task.emitted + task.failed == 4));
    assert!(!summary.stopped);
    let table = summary.to_string();
    assert_eq!(
        table.lines().nth(2).unwrap().split_whitespace().collect::<Vec<_>>(),
        ["refuse", "9", "12", "9", "3"]
    );
}

#[test]
fn topologies_in_one_process_do_not_affect_each_other() {
    topology! {
        fn one(end: u64, log: Log<(usize, u64)>) {
            spout numbers = Numbers(1..end);
            bolt refuse = Refuse(1000), executors = 2;
            bolt log = Record(log.clone());
            numbers -> refuse: shuffle;
            refuse -> log: shuffle;
        }
    }
    let runs = [500, 2000, 900, 3000].map(|end| {
        let log = Log::default();
        (end, one(end, log.clone()).start().unwrap(), log)
    });
    for (end, run, log) in runs {
        assert_eq!(run.wait().is_ok(), end < 1000);
        let seen: BTreeSet<_> = log.take().into_iter().map(|(_, n)| n).collect();
        assert!(end > 1000 || seen == (1..end).collect());
    }
}
