//! Sums numbers by key on several workers, for the tests that kill, freeze and cut off processes.
//!
//! Files pace it, so a test decides what happens when. It prints `KEY SUM` for each key.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use storm_core::cli::{self, clap};
use storm_core::connectors::Collector;
use storm_core::prelude::*;

/// Sums the numbers below a bound by their last two digits.
#[derive(clap::Parser)]
struct Args {
    /// The bound
    numbers: u64,
    /// Until this file exists, emit slowly and keep the last number back
    #[arg(long)]
    finish_when: Option<PathBuf>,
    /// Until this file exists, `sum` does not finish opening
    #[arg(long)]
    open_when: Option<PathBuf>,
}

fn is_awaited(file: Option<&PathBuf>) -> bool {
    file.is_some_and(|file| !file.exists())
}

/// In one write, since all workers share standard error.
fn say(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

struct Numbers {
    next: u64,
    step: u64,
    end: u64,
    gate: Option<PathBuf>,
}

#[spout(emits(Number { key: &str, n: u64 }))]
impl Numbers {
    fn activate(&mut self) {
        say("numbers flow");
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let slow = is_awaited(self.gate.as_ref());
        let end = self.end.saturating_sub(if slow { self.step } else { 0 });
        for n in (self.next..end).step_by(self.step as usize).take(if slow { 10 } else { 1000 }) {
            out.emit(Number { key: &(n % 100).to_string(), n });
            self.next = n + self.step;
        }
        out.wake_after(Duration::from_millis(if slow { 5 } else { 0 }));
        if slow || self.next < end { Next::Idle } else { Next::Done }
    }

    fn save(&mut self) -> u64 {
        self.next
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.next = saved.mine().sum();
    }
}

struct Sum(Option<PathBuf>);

#[bolt(emits(Total { key: &str, sum: u64 }), stateless)]
impl Sum {
    fn prepare(&mut self, task: &Context) {
        say(&format!("sum {} opens in process {}", task.index(), std::process::id()));
        while is_awaited(self.0.as_ref()) {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn execute(&mut self, #[key] _key: &str, n: u64, #[state] sum: &mut u64) {
        *sum += n;
    }

    fn finish(&mut self, #[key] key: &str, #[state] sum: &mut u64, out: &mut Out<Self>) {
        out.emit(Total { key, sum: *sum });
    }
}

topology! {
    fn tally(args: Args, totals: Collector<(String, u64)>) {
        spout numbers = |task| Numbers {
            next: task.index() as u64,
            step: task.count() as u64,
            end: args.numbers,
            gate: args.finish_when.clone(),
        }, executors = 3;
        bolt sum = Sum(args.open_when.clone()), executors = 3, tasks = 6;
        bolt collect = totals.sink();

        numbers -> sum: fields(key);
        sum -> collect: global;
    }
}

fn main() {
    let ((args, cli), totals) = (cli::parse::<Args>(), Collector::new());
    let summary = cli.run(tally(args, totals.clone()));
    totals.take_sorted().iter().for_each(|(key, sum)| println!("{key} {sum}"));
    eprintln!("stopped {}, rollbacks {}", summary.stopped, summary.rollbacks);
}
