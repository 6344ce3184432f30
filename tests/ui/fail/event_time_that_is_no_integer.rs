use parts::Orders;
use storm_core::prelude::*;

topology! {
    fn example() {
        spout orders = Orders, event_time(price) = std::time::Duration::ZERO;
    }
}

fn main() {}
