use parts::Sentences;
use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    #[input]
    fn line(&mut self, _text: &str) {}
}

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt show = Show;

        sentences -> show.line: shuffle;
        sentences -> show: shuffle;
    }
}

fn main() {}
