use storm_core::prelude::*;

struct Count;

#[bolt]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] _count: &mut u64) {}

    fn finish(&mut self, #[key] _word: u64, #[state] _count: &mut u64) {}
}

fn main() {}
