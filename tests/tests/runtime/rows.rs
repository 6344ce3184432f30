//! Handlers that take and emit many tuples a call.

use std::rc::Rc;

use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;

#[tuple]
struct Wide {
    a: u64,
    b: String,
    c: f32,
    d: Option<u8>,
    e: i8,
}

fn wide(a: u64) -> Wide {
    Wide { a, b: a.to_string(), c: 0.5, d: Some(a as u8), e: -1 }
}

/// Doubles `a`, and fails a run that has the given one.
struct Double(u64);

#[bolt(emits(Wide))]
impl Double {
    fn execute(&mut self, #[whole] rows: Rows<'_, Wide>, out: &mut Out<Self>) -> Result<(), &'static str> {
        let rows: Vec<_> = rows.collect();
        if rows.iter().any(|row| row.a == self.0) {
            return Err("unlucky");
        }
        out.emit_all(rows.into_iter().map(|row| Wide { a: 2 * row.a, ..row }));
        Ok(())
    }
}

type Seen = Collector<(u64, String, f32, Option<u8>, i8)>;

topology! {
    fn doubled(unlucky: u64, seen: Seen, failed: Collector<Failed>) {
        // The closure holds an `Rc`, so this spout is not `Send`.
        spout wide = { let step = Rc::new(1); Iter::new((0..20_000).map(move |n| wide(n * *step))) }, retry = Retry::times(0);
        bolt double = Double(unlucky), executors = 2;
        bolt sink = seen.sink();
        bolt dead = failed.sink();
        wide -> double: fields(b);
        double -> sink: global;
        wide.failures -> dead: global;
    }
}

struct Many;

#[spout(emits(Wide))]
impl Many {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit_all((0..20_000).map(wide));
        Next::Done
    }
}

topology! {
    fn untracked(seen: Seen) {
        spout wide = Many;
        bolt double = Double(u64::MAX), executors = 2;
        bolt sink = seen.sink();
        wide -> double: shuffle;
        double -> sink: global;
    }
}

fn assert_doubled(seen: &Seen, numbers: impl Iterator<Item = u64>) {
    let mut seen = seen.take();
    seen.sort_by_key(|row| row.0);
    assert_eq!(seen, numbers.map(|n| (2 * n, n.to_string(), 0.5, Some(n as u8), -1)).collect::<Vec<_>>());
}

#[test]
fn runs_carry_every_field_of_every_row() {
    let seen = Seen::new();
    assert_eq!(untracked(seen.clone()).run().unwrap()["double"].executed, 20_000);
    assert_doubled(&seen, 0..20_000);
}

#[test]
fn a_tracked_input_fails_alone() {
    let (seen, failed) = (Seen::new(), Collector::new());
    doubled(15_000, seen.clone(), failed.clone()).run().unwrap();
    assert_doubled(&seen, (0..20_000).filter(|&n| n != 15_000));
    assert_eq!(failed.take().len(), 1);
}
