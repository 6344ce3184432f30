//! Components and helpers that the topics share.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use storm_core::prelude::*;

pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(24 * 3600);
/// Only a test that has already gone wrong waits this long.
pub const HUNG: Duration = Duration::from_secs(180);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A list that tasks add to, and that a thread can wait on.
pub struct Log<T>(Arc<(Mutex<Vec<T>>, Condvar)>);

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.0.lock().unwrap().push(entry);
        self.0.1.notify_all();
    }

    pub fn len(&self) -> usize {
        self.0.0.lock().unwrap().len()
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.0.lock().unwrap())
    }

    pub fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut entries = self.take();
        entries.sort();
        entries
    }

    #[track_caller]
    pub fn wait(&self, mut done: impl FnMut(&[T]) -> bool) {
        let entries = self.0.0.lock().unwrap();
        let waited = self.0.1.wait_timeout_while(entries, HUNG, |entries| !done(entries)).unwrap().1;
        assert!(!waited.timed_out(), "what the test waits for never happened");
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        self.wait(|entries| entries.len() >= count);
    }
}

#[tuple]
#[derive(Debug, Clone, PartialEq)]
pub struct Number {
    pub n: u64,
}

/// Emits a range, untracked.
pub struct Numbers(pub std::ops::Range<u64>);

#[spout(emits(Number))]
impl Numbers {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(n) = self.0.next() else { return Next::Done };
        out.emit(Number { n });
        Next::More
    }
}

/// What a spout has heard: each id, with its failure if it had one.
pub type Heard = Log<(u64, Option<Failure>)>;

/// Emits a range, each number as its own id.
pub struct Tracked {
    numbers: std::ops::Range<u64>,
    heard: Heard,
    /// The ids to emit again, if it replays.
    again: Option<VecDeque<u64>>,
}

impl Tracked {
    pub fn new(numbers: std::ops::Range<u64>, heard: &Heard) -> Self {
        Self { numbers, heard: heard.clone(), again: None }
    }

    pub fn replaying(self) -> Self {
        Self { again: Some(VecDeque::new()), ..self }
    }
}

#[spout(emits(Number))]
impl Tracked {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let again = self.again.as_mut().and_then(VecDeque::pop_front);
        let Some(n) = again.or_else(|| self.numbers.next()) else { return Next::Done };
        out.emit_with_id(n, Number { n });
        Next::More
    }

    fn ack(&mut self, id: u64) {
        self.heard.push((id, None));
    }

    fn fail(&mut self, id: u64, why: Failure) {
        self.again.iter_mut().for_each(|again| again.push_back(id));
        self.heard.push((id, Some(why)));
    }

    fn position(&self, id: &u64) -> String {
        format!("number {id}")
    }
}

/// Takes what a spout has heard: the ids that were acked and those that failed, each ascending.
pub fn outcomes(heard: &Heard) -> (Vec<u64>, Vec<(u64, Failure)>) {
    let mut heard = heard.take();
    heard.sort_by_key(|&(id, _)| id);
    let acked = heard.iter().filter(|(_, why)| why.is_none()).map(|&(id, _)| id).collect();
    (acked, heard.into_iter().filter_map(|(id, why)| Some((id, why?))).collect())
}

pub fn upto(end: u64) -> Vec<u64> {
    (0..end).collect()
}

pub struct Pass;

#[bolt(emits(Number))]
impl Pass {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        out.emit(Number { n });
    }
}

/// Emits each number so many times.
pub struct Repeat(pub u64);

#[bolt(emits(Number), stateless)]
impl Repeat {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        (0..self.0).for_each(|_| out.emit(Number { n }));
    }
}

/// Passes numbers on, failing the multiples of this one.
pub struct Refuse(pub u64);

#[bolt(emits(Number), stateless)]
impl Refuse {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) -> Result<(), String> {
        if n.is_multiple_of(self.0) {
            return Err(format!("{n} is a multiple"));
        }
        out.emit(Number { n });
        Ok(())
    }
}

/// Hands each input to the test.
pub struct Hold(pub Log<(u64, Held)>);

#[bolt(stateless)]
impl Hold {
    fn execute(&mut self, n: u64, input: Held) {
        self.0.push((n, input));
    }
}

/// Logs its task's index and each number.
pub struct Record(pub Log<(usize, u64)>);

#[bolt(stateless)]
impl Record {
    fn execute(&mut self, n: u64, task: &Context) {
        self.0.push((task.index(), n));
    }
}

pub struct Discard;

#[bolt]
impl Discard {
    fn execute(&mut self, _n: u64) {}
}

/// Counts each number, and emits the counts at the end.
pub struct Count;

#[bolt(emits(Total { n: u64, count: u64 }))]
impl Count {
    fn execute(&mut self, #[key] _n: u64, #[state] count: &mut u64) {
        *count += 1;
    }

    fn finish(&mut self, #[key] n: u64, #[state] count: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { n, count: *count });
    }
}

/// The text that `code` panics with.
#[track_caller]
pub fn panic_of<T>(code: impl FnOnce() -> T) -> String {
    let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(code)) else {
        panic!("it did not panic")
    };
    panic.downcast_ref::<String>().cloned().unwrap_or_else(|| (*panic.downcast::<&str>().unwrap()).to_owned())
}

#[track_caller]
pub fn assert_says(text: impl std::fmt::Display, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "expected all of {parts:?} in: {text}");
}

/// Gives every task the same spout, on purpose.
pub fn in_each<T>(_task: &Context, spout: T) -> T {
    spout
}
