use storm_core::prelude::*;

struct Clicks;

#[spout]
impl Clicks {
    fn next_tuple(&mut self) -> Next {
        Next::Done
    }

    fn ack(&mut self, _id: u64) {}

    fn fail(&mut self, _id: u32, _why: Failure) {}
}

fn main() {}
