use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn prepare(&mut self) {}
}

fn main() {}
