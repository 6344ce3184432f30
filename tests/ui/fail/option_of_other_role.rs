use parts::{Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split, retry = Retry::default();

        sentences -> split: shuffle;
    }
}

fn main() {}
