use parts::{Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split, executors = 0;

        sentences -> split: shuffle;
    }
}

fn main() {}
