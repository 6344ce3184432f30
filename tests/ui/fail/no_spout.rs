use parts::{Count, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        bolt split = Split;
        bolt count = Count;

        split -> count: fields(word);
    }
}

fn main() {}
