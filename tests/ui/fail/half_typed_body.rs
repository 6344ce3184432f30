use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self, #[key] word: &str) {
        word.;
    }
}

fn main() {}
