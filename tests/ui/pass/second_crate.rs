//! Components from another crate, one of them generic, wired here and there.

use std::sync::mpsc::{Sender, channel};

use parts::{Count, Sentences, Split, Top};
use storm_core::prelude::*;

topology! {
    fn commonest_count(result: Sender<Vec<u64>>) {
        spout sentences = Sentences;
        bolt split = Split, executors = 2;
        bolt count = Count, tasks = 4;
        bolt top = Top::new(1, result.clone());

        sentences -> split: shuffle;
        split -> count: fields(word);
        count { key: count } -> top: global;
    }
}

#[test]
fn a_library_bolt_takes_its_key_type_from_the_edge() {
    let (result, words) = channel();
    parts::commonest(2, result).run().unwrap();
    assert_eq!(words.recv().unwrap(), ["to", "be"]);

    let (result, counts) = channel();
    commonest_count(result).run().unwrap();
    assert_eq!(counts.recv().unwrap(), [3]);
}
