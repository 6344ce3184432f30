use storm_core::prelude::*;

struct Parse;

#[bolt(emits(failures = Garbled { line: u64 }))]
impl Parse {
    fn execute(&mut self) {}
}

fn main() {}
