use parts::{Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split;
        bolt split = Split, executors = 2;

        sentences -> split: shuffle;
    }
}

fn main() {}
