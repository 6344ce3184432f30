//! A small program with the command line, for the tests of that to start, signal and steer.

use storm_core::cli::{self, clap};
use storm_core::connectors::Collector;
use storm_core::prelude::*;

/// Adds up numbers.
#[derive(clap::Parser)]
struct Args {
    /// How many numbers to emit
    numbers: u64,
    /// Wait for a stop after the last number
    #[arg(long)]
    wait: bool,
    /// Never return from handling this number
    #[arg(long)]
    hang_on: Option<u64>,
    /// Panic on this number
    #[arg(long)]
    panic_on: Option<u64>,
}

struct Numbers(std::ops::Range<u64>, bool);

#[spout(emits(Number { n: u64, class: u64 }))]
impl Numbers {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        match self.0.next() {
            Some(n) => out.emit(Number { n, class: n % 3 }),
            None if self.1 => return Next::Idle,
            None => return Next::Done,
        }
        Next::More
    }

    fn save(&mut self) -> u64 {
        self.0.start
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.0.start = saved.all().sum();
    }
}

struct Add {
    hang_on: Option<u64>,
    panic_on: Option<u64>,
}

#[bolt(emits(Sum { sum: u64 }), stateless)]
impl Add {
    fn execute(&mut self, #[key] _class: u64, n: u64, #[state] sum: &mut u64) {
        eprintln!("adding {n}");
        assert_ne!(Some(n), self.panic_on, "planted");
        while Some(n) == self.hang_on {
            std::thread::park();
        }
        *sum += n;
    }

    fn finish(&mut self, #[key] _class: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        out.emit(Sum { sum: *sum });
    }
}

topology! {
    fn operated(args: Args, sums: Collector<(u64,)>) {
        spout numbers = Numbers(0..args.numbers, args.wait);
        bolt add = Add { hang_on: args.hang_on, panic_on: args.panic_on }, tasks = 4;
        bolt collect = sums.sink();

        numbers -> add: fields(class);
        add -> collect: global;
    }
}

fn main() {
    let ((args, cli), sums) = (cli::parse::<Args>(), Collector::new());
    let summary = cli.run(operated(args, sums.clone()));
    let sum: u64 = sums.take().iter().map(|(sum,)| sum).sum();
    println!("sum {sum}, stopped {}", summary.stopped);
}
