//! Going back to a checkpoint after a panic or a failure.

use std::collections::BTreeMap;
use std::time::Duration;

use storm_core::connectors::Collector;
use storm_core::prelude::*;
use storm_core::{Injection, Simulation};

use crate::common::*;

/// Where a bolt goes wrong.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Input(u64),
    Save,
    Commit,
    Finish,
}

/// Goes wrong at one place, the first `times` that it gets there.
#[derive(Clone)]
struct Faulty {
    place: Place,
    times: usize,
    panics: bool,
    tries: Log<()>,
}

fn faulty(place: Place, times: usize, panics: bool) -> Faulty {
    Faulty { place, times, panics, tries: Log::default() }
}

#[bolt]
impl Faulty {
    fn at(&self, place: Place) -> Result<(), &'static str> {
        if place != self.place || self.tries.get().len() >= self.times {
            return Ok(());
        }
        self.tries.push(());
        assert!(!self.panics, "out of order");
        Err("out of order")
    }

    fn execute(&mut self, n: u64) -> Result<(), &'static str> {
        self.at(Place::Input(n))
    }

    fn save(&mut self) -> Result<u8, &'static str> {
        self.at(Place::Save).map(|()| 0)
    }

    fn restore(&mut self, _saved: Saved<u8>) -> Result<(), &'static str> {
        self.commit()
    }

    fn commit(&mut self) -> Result<(), &'static str> {
        self.at(Place::Commit)
    }

    fn finish(&mut self) -> Result<(), &'static str> {
        self.at(Place::Finish)
    }
}

topology! {
    fn side_by_side(end: u64, faulty: Faulty, totals: Published) {
        spout source = numbers(end);
        bolt sum = Sum, executors = 2;
        bolt sink = faulty.clone();
        bolt totals_out = publish(&totals);

        source -> sum: fields(key);
        source -> sink: shuffle;
        sum -> totals_out: global;
    }
}

fn beside(end: u64, faulty: Faulty, totals: Published) -> Topology {
    side_by_side(end, faulty, totals).rollbacks(Retry::times(3).backoff(MS, MS))
}

const PLACES: [Place; 5] = [Place::Input(0), Place::Input(23), Place::Save, Place::Commit, Place::Finish];

#[test]
fn a_failing_sink_beside_a_counter_does_not_change_the_counts() {
    for (seed, place) in (0..10).flat_map(|seed| PLACES.map(|place| (seed, place))) {
        let totals = Published::default();
        let topology = beside(40, faulty(place, 3, seed % 2 == 0), totals.clone());
        let summary = simulate(checkpointed(topology), seed).unwrap();
        assert_eq!((rows(&totals), summary.rollbacks), (sums(0..40), 3), "seed {seed}");
    }
}

#[test]
fn rollbacks_work_on_threads() {
    for panics in [true, false] {
        let (directory, totals) = (tempfile::tempdir().unwrap(), Published::default());
        let topology = beside(50_000, faulty(Place::Input(30_000), 2, panics), totals.clone());
        let summary = topology.state_dir(directory.path()).checkpoint_interval(MS).run().unwrap();
        assert_eq!((rows(&totals), summary.rollbacks), (sums(0..50_000), 2));
    }
}

#[test]
fn a_fault_that_stays_ends_the_run_however_often_checkpoints_succeed() {
    for (place, interval) in PLACES.into_iter().flat_map(|place| [(place, Duration::ZERO), (place, 5 * MS)]) {
        let (bolt, totals) = (faulty(place, 1000, false), Published::default());
        let topology = checkpointed(beside(40, bolt.clone(), totals.clone())).checkpoint_interval(interval);
        assert_refused(simulate(topology, 1), &["`sink`", "out of order"]);
        assert!((4..=6).contains(&bolt.tries.get().len()), "{} tries", bolt.tries.get().len());
        assert_eq!(rows(&totals), []);
    }
}

#[test]
fn faults_that_are_far_apart_do_not_add_up_to_the_cap() {
    let totals = Published::default();
    let topology = checkpointed(beside(200, faulty(Place::Save, 0, false), totals.clone()));
    let mut simulation = Simulation::new(topology, 0).unwrap();
    let mut next = 20;
    let every_twentieth = move |tuple: TupleView<'_>| {
        (tuple.get::<u64>("n").unwrap() == next).then(|| {
            next += 20;
            Injection::Panic("again".to_owned())
        })
    };
    simulation.inject("sum", every_twentieth).unwrap();
    assert_eq!(finish(&mut simulation).unwrap().rollbacks, 9);
    assert_eq!(rows(&totals), sums(0..200));
}

#[test]
fn without_checkpoints_a_panic_ends_the_run() {
    let bolt = faulty(Place::Input(3), 1, true);
    assert_refused(simulate(beside(9, bolt, Published::default()), 0), &["`sink`", "panicked: out of order"]);
}

topology! {
    fn wired(faulty: Faulty, totals: Totals, failed: Collector<BTreeMap<String, serde_json::Value>>) {
        spout source = numbers(40);
        bolt sum = Sum;
        bolt sink = faulty.clone();
        bolt totals_out = totals.sink();
        bolt log = failed.sink();

        source -> sum: fields(key);
        source -> sink: shuffle;
        sum -> totals_out: global;
        sink.failures -> log: global;
    }
}

#[test]
fn a_failure_that_is_wired_does_not_roll_back() {
    let (totals, failed) = (Totals::new(), Collector::new());
    let topology = wired(faulty(Place::Input(9), 1000, false), totals.clone(), failed.clone());
    assert_eq!(simulate(checkpointed(topology), 0).unwrap().rollbacks, 0);
    assert_eq!(totals.take_sorted(), sums(0..40));
    assert_eq!(
        failed.take().into_iter().map(|failed| failed["tuple"].clone()).collect::<Vec<_>>(),
        [r#"{"key":2,"n":9}"#]
    );
}
