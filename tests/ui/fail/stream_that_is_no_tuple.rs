use storm_core::prelude::*;

struct Row;

struct Parse;

#[bolt(emits(Row))]
impl Parse {
    fn execute(&mut self) {}
}

fn main() {}
