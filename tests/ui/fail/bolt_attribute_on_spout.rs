use storm_core::prelude::*;

struct Clicks;

#[bolt]
impl Clicks {
    fn next_tuple(&mut self) -> Next {
        Next::Done
    }
}

fn main() {}
