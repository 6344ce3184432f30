use storm_core::prelude::*;

struct Count;

#[bolt]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] _count: &mut u64) {}

    fn finish(&mut self, _all: States<'_, u64, u64>) {}
}

fn main() {}
