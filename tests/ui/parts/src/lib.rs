//! Components for the compile tests. This crate also shows that the macros work under a renamed
//! dependency and strict lints.

#![deny(warnings, missing_docs, clippy::pedantic)]
#![forbid(unsafe_code)]

use std::marker::PhantomData;
use std::sync::mpsc::Sender;

use streams::Key;
use streams::prelude::*;

/// Emits one sentence.
pub struct Sentences;

#[spout(emits(Sentence { text: &str }))]
impl Sentences {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit(Sentence { text: "to be or not to be to" });
        Next::Done
    }
}

/// Emits each word of a text.
pub struct Split;

#[bolt(emits(Word { word: &str, length: usize }, errors = BadLine { line: &str }))]
impl Split {
    fn execute(&mut self, text: &str, out: &mut Out<Self>) {
        if text.is_empty() {
            out.emit(BadLine { line: text });
        }
        for word in text.split_whitespace() {
            out.emit(Word { word, length: word.len() });
        }
    }
}

/// Counts each word.
pub struct Count;

#[bolt(emits(Total { word: &str, count: u64 }))]
impl Count {
    fn execute(&mut self, #[key] _word: &str, #[state] count: &mut u64) {
        *count += 1;
    }

    fn finish(&mut self, #[key] word: &str, #[state] count: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { word, count: *count });
    }
}

/// Takes any tuple.
pub struct Discard;

#[bolt]
impl Discard {
    fn execute(&mut self) {}
}

/// A purchase.
#[tuple]
pub struct Order {
    /// Who made it.
    pub user: u64,
    /// What paid for it.
    pub card: u64,
    /// What it cost.
    pub price: f64,
}

/// Emits one order, on two streams.
pub struct Orders;

#[spout(emits(Order, direct picks = Order))]
impl Orders {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        out.emit(Order { user: 1, card: 2, price: 3.0 });
        Next::Done
    }
}

/// Pairs orders with payments.
pub struct Join;

#[bolt]
impl Join {
    #[input]
    fn order(&mut self, #[key] _user: u64, #[key] _card: u64) {}

    #[input]
    fn payment(&mut self, #[key] _user: u64, #[key] _card: u64) {}
}

/// Sends the keys with the highest counts, at the end.
pub struct Top<K> {
    size: usize,
    result: Sender<Vec<K>>,
    key: PhantomData<K>,
}

#[bolt]
impl<K: Key + Ord> Top<K> {
    /// Keeps `size` keys.
    #[must_use]
    pub fn new(size: usize, result: Sender<Vec<K>>) -> Self {
        Self { size, result, key: PhantomData }
    }

    fn execute(&mut self, #[key] _key: &K, count: u64, #[state] total: &mut u64) {
        *total += count;
    }

    fn finish(&mut self, mut totals: States<'_, K, u64>) -> Result<(), String> {
        let mut totals: Vec<_> = totals.iter_mut().map(|(key, total)| (*total, key)).collect();
        totals.sort_by(|a, b| b.cmp(a));
        let top = totals.into_iter().take(self.size).map(|(_, key)| key);
        self.result.send(top.collect()).map_err(|error| error.to_string())
    }
}

topology! {
    /// Finds the commonest words.
    pub fn commonest(size: usize, result: Sender<Vec<String>>) {
        spout sentences = Sentences;
        bolt split = Split;
        bolt count = Count, tasks = 3;
        bolt top = Top::new(size, result.clone());

        sentences -> split: shuffle;
        split -> count: fields(word);
        count { key: word } -> top: global;
    }
}
