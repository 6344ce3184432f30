use storm_core::prelude::*;

#[derive(Default)]
struct Tally;

struct Count;

#[bolt]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] _tally: &mut Tally) {}
}

fn main() {}
