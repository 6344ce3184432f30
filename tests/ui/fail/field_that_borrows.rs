use storm_core::prelude::*;

#[tuple]
struct Click {
    referrer: Option<&str>,
}

fn main() {}
