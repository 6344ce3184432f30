use parts::{Count, Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split;
        bolt count = Count;

        sentences -> split: shuffle;
        split -> count: feilds(word);
    }
}

fn main() {}
