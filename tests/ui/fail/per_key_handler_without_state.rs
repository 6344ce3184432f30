use storm_core::prelude::*;

struct Count;

#[bolt]
impl Count {
    fn execute(&mut self, #[key] _word: &str) {}

    fn finish(&mut self, #[key] _word: &str) {}
}

fn main() {}
