use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self) {}

    fn close(&mut self) {}
}

fn main() {}
