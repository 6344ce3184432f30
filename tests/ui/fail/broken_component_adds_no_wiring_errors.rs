use parts::{Count, Sentences};
use storm_core::prelude::*;

struct Split;

#[bolt(emit(Word { word: &str }))]
impl Split {
    fn execute(&mut self, word: &str, out: &mut Out<Self>) {
        out.emit(Word { word });
    }
}

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt split = Split;
        bolt count = Count;

        sentences -> split: shuffle;
        split.any -> count: fields(word);
    }
}

fn main() {}
