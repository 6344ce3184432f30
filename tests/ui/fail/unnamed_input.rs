use parts::{Join, Orders};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout orders = Orders;
        spout payments = Orders;
        bolt join = Join;

        orders -> join.order: global;
        payments -> join: global;
    }
}

fn main() {}
