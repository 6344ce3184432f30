use storm_core::prelude::*;

#[tuple]
struct Click(String);

fn main() {}
