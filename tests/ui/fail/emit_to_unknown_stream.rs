use parts::Word;
use storm_core::prelude::*;

struct Sort;

#[bolt(emits(short = Word, long = Word))]
impl Sort {
    fn execute(&mut self, #[whole] word: Word, out: &mut Out<Self>) {
        out.emit_to(Self::LONGG, word);
    }
}

fn main() {}
