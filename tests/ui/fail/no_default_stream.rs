use parts::Discard;
use storm_core::prelude::*;

struct Clicks;

#[spout(emits(web = Click { url: &str }, app = Click))]
impl Clicks {
    fn next_tuple(&mut self) -> Next {
        Next::Done
    }
}

topology! {
    fn example() {
        spout clicks = Clicks;
        bolt discard = Discard;

        clicks -> discard: shuffle;
    }
}

fn main() {}
