//! Types and methods that the checks must not refuse.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::mpsc::{Sender, channel};

use serde::{Deserialize, Serialize};
use storm_core::Value;
use storm_core::prelude::*;

/// A valid field that is not `Debug`.
#[derive(Clone, Serialize, Deserialize)]
struct Opaque(u8);

trait Measure {
    type Unit: Value + Default;
}

impl Measure for () {
    type Unit = u16;
}

/// Public, with a private id, and not `Send`.
pub struct Source<M, const N: usize>(PhantomData<(M, Rc<()>)>, Sender<String>);

struct Ticket(String);

impl From<&str> for Ticket {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

#[allow(private_bounds)]
#[spout(emits(
    /// What was measured.
    #[derive(Clone, Serialize)]
    #[serde(bound = "")]
    Reading<M> { unit: M::Unit, #[serde(skip)] opaque: Opaque, samples: Vec<u32> },
    ticks = Tick {},
))]
impl<M, const N: usize> Source<M, N>
where
    M: Measure,
{
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let reading = Reading::<M> { unit: M::Unit::default(), opaque: Opaque(1), samples: vec![2; N] };
        out.emit_with_id("first".into(), reading);
        out.emit(Tick {});
        self.acks();
        Next::Done
    }

    fn ack(&mut self, id: Ticket) {
        self.1.send(id.0).unwrap();
    }

    /// Nearly a handler's name, but called.
    fn acks(&self) {
        self.1.send("helper".into()).unwrap();
    }
}

struct Sink(Sender<String>);

#[bolt]
impl Sink {
    #[input]
    fn reading(&mut self, unit: u16, opaque: &Opaque, samples: &[u32]) -> Result<(), impl std::fmt::Display> {
        self.0.send(format!("{unit} {} {samples:?}", opaque.0))
    }

    #[input]
    fn beat(&mut self) {
        self.0.send("beat".into()).unwrap();
    }
}

#[test]
fn private_generic_and_empty_types_are_accepted() {
    topology! {
        fn readings(result: Sender<String>) {
            spout source = Source::<(), 2>(PhantomData, result.clone());
            bolt sink = Sink(result.clone());

            source -> sink.reading: shuffle;
            source.ticks -> sink.beat: all;
        }
    }
    let (result, lines) = channel();
    readings(result).run().unwrap();
    let mut lines: Vec<_> = lines.try_iter().collect();
    lines.sort();
    assert_eq!(lines, ["0 1 [2, 2]", "beat", "first", "helper"]);
}

macro_rules! wide {
    ($($field:ident)*) => {
        #[tuple]
        #[derive(Default)]
        struct Wide { $($field: u8,)* last: u8 }
    };
}

wide! {
    a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 a10 a11 a12 a13 a14 a15 a16 a17 a18 a19
    b0 b1 b2 b3 b4 b5 b6 b7 b8 b9 b10 b11 b12 b13 b14 b15 b16 b17 b18 b19
    c0 c1 c2 c3 c4 c5 c6 c7 c8 c9 c10 c11 c12 c13 c14 c15 c16 c17 c18 c19
    d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 d10 d11 d12 d13 d14 d15 d16 d17 d18 d19
    e0 e1 e2 e3 e4 e5 e6 e7 e8 e9 e10 e11 e12 e13 e14 e15 e16 e17 e18 e19
    f0 f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13 f14 f15 f16 f17 f18 f19
    g0 g1 g2 g3 g4 g5 g6 g7 g8 g9 g10 g11 g12 g13 g14 g15 g16 g17 g18 g19
    h0 h1 h2 h3 h4 h5 h6 h7 h8 h9 h10 h11 h12 h13 h14 h15 h16 h17 h18 h19
}

struct Wides;

#[spout(emits(Wide))]
impl Wides {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit(Wide { last: 9, ..Wide::default() });
        Next::Done
    }
}

struct Last(Sender<u8>);

#[bolt]
impl Last {
    fn execute(&mut self, #[key] last: u8) {
        self.0.send(last).unwrap();
    }
}

#[test]
fn a_tuple_can_be_wider_than_the_recursion_limit() {
    topology! {
        fn wide(result: Sender<u8>) {
            spout wides = Wides;
            bolt last = Last(result.clone());

            wides -> last: fields(last);
        }
    }
    let (result, received) = channel();
    wide(result).run().unwrap();
    assert_eq!(received.recv().unwrap(), 9);
}
