//! Barriers, saved state, commits, stops and rescaling.

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use storm_core::Simulation;
use storm_core::prelude::*;

use crate::common::*;

/// Runs to the end, crashing up to eight times on the way. `build` is given a random number.
fn crash_through(seed: u64, build: impl Fn(usize) -> Topology) -> Simulation {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut simulation = Simulation::new(checkpointed(build(0)), seed).unwrap();
    for _ in 0..8 {
        (0..rng.next_u32() % 150).for_each(|_| step(&mut simulation));
        simulation.crash(checkpointed(build(rng.next_u32() as usize))).unwrap();
    }
    finish(&mut simulation).unwrap();
    simulation
}

fn rescale(topology: Topology, bolt: &str, random: usize) -> Topology {
    topology.configure(bolt, |node| node.executors(1 + random % 3).tasks(3 + random % 5))
}

#[test]
fn every_row_and_total_is_published_once_through_crashes_and_rescales() {
    for seed in 0..50 {
        let (each, totals) = <(Published, Published)>::default();
        let build = |random| rescale(publishing(40, each.clone(), totals.clone()), "sum", random);
        let mut simulation = crash_through(seed, build);
        simulation.crash(checkpointed(build(1))).unwrap();
        finish(&mut simulation).unwrap();

        let mut expected: Vec<_> = (0..40).map(|n| (n % KEYS, n)).collect();
        expected.sort_unstable();
        assert_eq!((rows(&each), rows(&totals)), (expected, sums(0..40)), "seed {seed}");
    }
}

#[test]
fn a_finished_job_commits_again_only_when_there_is_new_input() {
    let (directory, totals) = (tempfile::tempdir().unwrap(), Published::default());
    let run = |end| run_in(directory.path(), publishing(end, Published::default(), totals.clone())).unwrap();
    for _ in 0..3 {
        run(20);
        assert_eq!(rows(&totals), sums(0..20));
    }
    run(30);
    assert_eq!(rows(&totals).len(), 2 * sums(0..20).len());
    assert!(sums(0..30).iter().all(|total| rows(&totals).contains(total)));
}

#[test]
fn a_stop_skips_finish_and_the_next_run_carries_on_with_other_tasks() {
    for seed in 0..10 {
        let totals = Totals::new();
        let mut simulation = Simulation::new(checkpointed(summing(50, totals.clone())), seed).unwrap();
        run_until(&mut simulation, 22 * MS);
        simulation.handle().stop();
        let first = finish(&mut simulation).unwrap();
        assert!(first.stopped);
        assert_eq!(totals.take(), []);

        let seven = summing(50, totals.clone()).configure("sum", |node| node.executors(3).tasks(7));
        simulation.crash(checkpointed(seven)).unwrap();
        let second = finish(&mut simulation).unwrap();
        assert_eq!(totals.take_sorted(), sums(0..50));
        let read = [first, second].map(|run| run.component("source").unwrap().total.emitted);
        assert!(read[0] > 20 && read[0] + read[1] == 50, "{read:?}");
    }
}

#[test]
fn totals_survive_going_from_four_tasks_to_seven_on_threads() {
    let directory = tempfile::tempdir().unwrap();
    let running = summing(u64::MAX, Totals::new()).state_dir(directory.path()).start().unwrap();
    while running.handle().summary().component("sum").unwrap().total.executed < 1000 {
        std::thread::yield_now();
    }
    let end = running.stop().unwrap().component("source").unwrap().total.emitted + 1000;
    let totals = Totals::new();
    run_in(directory.path(), summing(end, totals.clone()).configure("sum", |node| node.tasks(7))).unwrap();
    assert_eq!(totals.take_sorted(), sums(0..end));
}

/// Sums whatever its task is sent, in a field of its own.
struct Partial(u64);

#[bolt(emits(Number))]
impl Partial {
    fn execute(&mut self, n: u64) {
        self.0 += n;
    }

    fn finish(&mut self, out: &mut Out<Self>) {
        out.emit(Number { key: 0, n: self.0 });
    }

    fn save(&mut self) -> u64 {
        self.0
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.0 = saved.mine().sum();
    }
}

topology! {
    fn two_stages(totals: Published) {
        spout long = numbers(40);
        spout short = numbers(3);
        bolt partial = Partial(0);
        bolt sum = Sum;
        bolt sink = publish(&totals);

        long -> partial: shuffle;
        short -> partial: shuffle;
        partial -> sum: global;
        sum -> sink: global;
    }
}

#[test]
fn saved_state_goes_to_exactly_one_task_however_many_there_are() {
    for seed in 0..25 {
        let totals = Published::default();
        crash_through(seed, |random| rescale(two_stages(totals.clone()), "partial", random));
        assert_eq!(rows(&totals), [(0, 783)], "seed {seed}");
    }
}

#[test]
fn a_spout_that_has_ended_does_not_hold_checkpoints_up() {
    let mut simulation = Simulation::new(checkpointed(two_stages(Published::default())), 0).unwrap();
    run_until(&mut simulation, 33 * MS);
    assert!(simulation.handle().summary().checkpoints >= 5);
}

/// Holds its inputs, and passes them on `delay` after the last or, without one, at `flush`.
struct Buffer {
    held: Vec<(Held, u64, u64)>,
    delay: Option<Duration>,
}

#[bolt(emits(Number), stateless)]
impl Buffer {
    fn execute(&mut self, key: u64, n: u64, held: Held, out: &mut Out<Self>) {
        self.held.push((held, key, n));
        if let Some(delay) = self.delay {
            out.wake_after(delay);
        }
    }

    fn flush(&mut self, out: &mut Out<Self>) {
        if self.delay.is_none() {
            self.wake(out);
        }
    }

    fn wake(&mut self, out: &mut Out<Self>) {
        for (held, key, n) in self.held.drain(..) {
            out.anchored_to([&held]).emit(Number { key, n });
            held.ack();
        }
    }
}

topology! {
    fn buffered(delay: Option<Duration>, totals: Published) {
        spout source = numbers(40);
        bolt buffer = Buffer { held: Vec::new(), delay }, executors = 2;
        bolt sum = Sum;
        bolt sink = publish(&totals);

        source -> buffer: shuffle;
        buffer -> sum: fields(key);
        sum -> sink: global;
    }
}

#[test]
fn a_barrier_flushes_a_bolt_and_waits_for_what_it_holds() {
    for (seed, delay) in (0..15).flat_map(|seed| [(seed, None), (seed, Some(8 * MS))]) {
        let totals = Published::default();
        crash_through(seed, |_| buffered(delay, totals.clone()));
        assert_eq!(rows(&totals), sums(0..40), "seed {seed}");
    }
}

#[test]
fn an_input_that_is_held_for_ever_fails_the_checkpoint_by_name() {
    let topology =
        checkpointed(buffered(Some(Duration::MAX), Published::default())).rollbacks(Retry::times(0));
    let mut simulation = Simulation::new(topology, 0).unwrap();
    assert_refused(finish(&mut simulation), &["`buffer`", "timed out"]);
    assert_eq!(simulation.handle().summary().checkpoints, 0);
}

/// Notes each ack with the last checkpoint that it has heard to be complete.
struct Tracked {
    next: u64,
    saved: u64,
    covered: u64,
    acks: Log<(u64, u64)>,
}

#[spout(emits(Number))]
impl Tracked {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        if self.next == 30 {
            return Next::Done;
        }
        out.emit_with_id(self.next, Number { key: 0, n: self.next });
        self.next += 1;
        out.wake_after(MS);
        Next::Idle
    }

    fn ack(&mut self, id: u64) {
        self.acks.push((id, self.covered));
    }

    fn save(&mut self) -> u64 {
        self.saved = self.next;
        self.next
    }

    fn commit(&mut self) {
        self.covered = self.saved;
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.next = saved.mine().sum();
    }
}

topology! {
    fn tracked(acks: Log<(u64, u64)>) {
        max_pending = 2;
        spout source = Tracked { next: 0, saved: 0, covered: 0, acks: acks.clone() };
        bolt sum = Sum;

        source -> sum: fields(key);
    }
}

#[test]
fn a_tuple_that_went_into_state_is_acked_once_a_checkpoint_covers_it() {
    for seed in 0..20 {
        let acks = Log::default();
        simulate(checkpointed(tracked(acks.clone())), seed).unwrap();
        let acks = acks.sorted();
        assert!(acks.iter().map(|&(id, _)| id).eq(0..30), "seed {seed}: {acks:?}");
        assert!(acks.iter().all(|&(id, covered)| id < covered), "seed {seed}: {acks:?}");
    }
}
