//! The prelude's names, and the macros' own, mean something else here.

#![allow(dead_code, non_camel_case_types, non_upper_case_globals, unused_macros)]

use ::std::sync::mpsc::{Sender, channel};
use ::storm_core::{Next, Out, Saved, States, bolt, spout, topology, tuple};

struct Result;
struct Option;
struct Ok;
struct Some;
struct None;
struct Vec;
struct Box;
struct Default;
struct Clone;
struct Sized;
struct usize;
struct Tuple;
struct Field;
struct T;
struct N;
struct value;
struct row;
struct task;
struct index;
mod core {}
mod std {}
mod storm_core {}

macro_rules! vec {
    () => {};
}

macro_rules! unreachable {
    () => {};
}

type Id = u8;

#[tuple]
struct Mark {
    id: u8,
    text: &str,
}

struct Marks;

#[spout(emits(Mark, raw = Raw { bytes: &[u8] }))]
impl Marks {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit_with_id(1, Mark { id: 7, text: "a" });
        Next::Done
    }

    fn ack(&mut self, _id: u8) {}

    fn fail(&mut self, _id: Id) {}

    fn save(&mut self) -> u8 {
        0
    }

    fn restore(&mut self, _saved: Saved<u8>) {}
}

struct Sum(Sender<(u8, u8)>);

#[bolt]
impl Sum {
    #[input]
    fn left(&mut self, #[key] _id: u8, #[state] sum: &mut u8, #[whole] mark: &Mark<'_>) {
        *sum += mark.id;
    }

    #[input]
    fn right(&mut self, #[key] _key: &Id, #[state] sum: &mut Id) {
        *sum += 1;
    }

    fn finish(&mut self, mut all: States<'_, Id, Id>) {
        for (id, sum) in all.iter_mut() {
            self.0.send((id, *sum)).unwrap();
        }
    }
}

topology! {
    fn sums(marks: Sender<(u8, u8)>, construct: u8) {
        spout marks = Marks;
        bolt sum = Sum(marks.clone()), tasks = construct as _;

        marks -> sum.left: fields(id);
        marks { key: id } -> sum.right: fields(key);
    }
}

#[test]
fn generated_code_names_everything_in_full() {
    let (result, received) = channel();
    sums(result, 2).run().unwrap();
    assert_eq!(received.recv().unwrap(), (7, 8));
}
