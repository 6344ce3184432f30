use storm_core::prelude::*;

struct Clicks;

#[spout]
impl Clicks {
    fn open(&mut self) {}
}

fn main() {}
