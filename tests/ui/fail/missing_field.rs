use parts::{Sentences, Split};
use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self, _word: &str, _count: u64) {}
}

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split;
        bolt show = Show;

        sentences -> split: shuffle;
        split -> show: shuffle;
    }
}

fn main() {}
