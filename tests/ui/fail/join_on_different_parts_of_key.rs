use parts::{Join, Orders};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout orders = Orders;
        bolt join = Join;

        orders -> join.order: fields(user);
        orders -> join.payment: fields(card);
    }
}

fn main() {}
