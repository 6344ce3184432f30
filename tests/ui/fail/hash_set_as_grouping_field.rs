use parts::Discard;
use storm_core::prelude::*;

struct Posts;

#[spout(emits(Post { tags: std::collections::HashSet<u8> }))]
impl Posts {
    fn next_tuple(&mut self) -> Next {
        Next::Done
    }
}

topology! {
    fn example() {
        spout posts = Posts;
        bolt discard = Discard;

        posts -> discard: partial_key(tags);
    }
}

fn main() {}
