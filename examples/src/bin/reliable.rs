//! A flaky bolt, replay and dead letters: every order ends up either charged or reported.

use std::collections::HashSet;
use std::time::Duration;

use storm_core::connectors::{Iter, Print};
use storm_core::prelude::*;

#[tuple]
struct Order {
    id: u64,
    cents: u64,
}

/// Stands for a payment service that is busy for every third order at first, and never takes a large one.
#[derive(Default)]
struct Charge {
    tried: HashSet<u64>,
}

#[bolt(emits(Receipt { charged: u64, replayed: bool }))]
impl Charge {
    fn execute(&mut self, id: u64, cents: u64, out: &mut Out<Self>) -> Result<(), String> {
        let replayed = !self.tried.insert(id);
        if cents > 900 {
            return Err(format!("{cents} cents is over the limit"));
        }
        if id.is_multiple_of(3) && !replayed {
            return Err("the service is busy".to_owned());
        }
        out.emit(Receipt { charged: id, replayed });
        Ok(())
    }
}

topology! {
    /// The runtime emits a failed order again, three times at most, and then gives it to `failures`.
    fn reliable() {
        spout orders = Iter::new((1..=10).map(|id| Order { id, cents: id * 100 })),
            retry = Retry::times(3).backoff(Duration::from_millis(10), Duration::from_secs(1));
        bolt charge = Charge::default(), executors = 2;
        bolt receipts = Print::json();
        bolt dead_letters = Print::json();

        orders -> charge: fields(id);
        charge -> receipts: shuffle;
        orders.failures -> dead_letters: shuffle;
    }
}

fn main() {
    eprintln!("{}", storm_core::cli::run(reliable()));
}
