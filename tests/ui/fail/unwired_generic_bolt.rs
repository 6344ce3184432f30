use parts::{Sentences, Top};
use storm_core::prelude::*;

topology! {
    fn example() {
        spout sentences = Sentences;
        bolt top = Top::new(3, std::sync::mpsc::channel().0);
    }
}

fn main() {}
