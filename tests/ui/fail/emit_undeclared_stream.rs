use parts::Word;
use storm_core::prelude::*;

struct Count;

#[bolt(emits(Total { word: &str, count: u64 }))]
impl Count {
    fn execute(&mut self, word: &str, out: &mut Out<Self>) {
        out.emit(Word { word, length: 1 });
    }
}

fn main() {}
