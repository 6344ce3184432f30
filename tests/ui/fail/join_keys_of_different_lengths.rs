use storm_core::prelude::*;

struct Join;

#[bolt]
impl Join {
    #[input]
    fn order(&mut self, #[key] _id: u64) {}

    #[input]
    fn payment(&mut self, #[key] _id: u64, #[key] _day: u32) {}
}

fn main() {}
