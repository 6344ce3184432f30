use storm_core::prelude::*;

#[bolt]
struct Show;

fn main() {}
