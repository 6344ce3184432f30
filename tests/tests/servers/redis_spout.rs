//! Streams and lists: what is acked, claimed and read again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::Deserialize;
use storm_core::connectors::Collector;
use storm_core::connectors::redis::{Redis, Source};
use storm_core::prelude::*;
use tempfile::TempDir;

use crate::probe::{Describe, Probe, Tally, Verdict, assert_has, during, failure, range, run_until};
use crate::support::redis::Database;
use crate::support::until;

topology! {
    fn read(source: Source, probe: Probe) {
        spout entries = source.clone().text();
        bolt probe = probe.clone();

        entries -> probe: shuffle;
    }
}

topology! {
    fn read_with_dead_letters(source: Source, probe: Probe, dead: Probe) {
        spout entries = source.clone().text(), retry = Retry::times(1);
        bolt probe = probe.clone();
        bolt describe = Describe;
        bolt dead = dead.clone();

        entries -> probe: shuffle;
        entries.failures -> describe: shuffle;
        describe -> dead: shuffle;
    }
}

topology! {
    fn tally(source: Source, probe: Probe) {
        spout entries = source.clone().text(), executors = 2;
        bolt tally = Tally;
        bolt probe = probe.clone();

        entries -> tally: fields(text);
        tally -> probe: shuffle;
    }
}

#[tuple]
#[derive(Deserialize)]
struct Order {
    id: u64,
    note: &str,
}

#[test]
#[ignore = "needs redis-server"]
fn entries_are_decoded_in_either_protocol_and_what_does_not_fit_is_a_dead_letter() {
    topology! {
        fn orders(source: Source, orders: Collector<(u64, String)>, dead: Collector<Failed>) {
            spout entries = source.clone().field("order").json::<Order>();
            bolt orders = orders.sink();
            bolt dead = dead.sink();

            entries -> orders: shuffle;
            entries.failures -> dead: shuffle;
        }
    }
    let database = Database::start();
    database.ask::<()>("XADD", ("s", "1-0", "order", r#"{"id":1,"note":"a \"b\""}"#));
    database.ask::<()>("XADD", ("s", "2-0", "other", "x"));
    for protocol in ["resp2", "resp3"] {
        let (good, dead, mut failed) = (Collector::new(), Collector::new(), Vec::new());
        let source = Redis::new(&format!("{}/?protocol={protocol}", database.url())).stream("s", protocol);
        run_until(orders(source, good.clone(), dead.clone()), || {
            failed.extend(dead.take());
            !failed.is_empty()
        });
        assert_eq!((good.take(), database.pending("s", protocol)), (vec![(1, "a \"b\"".to_owned())], 0));
        let Failed { position, cause, raw, .. } = &failed[0];
        assert_eq!([position, cause], ["stream `s` entry 2-0", "it has no field `order`, only `other`"]);
        assert_eq!(raw, b"other=x\n");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_bad_entry_is_acked_only_when_its_dead_letter_is_confirmed() {
    let database = Database::start();
    database.add("s", 0..10);
    let (probe, dead) =
        (Probe::new(|text, _| if text == "3" { Verdict::Fail } else { Verdict::Ack }), Probe::holding());
    let run = read_with_dead_letters(database.redis().stream("s", "g"), probe.clone(), dead.clone())
        .start()
        .unwrap();
    let run = during(run, || dead.count() == 1 && database.pending("s", "g") == 1);
    assert_has(&dead.seen()[0], &["stream `s` entry", "| 2 | it is refused"]);
    dead.release();
    during(run, || database.pending("s", "g") == 0).stop().unwrap();
}

#[test]
#[ignore = "needs redis-server"]
fn a_dead_consumers_entries_are_claimed_and_those_deleted_are_reported() {
    let (database, probe, dead) = (Database::start(), Probe::acking(), Probe::acking());
    database.ask::<()>("XADD", ("s", "1-0", "value", "gone"));
    database.add("s", 0..2000);
    database.ask::<()>("XGROUP", ("CREATE", "s", "g", 0));
    database.ask::<()>("XREADGROUP", ("GROUP", "g", "dead", "COUNT", 1500, "STREAMS", "s", ">"));
    database.ask::<()>("XDEL", ("s", "1-0"));
    let source = database.redis().stream("s", "g").claim_after(Duration::from_millis(200));
    run_until(read_with_dead_letters(source, probe.clone(), dead.clone()), || {
        probe.count() == 2000
            && database.ask::<Vec<redis::Value>>("XINFO", ("CONSUMERS", "s", "g")).len() == 1
    });
    assert_eq!((probe.numbers(), database.pending("s", "g")), (range(0..2000), 0));
    assert_has(&dead.seen()[0], &["entry 1-0", "it was deleted before it was processed"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_slow_consumer_keeps_its_entries_and_one_that_stops_hands_over_the_rest() {
    let (database, slow, quick) = (Database::start(), Probe::holding(), Probe::acking());
    let source = database.redis().stream("s", "g").claim_after(Duration::from_secs(4));
    database.add("s", 0..100);
    let first =
        during(read(source.clone(), slow.clone()).max_pending(10).start().unwrap(), || slow.count() == 10);
    let since = Instant::now();
    let second =
        during(read(source, quick.clone()).start().unwrap(), || since.elapsed() > Duration::from_secs(6));
    assert_eq!(quick.count(), 0);

    first.handle().stop();
    until(|| {
        slow.release();
        first.is_finished()
    });
    first.wait().unwrap();
    during(second, || database.pending("s", "g") == 0).stop().unwrap();
    assert_eq!([slow.numbers(), quick.numbers()].concat(), range(0..100));
}

#[test]
#[ignore = "needs redis-server"]
fn a_lists_items_stay_in_redis_until_they_are_acked() {
    let (database, first, second) = (Database::start(), Probe::holding(), Probe::acking());
    let source = database.redis().list("jobs").consumer("only");
    database.each(&["RPUSH", "jobs"], 0..1000);
    let run = during(read(source.clone(), first.clone()).start().unwrap(), || first.count() == 1000);
    run.handle().abort();
    run.wait().unwrap_err();
    assert_eq!((database.ask("LLEN", "jobs"), database.ask("XLEN", "jobs:taken")), (0, 1000));

    let run = during(read(source, second.clone()).start().unwrap(), || second.count() == 1000);
    database.each(&["RPUSH", "jobs"], 1000..1010);
    during(run, || second.count() == 1010).stop().unwrap();
    assert_eq!(second.seen(), (0..1010).map(|n| n.to_string()).collect::<Vec<_>>());
    assert_eq!(database.ask::<u64>("XLEN", "jobs:taken"), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn it_reads_on_after_a_restart_and_a_stop_during_an_outage_says_what_is_unconfirmed() {
    let (database, probe) = (Database::start(), Probe::holding());
    database.add("s", 0..5);
    let run = during(read(database.redis().stream("s", "g"), probe.clone()).start().unwrap(), || {
        probe.count() == 5
    });
    database.server.run("restart");
    database.add("s", 5..8);
    let run = during(run, || probe.count() == 8);
    database.server.run("stop");
    probe.release();
    assert_has(
        &run.stop().unwrap_err().to_string(),
        &["`entries`", &database.server.address(), "8 processed entries"],
    );
    assert_eq!(probe.numbers(), range(0..8));
}

#[test]
#[ignore = "needs redis-server"]
fn entries_that_a_checkpoint_covers_are_not_counted_again() {
    let (database, state, probe) = (Database::start(), TempDir::new().unwrap(), Probe::acking());
    let job = || tally(database.redis().stream("s", "g"), probe.clone());
    let resumed = || job().state_dir(state.path()).checkpoint_interval(Duration::from_secs(3600));
    database.add("s", ["a"; 3]);
    // The checkpoint is taken while Redis cannot be told.
    let run = during(resumed().start().unwrap(), || probe.count() == 3);
    database.server.run("stop");
    run.stop().unwrap();
    database.server.run("start");
    assert_eq!(database.pending("s", "g"), 3);

    database.add("s", ["a"]);
    run_until(resumed().configure("entries", |node| node.executors(1)), || probe.count() >= 4);
    assert_eq!(
        (probe.seen(), database.pending("s", "g")),
        (["a 1", "a 2", "a 3", "a 4"].map(String::from).into(), 0)
    );

    let other = TempDir::new().unwrap();
    assert_has(&failure(job()), &["give the run a state directory"]);
    assert_has(
        &failure(job().state_dir(other.path())),
        &["`entries`", "another state directory", "`s:owner:g`"],
    );
}

#[test]
#[ignore = "needs redis-server"]
fn the_tasks_of_a_first_run_do_not_take_each_other_for_intruders() {
    let (database, state) = (Database::start(), TempDir::new().unwrap());
    let job = tally(database.redis().stream("s", "g"), Probe::acking()).state_dir(state.path());
    run_until(job.checkpoint_interval(Duration::from_millis(20)), || {
        database.add("s", ["a"]);
        database.ask::<u64>("HLEN", "s:owner:g") == 2
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_blocked_topology_takes_no_more_than_it_has_room_for_and_shows_its_lag() {
    let (database, probe) = (Database::start(), Probe::acking());
    probe.blocked.store(true, Relaxed);
    database.add("s", 0..50_000);
    let source = database.redis().stream("s", "g").claim_after(Duration::from_secs(1));
    let run = read(source, probe.clone()).start().unwrap();
    let lag = || run.handle().metrics()["entries"].source_lag;
    until(|| {
        lag().is_some_and(|lag| {
            lag > 0.0 && lag < 50_000.0 && lag as usize + database.pending("s", "g") == 50_000
        })
    });
    probe.blocked.store(false, Relaxed);
    until(|| lag() == Some(0.0) && probe.count() >= 50_000);
    run.stop().unwrap();
    assert_eq!(probe.numbers(), range(0..50_000));
}
