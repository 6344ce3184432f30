use parts::{Discard, Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split;
        bolt discard = Discard;

        sentences -> split: shuffle;
        split -> discard: fields(line);
    }
}

fn main() {}
