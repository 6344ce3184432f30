use storm_core::prelude::*;

struct Row;

struct Store;

#[bolt]
impl Store {
    fn execute(&mut self, #[whole] _row: Row) {}
}

fn main() {}
