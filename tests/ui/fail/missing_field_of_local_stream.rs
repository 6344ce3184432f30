use storm_core::prelude::*;

struct Clicks;

#[spout(emits(Click { user_id: u64, url: &str }))]
impl Clicks {
    fn next_tuple(&mut self) -> Next {
        Next::Done
    }
}

struct Visits;

#[bolt]
impl Visits {
    fn execute(&mut self, _user: u64) {}
}

topology! {
    fn example() {
        spout clicks = Clicks;
        bolt visits = Visits;

        clicks -> visits: shuffle;
    }
}

fn main() {}
