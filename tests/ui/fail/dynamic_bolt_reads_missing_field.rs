use parts::Sentences;
use storm_core::prelude::*;

struct Script;

#[bolt(dynamic)]
impl Script {
    fn execute(&mut self, _tuple: TupleView<'_>) {}
}

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt script = Script, reads(word: &str);

        sentences -> script: shuffle;
    }
}

fn main() {}
