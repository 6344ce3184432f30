//! The committed table of routes. A change to it moves keys between processes and builds.
//!
//! Each row is checked against the running grouping, and against the hash as it is written out
//! here a second time, byte by byte, sharing no code with the product.

use serde::{Deserialize, Serialize};
use storm_core::Key;
use storm_core::connectors::Iter;
use storm_core::prelude::*;

use crate::parts::*;

const TASKS: [usize; 3] = [2, 7, 100];

/// One field of a key: a number widened to 64 bits, or else text, bytes or MessagePack.
enum Part<'a> {
    Word(u64),
    Bytes(&'a [u8]),
}

fn specified(key: &[Part<'_>]) -> [usize; 3] {
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        (product % (1 << 64)) as u64 ^ (product / (1 << 64)) as u64
    };
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number * 256 + u64::from(byte));
    let mut hash = 0x243f_6a88_85a3_08d3;
    for part in key {
        match *part {
            Part::Word(word) => hash = fold(hash ^ word, 0x9e37_79b9_7f4a_7c15),
            // Blocks of 16 bytes, the last of which is shorter, and may be empty.
            Part::Bytes(bytes) => {
                for start in (0..=bytes.len()).step_by(16) {
                    let block = &bytes[start..bytes.len().min(start + 16)];
                    let (low, high) = block.split_at(block.len().min(8));
                    hash = fold(hash ^ number(low), 0x9e37_79b9_7f4a_7c15 ^ number(high));
                    hash = hash.wrapping_add(block.len() as u64);
                }
            }
        }
    }
    TASKS.map(|tasks| (((hash.wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) * tasks as u64) >> 32) as usize)
}

/// Logs how many tasks its bolt has, and which this is.
struct Arrival(Log<(usize, usize)>);

#[bolt]
impl Arrival {
    fn execute(&mut self, _tuple: TupleView<'_>, task: &Context) {
        self.0.push((task.count(), task.index()));
    }
}

/// Where the one key that a topology emits, any number of times, goes.
fn routed(topology: impl FnOnce(Log<(usize, usize)>) -> Topology) -> [usize; 3] {
    let log = Log::default();
    topology(log.clone()).run().unwrap();
    let mut arrivals = log.sorted();
    arrivals.dedup();
    <[_; 3]>::try_from(arrivals).expect("equal keys go to one task").map(|(_, task)| task)
}

#[tuple]
#[derive(Clone)]
struct One<K: Key> {
    value: K,
}

#[tuple]
#[derive(Clone)]
struct Pair<A: Key, B: Key> {
    a: A,
    b: B,
}

macro_rules! routes {
    ($name:ident<$($param:ident),*>($tuple:ty): $($field:ident),*) => {
        topology! {
            fn $name<$($param),*>(tuple: $tuple, log: Log<(usize, usize)>) where $($param: Key + Sync),* {
                // Several, since a value is hashed another way at the very end of its batch.
                spout keys = Iter::new(vec![tuple.clone(); 40]);
                bolt a = Arrival(log.clone()), tasks = TASKS[0];
                bolt b = Arrival(log.clone()), tasks = TASKS[1];
                bolt c = Arrival(log.clone()), tasks = TASKS[2];
                keys -> a: fields($($field),*);
                keys -> b: fields($($field),*);
                keys -> c: fields($($field),*);
            }
        }
    };
}

routes!(single<K>(One<K>): value);
routes!(pair<A, B>(Pair<A, B>): a, b);

#[track_caller]
fn check<K: Key + Sync>(value: K, part: Part<'_>, tasks: [usize; 3]) {
    assert_eq!((routed(|log| single(One { value }, log)), specified(&[part])), (tasks, tasks));
}

#[test]
fn numbers() {
    check(0u64, Part::Word(0), [0, 2, 33]);
    check(1u64, Part::Word(1), [1, 4, 68]);
    check(true, Part::Word(1), [1, 4, 68]);
    check(2i64, Part::Word(2), [0, 2, 41]);
    check(255u8, Part::Word(255), [0, 2, 42]);
    check(u64::MAX, Part::Word(u64::MAX), [1, 4, 71]);
    check(-1i8, Part::Word(u64::MAX), [1, 4, 71]);
    check(-2i64, Part::Word(u64::MAX - 1), [0, 3, 48]);
    check(i64::MIN, Part::Word(1 << 63), [1, 4, 63]);
}

#[test]
fn text_and_bytes() {
    #[tuple]
    #[derive(Clone)]
    struct Borrowed {
        text: &str,
    }
    topology! {
        fn borrowed(text: &'static str, log: Log<(usize, usize)>) {
            spout keys = Iter::new(vec![Borrowed { text }; 40]);
            bolt a = Arrival(log.clone()), tasks = TASKS[0];
            bolt b = Arrival(log.clone()), tasks = TASKS[1];
            bolt c = Arrival(log.clone()), tasks = TASKS[2];
            keys -> a: fields(text);
            keys -> b: fields(text);
            keys -> c: fields(text);
        }
    }
    for (text, tasks) in [
        ("", [0, 2, 33]),
        ("a", [1, 5, 73]),
        ("the", [0, 2, 33]),
        ("storm", [0, 3, 46]),
        ("naïve", [0, 2, 29]),
        ("fifteen letters", [1, 5, 74]),
        ("sixteen letters!", [1, 4, 67]),
        ("a key that is longer than two blocks of it", [1, 3, 50]),
    ] {
        check(text.to_owned(), Part::Bytes(text.as_bytes()), tasks);
        check(text.as_bytes().to_vec(), Part::Bytes(text.as_bytes()), tasks);
        assert_eq!(routed(|log| borrowed(text, log)), tasks);
    }
    for (bytes, tasks) in [(&[0u8][..], [0, 1, 17]), (&[0, 0], [0, 0, 1]), (&[0xff, 0xfe], [1, 3, 51])] {
        check(bytes.to_vec(), Part::Bytes(bytes), tasks);
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Colour {
    Red,
    Grey(u8),
}

#[test]
fn serde_values() {
    check(Colour::Red, Part::Bytes(b"\xa3Red"), [0, 1, 25]);
    check(Colour::Grey(7), Part::Bytes(b"\x81\xa4Grey\x07"), [1, 4, 60]);
    check(None::<u8>, Part::Bytes(b"\xc0"), [0, 0, 5]);
}

#[test]
fn several_fields() {
    let texts = routed(|log| pair(Pair { a: "ab".to_owned(), b: "c".to_owned() }, log));
    assert_eq!((texts, specified(&[Part::Bytes(b"ab"), Part::Bytes(b"c")])), ([1, 6, 87], [1, 6, 87]));
    let mixed = routed(|log| pair(Pair { a: "ann".to_owned(), b: 7u64 }, log));
    assert_eq!((mixed, specified(&[Part::Bytes(b"ann"), Part::Word(7)])), ([0, 1, 25], [0, 1, 25]));
}
