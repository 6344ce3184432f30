use parts::{Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences, executors = 2;
        bolt split = Split;

        sentences -> split: shuffle;
    }
}

fn main() {}
