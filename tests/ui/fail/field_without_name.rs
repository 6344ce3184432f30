use storm_core::prelude::*;

struct Split;

#[bolt(emits(Word { _: &str }))]
impl Split {
    fn execute(&mut self) {}
}

fn main() {}
