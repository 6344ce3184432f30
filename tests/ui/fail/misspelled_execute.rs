use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn exectue(&mut self, _word: &str) {}
}

fn main() {}
