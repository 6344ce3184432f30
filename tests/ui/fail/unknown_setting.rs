use parts::{Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        max_pendng = 80;
        spout sentences = Sentences;
        bolt split = Split;

        sentences -> split: shuffle;
    }
}

fn main() {}
