use storm_core::prelude::*;

struct Parse;

#[bolt(emits(Row { id: u64 }, late = Row { id: u64 }))]
impl Parse {
    fn execute(&mut self) {}
}

fn main() {}
