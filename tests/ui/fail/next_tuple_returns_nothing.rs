use storm_core::prelude::*;

struct Clicks;

#[spout]
impl Clicks {
    fn next_tuple(&mut self) {}
}

fn main() {}
