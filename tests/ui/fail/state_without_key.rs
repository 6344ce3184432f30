use storm_core::prelude::*;

struct Count;

#[bolt]
impl Count {
    fn execute(&mut self, _word: &str, #[state] _count: &mut u64) {}
}

fn main() {}
