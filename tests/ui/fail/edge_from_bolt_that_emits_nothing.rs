use parts::{Discard, Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt discard = Discard;
        bolt split = Split;

        sentences -> discard: shuffle;
        discard -> split: shuffle;
    }
}

fn main() {}
