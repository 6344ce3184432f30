use parts::{Order, Sentences, Split};
use storm_core::prelude::*;

struct Store;

#[bolt]
impl Store {
    fn execute(&mut self, #[whole] _order: Order) {}
}

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split;
        bolt store = Store;

        sentences -> split: shuffle;
        split -> store: shuffle;
    }
}

fn main() {}
