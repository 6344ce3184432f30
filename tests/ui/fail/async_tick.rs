use storm_core::prelude::*;

struct Show;

#[bolt]
impl Show {
    fn execute(&mut self) {}

    async fn tick(&self) {}
}

fn main() {}
