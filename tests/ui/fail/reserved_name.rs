use parts::{Discard, Sentences};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt __acker = Discard;

        sentences -> __acker: shuffle;
    }
}

fn main() {}
