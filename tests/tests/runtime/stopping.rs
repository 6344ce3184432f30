//! Stop, abort, deactivate and activate.

use storm_core::Error;
use storm_core::prelude::*;
use storm_core::testing::{Injection, TestRun};

use crate::parts::*;

/// Writes its inputs 1,000 at a time, and acks them only then.
struct Writer {
    batch: Vec<(u64, Held)>,
    written: Log<u64>,
}

#[bolt(stateless)]
impl Writer {
    fn execute(&mut self, n: u64, input: Held) {
        self.batch.push((n, input));
        if self.batch.len() == 1000 {
            self.flush();
        }
    }

    fn flush(&mut self) {
        for (n, input) in self.batch.drain(..) {
            self.written.push(n);
            input.ack();
        }
    }
}

topology! {
    fn writing(heard: Heard, written: Log<u64>) {
        spout numbers = Tracked::new(0..u64::MAX, &heard);
        bolt pass = Pass, executors = 2;
        bolt writer = Writer { batch: Vec::new(), written: written.clone() }, executors = 2;
        numbers -> pass: shuffle;
        pass -> writer: fields(n);
    }
}

#[test]
fn a_stop_drains_full_queues_and_flushes_half_filled_batches() {
    for seed in 0..6 {
        let (heard, written) = (Heard::default(), Log::default());
        let topology = writing(heard.clone(), written.clone());
        let summary = if seed == 0 {
            let run = topology.drain_timeout(HUNG).start().unwrap();
            written.wait_for(5000);
            run.stop()
        } else {
            let mut run = TestRun::new(topology).seed(seed);
            run.inject_randomly("writer", 0.1, Injection::Delay(ms(20)));
            run.advance(ms(300));
            run.stop()
        };
        let summary = summary.unwrap();
        let all = upto(summary["numbers"].emitted);
        assert!(summary.stopped && !all.is_empty());
        assert_eq!((written.sorted(), outcomes(&heard)), (all.clone(), (all, vec![])));
    }
}

topology! {
    fn holding(heard: Heard, held: Log<(u64, Held)>) {
        spout numbers = Tracked::new(0..20, &heard);
        bolt hold = Hold(held.clone()), max_held = 15;
        numbers -> hold: shuffle;
    }
}

#[test]
fn a_stop_that_cannot_drain_ends_at_its_deadline_with_a_count() {
    let (heard, held) = (Heard::default(), Log::default());
    let mut run = TestRun::new(holding(heard.clone(), held.clone()).drain_timeout(SECOND * 5));
    run.settle();
    let mut inputs = held.take();
    inputs.drain(..2).for_each(|(_, input)| input.ack());
    let error = run.stop().unwrap_err();
    assert!(matches!(error, Error::Unfinished { unconfirmed: 18, unprocessed: 18 }), "{error}");
    assert_eq!((run.now(), outcomes(&heard)), (SECOND * 5, (vec![0, 1], vec![])));
}

struct Stuck(Log<()>, Log<()>);

#[bolt]
impl Stuck {
    fn execute(&mut self, _n: u64) {
        self.0.push(());
        self.1.wait_for(1);
    }
}

#[test]
fn a_handler_that_never_returns_does_not_hang_an_abort_or_a_deadline() {
    topology! {
        fn stuck(entered: Log<()>, release: Log<()>) {
            spout numbers = Numbers(0..u64::MAX);
            bolt stuck = Stuck(entered.clone(), release.clone());
            numbers -> stuck: shuffle;
        }
    }
    let (entered, release) = (Log::default(), Log::default());
    let runs = [HUNG, ms(10)].map(|deadline| stuck(entered.clone(), release.clone()).drain_timeout(deadline));
    let runs = runs.map(|topology| topology.start().unwrap());
    entered.wait_for(2);
    runs[0].handle().abort();
    runs[1].handle().stop();
    for run in runs {
        let error = run.wait().unwrap_err();
        assert!(matches!(error, Error::Unfinished { unconfirmed: 0, unprocessed: 1.. }), "{error}");
    }
    release.push(());
}

#[test]
fn dropping_a_running_topology_stops_it_and_its_handle_outlives_it() {
    let (heard, written) = (Heard::default(), Log::default());
    let run = writing(heard.clone(), written.clone()).drain_timeout(HUNG).start().unwrap();
    let handle = run.handle().clone();
    written.wait_for(1);
    drop(run);
    handle.abort();
    assert_eq!(handle.summary()["numbers"].emitted, written.len() as u64);
    assert_eq!(heard.len(), written.len());
}

#[test]
fn a_stop_before_the_start_reads_nothing() {
    let mut run = TestRun::new(writing(Heard::default(), Log::default()));
    run.handle().stop();
    let summary = run.finish().unwrap();
    assert!(summary.stopped && summary["numbers"].emitted == 0);
}

struct Enough;

#[bolt]
impl Enough {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        if n == 100 {
            out.request_stop();
        }
    }
}

#[test]
fn a_bolt_can_ask_for_the_stop() {
    let topology = writing(Heard::default(), Log::default()).replace("writer", || Enough);
    let summary = topology.drain_timeout(HUNG).run().unwrap();
    assert!(summary.stopped && summary["numbers"].acked == summary["numbers"].emitted);
}

#[test]
fn a_stop_runs_finish_only_if_no_checkpoint_would_repeat_it() {
    topology! {
        fn counting() {
            spout numbers = Numbers(0..0);
            bolt count = Count;
            numbers -> count: global;
        }
    }
    let counting = || TestRun::new(counting()).fake_spout("numbers").tap("count");
    for (mut run, totals) in [(counting(), 1), (counting().checkpoints(), 0)] {
        run.feed("numbers", Number { n: 4 });
        run.stop().unwrap();
        assert_eq!((run.take_tuples("count").len(), run.acked()), (totals, vec![0]));
    }
}

struct Switched(u64, Log<&'static str>);

#[spout(emits(Number))]
impl Switched {
    fn activate(&mut self) {
        self.1.push("activate");
    }

    fn deactivate(&mut self) {
        self.1.push("deactivate");
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        self.1.push("next");
        self.0 += 1;
        out.emit_with_id(self.0, Number { n: self.0 });
        Next::More
    }

    fn ack(&mut self, _id: u64) {
        self.1.push("ack");
    }

    fn fail(&mut self, _id: u64, _why: Failure) {
        self.1.push("fail");
    }
}

#[test]
fn acks_keep_flowing_while_the_spouts_are_deactivated() {
    let (log, held) = (Log::default(), Log::default());
    let spout = log.clone();
    let topology =
        holding(Heard::default(), held.clone()).replace("numbers", move || Switched(0, spout.clone()));
    let run = topology.max_pending(2).tuple_timeout(DAY).drain_timeout(HUNG).start().unwrap();
    held.wait_for(2);
    run.handle().deactivate();
    run.handle().deactivate();
    log.wait_for(4);
    let mut inputs = held.take();
    inputs.remove(0).1.ack();
    log.wait_for(5);
    inputs.remove(0).1.fail("no");
    log.wait_for(6);
    run.handle().activate();
    held.wait_for(2);
    run.handle().stop();
    log.wait_for(10);
    held.take().into_iter().for_each(|(_, input)| input.ack());
    run.wait().unwrap();
    let expected = "activate next next deactivate ack fail activate next next deactivate ack ack";
    assert_eq!(log.take().join(" "), expected);
}
