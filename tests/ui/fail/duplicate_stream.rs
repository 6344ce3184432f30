use storm_core::prelude::*;

struct Parse;

#[bolt(emits(errors = Empty { line: u64 }, errors = Garbled { line: u64 }))]
impl Parse {
    fn execute(&mut self) {}
}

fn main() {}
