use storm_core::prelude::*;

struct Route;

#[bolt(emits(direct picks = Pick { id: u64 }))]
impl Route {
    fn execute(&mut self, id: u64, out: &mut Out<Self>) {
        out.emit(Pick { id });
    }
}

fn main() {}
