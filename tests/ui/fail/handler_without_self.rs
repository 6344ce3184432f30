use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(_word: &str) {}
}

fn main() {}
