//! A broken connection starts a new generation, or fails the run if that would lose something.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use storm_core::connectors::Iter;
use storm_core::metrics::Status;
use storm_core::prelude::*;

use crate::support::{Relay, Sockets, Sums, finish, results, run, until};

#[test]
fn with_checkpoints_every_cut_ends_in_exact_sums() {
    let (job, state, mut sockets) = (Sums::default(), tempfile::tempdir().unwrap(), Sockets::new(3));
    // The second breaks only the link between two followers.
    let relays = [Relay::before(&mut sockets, 0), Relay::before(&mut sockets, 1)];
    let topology = job.topology().state_dir(state.path()).checkpoint_interval(Duration::from_millis(5));
    let workers = sockets.start(&topology);
    let leader = workers[0].handle().clone();
    for cuts in 0..4 {
        let checkpoints = leader.summary().checkpoints;
        job.allow(4000 * cuts + 2000);
        until("it has a checkpoint", || {
            leader.status() == Status::Active && leader.summary().checkpoints > checkpoints
        });
        job.allow(4000 * cuts + 4000);
        relays[cuts as usize % 2].cut();
        until("it rolls back", || leader.summary().rollbacks > cuts);
    }
    job.allow(Sums::END);
    assert_eq!(finish(workers).rollbacks, 4);
    job.assert_exact_below(Sums::END);
}

#[test]
fn without_checkpoints_a_cut_that_loses_state_fails_every_worker() {
    let mut sockets = Sockets::new(2);
    let relay = Relay::before(&mut sockets, 0);
    let workers = sockets.start(&Sums::default().topology());
    until("it runs", || workers[1].handle().status() == Status::Active);
    relay.cut();
    for (result, other) in results(workers).into_iter().zip([1, 0]) {
        let error = result.unwrap_err().to_string();
        assert!(error.starts_with(&format!("worker {other} at 127.0.0.1:")), "{error}");
        assert!(error.contains("was lost") && error.contains("without a state directory"), "{error}");
    }
}

/// The messages of a queue that have not been acked.
type Queue = Arc<Mutex<BTreeSet<u64>>>;

struct Consumer(Vec<u64>, Queue);

#[spout(emits(Message { n: u64 }), commits)]
impl Consumer {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(n) = self.0.pop() else { return Next::Done };
        out.emit_with_id(n, Message { n });
        Next::More
    }

    fn ack(&mut self, id: u64) {
        self.1.lock().unwrap().remove(&id);
    }
}

/// Holds the odd messages for as long as the test says.
struct Handler(Vec<Held>, Arc<AtomicBool>);

#[bolt(stateless)]
impl Handler {
    fn execute(&mut self, n: u64, input: Held) {
        if n % 2 == 1 && self.1.load(SeqCst) { self.0.push(input) } else { input.ack() }
    }
}

topology! {
    fn consumed(queue: Queue, holding: Arc<AtomicBool>) {
        spout consumer = Consumer(Vec::from_iter(queue.lock().unwrap().clone()), queue.clone());
        bolt handler = Handler(Vec::new(), holding.clone()), executors = 2;

        consumer -> handler: shuffle;
    }
}

#[test]
fn without_state_what_was_unacked_is_replayed() {
    let (queue, holding) =
        (Arc::new(Mutex::new(BTreeSet::from_iter(0..1000))), Arc::new(AtomicBool::new(true)));
    let mut sockets = Sockets::new(2);
    let relay = Relay::before(&mut sockets, 0);
    let workers =
        sockets.start(&consumed(queue.clone(), holding.clone()).tuple_timeout(Duration::from_secs(600)));
    until("the odd ones are held", || {
        queue.lock().unwrap().len() == 500 && workers[0].handle().summary()["handler"].pending == 500
    });
    holding.store(false, SeqCst);
    relay.cut();
    assert_eq!(finish(workers).rollbacks, 1);
    assert!(queue.lock().unwrap().is_empty());
}

/// Publishes what it has been given once a checkpoint covers it, and panics once.
struct Ledger {
    pending: Vec<u64>,
    saved: Vec<u64>,
    published: Arc<Mutex<Vec<u64>>>,
    armed: Arc<AtomicBool>,
}

#[bolt]
impl Ledger {
    fn execute(&mut self, value: u64) {
        assert!(value != 300 || !self.armed.swap(false, SeqCst), "planted");
        self.pending.push(value);
    }

    fn save(&mut self) -> u64 {
        self.saved.append(&mut self.pending);
        0
    }

    fn restore(&mut self, _saved: Saved<u64>) {}

    fn commit(&mut self) {
        self.published.lock().unwrap().append(&mut self.saved);
    }
}

/// Passes numbers on, and emits one more at the end.
struct Closing;

#[bolt(emits(Entry { value: u64 }))]
impl Closing {
    fn execute(&mut self, value: u64, out: &mut Out<Self>) {
        out.emit(Entry { value });
    }

    fn finish(&mut self, out: &mut Out<Self>) {
        out.emit(Entry { value: u64::MAX });
    }
}

topology! {
    fn published(end: u64, published: Arc<Mutex<Vec<u64>>>, armed: Arc<AtomicBool>) {
        spout source = Iter::values(0..end);
        bolt closing = Closing;
        bolt ledger = Ledger { pending: Vec::new(), saved: Vec::new(), published: published.clone(), armed: armed.clone() };

        source -> closing: shuffle;
        closing -> ledger: shuffle;
    }
}

#[test]
fn a_sink_on_another_worker_commits_each_row_once_over_a_panic_and_reruns() {
    let (rows, armed, state) =
        (Arc::default(), Arc::new(AtomicBool::new(true)), tempfile::tempdir().unwrap());
    let rerun = |end| {
        let topology = published(end, Arc::clone(&rows), armed.clone()).state_dir(state.path());
        let rollbacks = run(3, &topology.checkpoint_interval(Duration::from_secs(600))).rollbacks;
        (rollbacks, std::mem::take(&mut *rows.lock().unwrap()))
    };
    assert_eq!(rerun(500), (1, Vec::from_iter((0..500).chain([u64::MAX]))));
    assert_eq!(rerun(500), (0, Vec::new()));
    assert_eq!(rerun(600), (0, Vec::from_iter((500..600).chain([u64::MAX]))));
}

#[test]
fn a_missing_worker_is_named() {
    for (index, expected) in
        [(0, "gave up waiting for worker 1, worker 2"), (2, "gave up waiting for worker 0 at")]
    {
        let sockets = Sockets::new(3);
        let brief = Duration::from_millis(50);
        let worker = sockets.worker(index).join_timeout(brief).worker_timeout(brief);
        let error = worker.run(Sums::default().topology()).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_second_cluster_is_kept_out_of_the_state_directory() {
    let (job, state) = (Sums::default(), tempfile::tempdir().unwrap());
    let topology = job.topology().state_dir(state.path());
    let first = Sockets::new(2).start(&topology);
    until("it runs", || first[0].handle().status() == Status::Active);
    for result in results(Sockets::new(2).start(&topology)) {
        assert!(result.unwrap_err().to_string().contains("another run is using it"));
    }
    job.allow(Sums::END);
    assert_eq!(finish(first).rollbacks, 0);
    job.assert_exact_below(Sums::END);
}
