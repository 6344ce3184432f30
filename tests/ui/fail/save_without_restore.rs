use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self) {}

    fn save(&mut self) -> u64 {
        1
    }
}

fn main() {}
