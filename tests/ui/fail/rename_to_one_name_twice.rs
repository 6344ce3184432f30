use parts::{Discard, Orders};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout orders = Orders;
        bolt discard = Discard;

        orders { id: user, id: card } -> discard: shuffle;
    }
}

fn main() {}
