//! Changing a component's executors while it runs.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use storm_core::Simulation;
use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;

/// Has state of both kinds: the runtime's by key, and its own.
struct Count(u64);

#[bolt(emits(Total { key: i64, count: u64 }), stateless)]
impl Count {
    fn execute(&mut self, #[key] _value: i64, #[state] count: &mut u64) {
        *count += 1;
        self.0 += 1;
    }

    fn finish(&mut self, #[key] key: i64, #[state] count: &mut u64, out: &mut Out<Self>) {
        self.0 -= *count;
        out.emit(Total { key, count: *count });
    }

    fn cleanup(&mut self) {
        assert_eq!(self.0, 0, "its own count did not move with its keys");
    }
}

struct Rooted(Rc<()>);

#[bolt(stateless)]
impl Rooted {
    fn execute(&mut self) {
        assert_eq!(Rc::strong_count(&self.0), 1);
    }
}

topology! {
    fn counted(built: Arc<AtomicUsize>, totals: Collector<(i64, u64)>) {
        spout numbers = Iter::values((0..3000).map(|n| n % 30));
        bolt count = { built.fetch_add(1, SeqCst); Count(0) }, executors = 2, tasks = 6;
        bolt rooted = Rooted(Rc::new(())), tasks = 2;
        bolt sink = totals.sink();
        numbers -> count: fields(value);
        numbers -> rooted: shuffle;
        count -> sink: global;
    }
}

#[test]
fn totals_stay_exact_and_nothing_is_built_again() {
    for seed in 0..20 {
        let (built, totals) = (Arc::<AtomicUsize>::default(), Collector::new());
        let topology = counted(built.clone(), totals.clone());
        let mut run =
            Simulation::new(if seed % 2 == 0 { topology } else { topology.state_dir("unused") }, seed)
                .unwrap();
        for executors in [5, 1, 3] {
            let executed = run.handle().summary()["count"].executed;
            while run.handle().summary()["count"].executed == executed {
                assert!(run.step());
            }
            run.rebalance("count", executors).unwrap();
            assert_eq!(run.handle().summary().component("count").unwrap().executors, executors);
        }
        while run.step() {}
        run.result().unwrap().as_ref().unwrap();
        assert_eq!(totals.take_sorted(), (0..30).map(|key| (key, 100)).collect::<Vec<_>>());
        assert_eq!(built.load(SeqCst), 6);
    }
}

#[test]
fn what_cannot_move_is_refused_and_the_run_goes_on() {
    let totals = Collector::new();
    let mut run = Simulation::new(counted(Arc::default(), totals.clone()), 1).unwrap();
    let mut refusal = |name, executors| run.rebalance(name, executors).unwrap_err().to_string();
    assert!(refusal("rooted", 2).contains("`Rooted` is not `Send`"));
    assert!(refusal("count", 7).contains("fewer tasks (6) than executors (7)"));
    assert!(refusal("cuont", 1).contains("`count`"));
    while run.step() {}
    assert_eq!(totals.take().len(), 30);
}
