use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self, _out: Out<Self>) {}
}

fn main() {}
