use storm_core::prelude::*;

struct Clicks;

#[spout(emits(Click { url: &str }))]
impl Clicks {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit_with_id("first", Click { url: "/" });
        Next::Done
    }
}

fn main() {}
