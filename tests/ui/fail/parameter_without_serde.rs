use storm_core::prelude::*;

#[derive(Clone)]
struct Money;

struct Sum;

#[bolt]
impl Sum {
    fn execute(&mut self, _price: Money) {}
}

fn main() {}
