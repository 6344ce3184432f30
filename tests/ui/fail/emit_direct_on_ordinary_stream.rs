use storm_core::prelude::*;

struct Route;

#[bolt(emits(Pick { id: u64 }))]
impl Route {
    fn execute(&mut self, id: u64, out: &mut Out<Self>) {
        out.emit_direct(1, Pick { id });
    }
}

fn main() {}
