use parts::{Join, Orders};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout orders = Orders;
        bolt join = Join;

        orders -> join.order: global;
    }
}

fn main() {}
