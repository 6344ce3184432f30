use parts::{Count, Sentences};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt count = Count;

        sentences { word: text } -> count: direct;
    }
}

fn main() {}
