use parts::{Count, Orders};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout orders = Orders;
        bolt count = Count;

        orders { word: user } -> count: fields(word);
    }
}

fn main() {}
