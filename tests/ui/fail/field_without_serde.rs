use storm_core::prelude::*;

#[derive(Clone)]
struct Money;

struct Price;

#[bolt(emits(Priced { price: Money }))]
impl Price {
    fn execute(&mut self) {}
}

fn main() {}
