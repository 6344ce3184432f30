use parts::Sentences;
use storm_core::prelude::*;

struct Show;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt show = Show;

        sentences -> show: shuffle;
    }
}

fn main() {}
