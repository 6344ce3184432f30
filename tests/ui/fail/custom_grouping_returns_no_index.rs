use parts::{Discard, Orders};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout orders = Orders;
        bolt discard = Discard;

        orders -> discard: custom(|order, _| order.price);
    }
}

fn main() {}
