//! Invocations whose names, types and bodies come from another macro.

use std::sync::mpsc::{Sender, channel};

use storm_core::prelude::*;

macro_rules! pipeline {
    ($name:ident, $source:ident, $field:ident: $ty:ty = $value:expr, $tasks:expr, $done:block) => {
        struct $source;

        #[spout(emits(Item { $field: $ty }))]
        impl $source {
            fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
                out.emit(Item { $field: $value });
                Next::Done
            }

            fn close(&mut self) $done
        }

        struct Sink(Sender<String>);

        #[bolt]
        impl Sink {
            fn execute(&mut self, #[key] $field: $ty, #[state] _seen: &mut u8) {
                self.0.send($field.to_string()).unwrap();
            }
        }

        topology! {
            fn $name(result: Sender<String>) {
                spout source = $source;
                bolt sink = Sink(result.clone()), tasks = $tasks;

                source -> sink: fields($field);
            }
        }
    };
}

pipeline!(words, Words, word: &str = "hello", 2, {});

#[test]
fn fragments_are_read_like_plain_tokens() {
    let (result, received) = channel();
    words(result).run().unwrap();
    assert_eq!(received.recv().unwrap(), "hello");
}
