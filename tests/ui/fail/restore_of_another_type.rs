use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self) {}

    fn save(&mut self) -> u64 {
        1
    }

    fn restore(&mut self, _saved: Saved<u32>) {}
}

fn main() {}
