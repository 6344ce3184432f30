//! The iterator and channel spouts, the collector, and resources that only one task can have.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::task::{Wake, Waker};

use serde::Deserialize;
use storm_core::connectors::{Channel, Collector, Iter, Receive};
use storm_core::prelude::*;

use crate::parts::*;

#[test]
fn tasks_share_an_iterator_by_their_index() {
    topology! {
        fn shared(sink: Collector<u64>) {
            spout values = |task| Iter::values((0..1000u64).skip(task.index()).step_by(task.count())), executors = 2, tasks = 3;
            bolt sink = sink.sink(), executors = 2;
            values -> sink: shuffle;
        }
    }
    let sink = Collector::new();
    shared(sink.clone()).run().unwrap();
    assert_eq!(sink.take_sorted(), upto(1000));
    assert!(sink.take().is_empty());
}

#[test]
fn a_collector_reads_a_struct_by_name_and_refuses_a_type_that_does_not_fit() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Row {
        count: u64,
    }
    topology! {
        fn totals<T>(sink: Collector<T>) where T: serde::de::DeserializeOwned + Send + 'static {
            spout totals = Iter::new([Total { n: 1, count: 2 }]);
            bolt sink = sink.sink();
            totals -> sink: shuffle;
        }
    }
    let rows = Collector::<Row>::new();
    totals(rows.clone()).run().unwrap();
    assert_eq!(rows.take(), [Row { count: 2 }]);
    assert_says(
        totals(Collector::<String>::new()).run().unwrap_err(),
        &["`sink`", "does not read as `String`"],
    );
}

topology! {
    fn standard(receiver: Once<mpsc::Receiver<Number>>, seen: Log<(usize, u64)>, tasks: usize) {
        spout numbers = |task| in_each(task, Channel::new(receiver.take()?)), tasks = tasks;
        bolt sink = Record(seen.clone());
        numbers -> sink: shuffle;
    }
}

#[test]
fn a_standard_channel_is_read_until_its_senders_are_gone() {
    let (seen, (sender, receiver)) = (Log::default(), mpsc::channel());
    let run = standard(receiver.into(), seen.clone(), 1).start().unwrap();
    for n in 0..20 {
        sender.send(Number { n }).unwrap();
        seen.wait_for(n as usize + 1);
    }
    assert!(!run.is_finished());
    drop(sender);
    assert_eq!(run.wait().unwrap()["sink"].executed, 20);
}

#[test]
fn a_second_task_cannot_take_a_once() {
    let error = standard(mpsc::channel().1.into(), Log::default(), 2).run().unwrap_err();
    assert_says(error, &["`numbers` (task 2)", "taken already"]);
}

topology! {
    fn crossbeam(receiver: crossbeam_channel::Receiver<Number>, seen: Log<(usize, u64)>) {
        spout numbers = |task| in_each(task, Channel::new(receiver.clone())), executors = 2, tasks = 3, retry = Retry::default();
        bolt sink = Record(seen.clone());
        numbers -> sink: shuffle;
    }
}

#[test]
fn a_crossbeam_channel_wakes_its_tasks_and_keeps_what_they_did_not_read() {
    for capacity in [0, 100] {
        let (seen, (sender, receiver)) = (Log::default(), crossbeam_channel::bounded(capacity));
        let run = crossbeam(receiver.clone(), seen.clone()).start().unwrap();
        for n in 0..100 {
            sender.send(Number { n }).unwrap();
            seen.wait_for(n as usize + 1);
        }
        assert_eq!(run.stop().unwrap()["numbers"].acked, 100);
        assert_eq!(sender.try_send(Number { n: 100 }).is_ok(), receiver.try_recv().is_ok());
    }
}

#[test]
fn an_empty_channel_never_wakes_its_spout() {
    struct Wakes(AtomicUsize);
    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }
    let wakes = Arc::new(Wakes(AtomicUsize::new(0)));
    let (_sender, receiver) = crossbeam_channel::unbounded::<Number>();
    let watcher = receiver.watch(&Waker::from(Arc::clone(&wakes))).unwrap();
    // A spout asks again each time that it is polled, as it is after an ack.
    (0..5).for_each(|_| watcher.send(()).unwrap());
    assert_eq!(wakes.0.load(Ordering::SeqCst), 0);
}
