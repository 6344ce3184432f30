use parts::{Orders, Sentences};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt orders = Orders;

        sentences -> orders: shuffle;
    }
}

fn main() {}
