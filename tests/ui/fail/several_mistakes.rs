use parts::{Count, Discard, Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split, executors = 0;
        bolt count = Count;
        bolt discard = Discard;

        sentences -> split: shufle;
        split -> count: shuffle;
        count -> discard: fields(wrod);
    }
}

fn main() {}
