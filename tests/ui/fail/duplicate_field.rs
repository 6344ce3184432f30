use storm_core::prelude::*;

#[tuple]
struct Click {
    url: String,
    url: String,
}

fn main() {}
