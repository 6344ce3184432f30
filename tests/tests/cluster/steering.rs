//! Any worker's handle shows and steers the whole topology.

use storm_core::Error;
use storm_core::metrics::Status;

use crate::support::{Sockets, Sums, finish, results, run, until};

#[test]
fn every_worker_shows_every_task() {
    let job = Sums::default();
    let workers = Sockets::new(3).start(&job.topology());
    job.allow(700);
    for handle in workers.iter().map(|worker| worker.handle()) {
        until("it shows all tuples", || {
            handle.metrics()["add"].executed == 700 && handle.metrics()["tap"].emitted == 700
        });
        until("it is active", || handle.status() == Status::Active);
        assert_eq!(handle.summary()["add"].executed, 700);
    }
    job.allow(Sums::END);
    let handle = workers[2].handle().clone();
    assert_eq!(finish(workers)["add"].executed, Sums::END);
    assert_eq!((handle.status(), handle.metrics()["add"].executed), (Status::Finished, Sums::END));
    job.assert_exact_below(Sums::END);
}

#[test]
fn a_follower_deactivates_activates_and_stops() {
    let job = Sums::default();
    let workers = Sockets::new(3).start(&job.topology());
    let all_are = |status| until("all agree", || workers.iter().all(|it| it.handle().status() == status));
    workers[1].handle().deactivate();
    all_are(Status::Inactive);
    workers[2].handle().activate();
    all_are(Status::Active);
    job.allow(500);
    until("they are added", || workers[0].handle().summary()["add"].executed == 500);
    workers[1].handle().stop();
    assert!(finish(workers).stopped);
    job.assert_exact_below(500);
}

#[test]
fn a_follower_aborts() {
    let workers = Sockets::new(2).start(&Sums::default().topology());
    until("it runs", || workers[1].handle().status() == Status::Active);
    workers[1].handle().abort();
    assert!(results(workers).iter().all(|result| matches!(result, Err(Error::Unfinished { .. }))));
}

#[test]
fn a_live_rebalance_is_refused_and_changes_nothing() {
    let job = Sums::default();
    let workers = Sockets::new(2).start(&job.topology());
    for worker in &workers {
        let error = worker.handle().rebalance("add", 6).unwrap_err().to_string();
        assert!(error.contains("between processes"), "{error}");
    }
    job.allow(Sums::END);
    finish(workers);
    job.assert_exact_below(Sums::END);
}

#[test]
fn a_stopped_run_resumes_on_other_numbers_of_workers() {
    let (job, state) = (Sums::default(), tempfile::tempdir().unwrap());
    let topology = job.topology().state_dir(state.path());
    for (count, bound) in [(2, 3000), (3, 9000)] {
        let workers = Sockets::new(count).start(&topology);
        let before = if count == 2 { 0 } else { 3000 };
        job.allow(bound);
        until("they are added", || workers[0].handle().summary()["add"].executed == bound - before);
        workers[count - 1].handle().stop();
        finish(workers);
    }
    job.allow(Sums::END);
    let summary = run(4, &topology.configure("add", |node| node.executors(5).tasks(5)));
    assert_eq!(summary["add"].executed, Sums::END - 9000);
    job.assert_exact_below(Sums::END);
}
