//! Topologies and waiting that several of these tests share.

use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use storm_core::__private::{Edge, Grouping};
use storm_core::prelude::*;
use storm_core::{Node, Simulation};

/// Text that breaks out of a page, a drawing or a label unless it is escaped.
pub const HOSTILE: &str = "\"]; <img src=x onerror=\"document.title='run'\"> &amp; \\N |#35;\n\u{1}é";

#[tuple]
pub struct Number {
    pub n: u64,
}

/// Emits its range, tracked, and then waits to be stopped.
pub struct Numbers(pub Range<u64>);

#[spout(emits(Number), stateless)]
impl Numbers {
    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Next {
        let Some(n) = self.0.next() else { return Next::Idle };
        task.source_lag().set((self.0.end - self.0.start) as f64);
        out.emit_with_id(n, Number { n });
        Next::More
    }

    fn fail(&mut self, _n: u64, _why: Failure) {}
}

/// Passes numbers on, slowly if its name is [`SLOW`].
pub struct Pass;

pub const SLOW: &str = "rank_orders";

#[bolt(emits(Number))]
impl Pass {
    fn execute(&mut self, n: u64, task: &Context, out: &mut Out<Self>) {
        if task.component() == SLOW {
            std::thread::sleep(Duration::from_millis(100));
        }
        out.emit(Number { n });
    }
}

/// Has one metric of each kind under a hostile name, and fails on 7 with a hostile message.
pub struct Measured;

#[bolt]
impl Measured {
    fn execute(&mut self, n: u64, task: &Context) -> Result<(), &'static str> {
        task.counter(HOSTILE).add(2);
        task.gauge(HOSTILE).set(-1.5);
        task.histogram(HOSTILE).record(n as f64);
        if n == 7 { Err(HOSTILE) } else { Ok(()) }
    }
}

topology! {
    pub fn chain(numbers: u64) {
        spout numbers = Numbers(0..numbers);
        bolt pass = Pass, tasks = 4;
        bolt last = Measured, executors = 2;

        numbers -> pass: shuffle;
        pass -> last: fields(n);
    }
}

/// A graph of any shape and names. The nodes that no edge leads to are spouts.
pub fn shaped(name: &str, names: &[String], edges: &[(usize, usize)], numbers: u64) -> Topology {
    let spouts: Vec<_> = (0..names.len()).map(|node| edges.iter().all(|edge| edge.1 != node)).collect();
    let nodes = names.iter().zip(&spouts);
    let nodes =
        nodes.map(|(name, &spout)| if spout { Node::new::<Numbers>(name) } else { Node::new::<Pass>(name) });
    let edges = edges.iter().map(|&(from, to)| {
        let grouping = if to % 3 == 0 { Grouping::Fields(vec!["n"]) } else { Grouping::Shuffle };
        Edge { from, stream: "default", to, input: "default", renames: Vec::new(), grouping }
    });
    Topology::new(name, nodes.collect(), edges.collect(), move |node, _| {
        Ok(if spouts[node] { Box::new(Numbers(0..numbers)) } else { Box::new(Pass) })
    })
}

pub fn hostile() -> Topology {
    shaped(HOSTILE, &[HOSTILE.to_owned(), format!("{HOSTILE}\\")], &[(0, 1)], 10)
}

/// Fifty components in ten rows of five, which branch, merge and skip rows.
pub fn fifty(numbers: u64) -> Topology {
    let stages = ["read", "parse", "check", "enrich", "locate", "score", "group", "rank", "format", "store"];
    let names = stages
        .iter()
        .flat_map(|stage| ["ads", "carts", "clicks", "orders", "users"].map(|of| format!("{stage}_{of}")));
    let across = (5..49).filter(|to| to % 6 == 1 && to % 5 != 4).map(|to| (to - 4, to));
    let edges: Vec<_> =
        (5..50).map(|to| (to - 5, to)).chain(across).chain([(2, 18), (21, 40), (30, 38), (34, 38)]).collect();
    shaped("shop", &names.collect::<Vec<_>>(), &edges, numbers)
}

/// Runs a simulation until its clock reaches `time`.
pub fn run_until(simulation: &mut Simulation, time: Duration) {
    loop {
        while simulation.step() {}
        if simulation.now() >= time || simulation.result().is_some() {
            return;
        }
        simulation.set_time(simulation.deadline().min(time));
    }
}

/// Asks until there is an answer. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(mut ask: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match ask() {
            Some(answer) => return answer,
            None => assert!(start.elapsed() < Duration::from_secs(90), "it never happened"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// What a program prints for `input`, if it accepts that without a word of complaint.
#[track_caller]
pub fn accepted_by(command: &[&str], input: &str) -> String {
    let mut program = Command::new(command[0]);
    program.args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = program.spawn().unwrap_or_else(|error| panic!("{}: {error}", command[0]));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}\n{input}");
    String::from_utf8(output.stdout).unwrap()
}
