use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self) {}

    fn finsh(&mut self) {}
}

fn main() {}
