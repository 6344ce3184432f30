use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self) {}

    fn tick(&mut self, _word: &str) {}
}

fn main() {}
