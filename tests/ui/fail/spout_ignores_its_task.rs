use parts::{Sentences, Split};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = |_task| Sentences, tasks = 2;
        bolt split = Split;

        sentences -> split: shuffle;
    }
}

fn main() {}
