use parts::{Order, Word};
use storm_core::prelude::*;

struct Sort;

#[bolt(emits(words = Word, orders = Order))]
impl Sort {
    fn execute(&mut self, #[whole] word: Word, out: &mut Out<Self>) {
        out.emit_to(Self::ORDERS, word);
    }
}

fn main() {}
