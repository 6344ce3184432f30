use storm_core::prelude::*;

struct Count;

#[bolt]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] _count: u64) {}
}

fn main() {}
