use storm_core::prelude::*;

struct Sum;

#[bolt]
impl Sum {
    fn execute(&mut self, #[key] _user: u64, #[key] _day: u64, #[state] _sum: &mut u64) {}

    fn finish(&mut self, #[key] _day: u64, #[key] _user: u64) {}
}

fn main() {}
