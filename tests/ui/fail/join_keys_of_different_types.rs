use storm_core::prelude::*;

struct Join;

#[bolt]
impl Join {
    #[input]
    fn order(&mut self, #[key] _id: u32) {}

    #[input]
    fn payment(&mut self, #[key] _id: u64) {}
}

fn main() {}
