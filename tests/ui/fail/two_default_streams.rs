use storm_core::prelude::*;

struct Parse;

#[bolt(emits(Row { id: u64 }, Garbled { line: u64 }))]
impl Parse {
    fn execute(&mut self, line: u64, out: &mut Out<Self>) {
        out.emit(Garbled { line });
    }
}

fn main() {}
