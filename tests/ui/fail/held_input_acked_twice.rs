use storm_core::prelude::*;

struct Twice;

#[bolt]
impl Twice {
    fn execute(&mut self, held: Held) {
        held.ack();
        held.ack();
    }
}

fn main() {}
