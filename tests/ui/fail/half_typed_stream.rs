use storm_core::prelude::*;

struct Split;

#[bolt(emits(Word { word: &str, length: }))]
impl Split {
    fn execute(&mut self, word: &str, out: &mut Out<Self>) {
        out.emit(Word { word });
    }
}

fn main() {}
