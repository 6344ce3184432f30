use parts::Orders;
use storm_core::prelude::*;

struct Sum;

#[bolt]
impl Sum {
    fn execute(&mut self, #[key] _price: f64) {}
}

topology! {
    fn example() {
        spout orders = Orders;
        bolt sum = Sum;

        orders -> sum: fields(price);
    }
}

fn main() {}
