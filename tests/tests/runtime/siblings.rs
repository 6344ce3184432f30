//! Two bolts fused onto one thread, which both block in `emit` while their receiver aligns barriers.

use std::time::Duration;

use storm_core::connectors::Collector;
use storm_core::prelude::*;

struct Burst;

#[bolt(emits(Spark { n: u64 }))]
impl Burst {
    fn execute(&mut self, out: &mut Out<Self>) {
        (0..100_000).for_each(|n| out.emit(Spark { n: n % 2 }));
    }
}

struct Count;

#[bolt(emits(Total { count: u64 }))]
impl Count {
    fn execute(&mut self, #[key] _n: u64, #[state] count: &mut u64) {
        *count += 1;
    }

    fn finish(&mut self, #[key] _n: u64, #[state] count: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { count: *count });
    }
}

/// Passes on one tuple for each checkpoint, so that barriers come between bursts.
struct Paced(Option<u64>, u64);

#[spout(emits(Turn { n: u64 }), stateless)]
impl Paced {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        if self.0.replace(out.checkpoint()) != Some(out.checkpoint()) {
            out.emit(Turn { n: self.1 });
            self.1 -= 1;
        }
        if self.1 == 0 { Next::Done } else { Next::Idle }
    }
}

topology! {
    fn siblings(totals: Collector<u64>) {
        spout turns = Paced(None, 5);
        bolt left = Burst;
        bolt right = Burst;
        bolt count = Count;
        bolt sink = totals.sink();
        turns -> left: none;
        turns -> right: none;
        left -> count: global;
        right -> count: global;
        count -> sink: global;
    }
}

#[test]
fn barriers_pass_fused_siblings_that_block() {
    let (totals, folder) = (Collector::new(), tempfile::tempdir().unwrap());
    siblings(totals.clone()).state_dir(folder.path()).checkpoint_interval(Duration::ZERO).run().unwrap();
    assert_eq!(totals.take(), [500_000, 500_000]);
}
