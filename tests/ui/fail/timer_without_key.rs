use storm_core::prelude::*;

struct Count;

#[bolt]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] _count: &mut u64) {}

    fn timer(&mut self, _timer: Timer) {}
}

fn main() {}
