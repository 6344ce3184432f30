//! A bolt whose treatment of each tuple a test decides, and topologies around it.

#![allow(dead_code, reason = "each feature's tests use a part")]

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use storm_core::Running;
use storm_core::prelude::*;

use crate::support::until;

#[derive(Clone, Copy)]
pub enum Verdict {
    Ack,
    Fail,
    Hold,
}

/// Given a tuple and how often it has come before.
type Rule = dyn Fn(&str, usize) -> Verdict + Send + Sync;

/// Every tuple in order, and how often each came.
type Seen = (Vec<String>, std::collections::HashMap<String, usize>);

#[derive(Clone)]
pub struct Probe {
    rule: Arc<Rule>,
    seen: Arc<Mutex<Seen>>,
    held: Arc<Mutex<Vec<Held>>>,
    /// While this is set, the bolt does not return.
    pub blocked: Arc<AtomicBool>,
    pub watermark: Arc<AtomicI64>,
}

impl Probe {
    pub fn new(rule: impl Fn(&str, usize) -> Verdict + Send + Sync + 'static) -> Self {
        let (seen, held, blocked, watermark) = Default::default();
        Self { rule: Arc::new(rule), seen, held, blocked, watermark }
    }

    pub fn acking() -> Self {
        Self::new(|_, _| Verdict::Ack)
    }

    pub fn holding() -> Self {
        Self::new(|_, _| Verdict::Hold)
    }

    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().0.clone()
    }

    pub fn count(&self) -> usize {
        self.seen.lock().unwrap().0.len()
    }

    /// What it has seen, as sorted numbers.
    pub fn numbers(&self) -> Vec<u64> {
        numbers(&self.seen())
    }

    pub fn release(&self) {
        self.held.lock().unwrap().drain(..).for_each(Held::ack);
    }
}

pub fn numbers(texts: &[String]) -> Vec<u64> {
    let mut numbers: Vec<_> = texts.iter().map(|text| text.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

pub fn range(range: std::ops::Range<u64>) -> Vec<u64> {
    range.collect()
}

#[bolt(stateless)]
impl Probe {
    fn execute(&mut self, text: &str, input: Held) {
        until(|| !self.blocked.load(Relaxed));
        let (seen, times) = &mut *self.seen.lock().unwrap();
        let times = times.entry(text.to_owned()).or_default();
        match (self.rule)(text, *times) {
            Verdict::Ack => input.ack(),
            Verdict::Fail => input.fail("it is refused"),
            Verdict::Hold => self.held.lock().unwrap().push(input),
        }
        *times += 1;
        seen.push(text.to_owned());
    }

    fn tick(&mut self, out: &mut Out<Self>) {
        self.watermark.store(out.watermark(), Relaxed);
    }
}

/// Makes a line of each dead letter.
pub struct Describe;

#[bolt(emits(Line { text: &str }))]
impl Describe {
    fn execute(&mut self, #[whole] failed: Failed, out: &mut Out<Self>) {
        let Failed { position, attempts, cause, raw, .. } = failed;
        out.emit(Line { text: &format!("{position} | {attempts} | {cause} | {}", raw.escape_ascii()) });
    }
}

/// Emits `TEXT N` when a text comes for the Nth time.
pub struct Tally;

#[bolt(emits(Line))]
impl Tally {
    fn execute(&mut self, #[key] text: &str, #[state] count: &mut u64, out: &mut Out<Self>) {
        *count += 1;
        out.emit(Line { text: &format!("{text} {count}") });
    }
}

/// Waits for something that the run should bring about before it ends.
#[track_caller]
pub fn during(run: Running, mut done: impl FnMut() -> bool) -> Running {
    until(|| run.is_finished() || done());
    assert!(!run.is_finished(), "the run ended: {:?}", run.wait().map(drop));
    run
}

/// Runs until `done`, and then stops in good order.
#[track_caller]
pub fn run_until(topology: Topology, done: impl FnMut() -> bool) {
    during(topology.start().unwrap(), done).stop().unwrap();
}

/// The error that ends a run.
#[track_caller]
pub fn failure(topology: Topology) -> String {
    match topology.start() {
        Ok(run) => {
            until(|| run.is_finished());
            run.wait().unwrap_err().to_string()
        }
        Err(error) => error.to_string(),
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{text:?} lacks {part:?}");
    }
}
