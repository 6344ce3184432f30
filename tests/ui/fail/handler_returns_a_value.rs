use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self, count: u64) -> u64 {
        count
    }
}

fn main() {}
