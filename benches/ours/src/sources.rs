//! The spouts. When acked, each line or pair is a root.

use storm_core::prelude::*;

pub struct Lines<const ACKED: bool> {
    lines: std::iter::Enumerate<std::slice::Iter<'static, &'static str>>,
}

impl<const ACKED: bool> Lines<ACKED> {
    pub fn new(input: jobs::Lines, task: &Context) -> Self {
        Self { lines: input.part(task.index(), task.count()).iter().enumerate() }
    }
}

#[spout(emits(Line { text: &str }))]
impl<const ACKED: bool> Lines<ACKED> {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some((number, text)) = self.lines.next() else { return Next::Done };
        if ACKED {
            out.emit_with_id(number, Line { text });
        } else {
            out.emit(Line { text });
        }
        Next::More
    }

    fn ack(&mut self, _number: usize) {}
}

#[tuple]
pub struct Pair {
    pub key: u64,
    pub value: u64,
}

pub struct Pairs<I, const ACKED: bool>(pub I);

#[spout(emits(Pair))]
impl<I: Iterator<Item = (u64, u64)> + 'static, const ACKED: bool> Pairs<I, ACKED> {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some((key, value)) = self.0.next() else { return Next::Done };
        if ACKED {
            out.emit_with_id(key, Pair { key, value });
        } else {
            out.emit(Pair { key, value });
        }
        Next::More
    }

    fn ack(&mut self, _key: u64) {}
}
