use parts::{Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split;

        sentences -> split: shuffle;
        sentences -> split: all;
    }
}

fn main() {}
