//! With checkpoints, keyed totals are exact through any graph, failure, crash and change of counts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rand::{RngExt, SeedableRng};
use storm_core::__private::Grouping;
use storm_core::Node;
use storm_core::connectors::{Collect, Collector};
use storm_core::prelude::*;
use storm_core::testing::{Injection, TestRun};

use crate::graphs::*;
use crate::parts::*;

const KEYS: u64 = 13;

#[tuple]
struct Amount {
    key: u64,
    amount: u64,
}

impl Keyed for Amount {
    fn key(amount: &Self) -> u64 {
        amount.key
    }
}

struct Amounts {
    next: u64,
    end: u64,
    tracked: bool,
}

#[spout(emits(Amount), sees_task)]
impl Amounts {
    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Next {
        let n = self.next * task.count() as u64 + task.index() as u64;
        if n >= self.end {
            return Next::Done;
        }
        self.next += 1;
        let amount = Amount { key: n % KEYS, amount: n + 1 };
        if self.tracked {
            out.emit_with_id(n, amount)
        } else {
            out.emit(amount)
        }
        Next::More
    }

    fn ack(&mut self, _id: u64) {}

    fn save(&mut self) -> u64 {
        self.next
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.next = saved.mine().sum();
    }
}

/// Emits each amount twice, and fails a few of the run's inputs in between.
struct Twice(Arc<AtomicU64>);

#[bolt(emits(Amount), stateless)]
impl Twice {
    fn execute(&mut self, key: u64, amount: u64, out: &mut Out<Self>) -> Result<(), &'static str> {
        out.emit(Amount { key, amount });
        if [50, 400, 3000, 7000].contains(&self.0.fetch_add(1, Relaxed)) {
            return Err("unlucky");
        }
        out.emit(Amount { key, amount });
        Ok(())
    }
}

/// Holds its inputs, and emits their sums by key.
#[derive(Default)]
struct Combine(BTreeMap<u64, u64>, Vec<Held>);

#[bolt(emits(Amount), stateless)]
impl Combine {
    fn execute(&mut self, key: u64, amount: u64, input: Held, out: &mut Out<Self>) {
        *self.0.entry(key).or_default() += amount;
        self.1.push(input);
        if self.1.len() == 9 {
            self.flush(out);
        }
    }

    fn flush(&mut self, out: &mut Out<Self>) {
        for (key, amount) in std::mem::take(&mut self.0) {
            out.anchored_to(&self.1).emit(Amount { key, amount });
        }
        self.1.drain(..).for_each(Held::ack);
    }
}

/// Passes amounts on, and reports their sums at the end.
struct Tally;

#[bolt(emits(Amount, sums = Summed { node: &str, key: u64, sum: u64 }))]
impl Tally {
    fn execute(&mut self, #[key] key: u64, amount: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        *sum += amount;
        out.emit(Amount { key, amount });
    }

    fn finish(&mut self, #[key] key: u64, #[state] sum: &mut u64, task: &Context, out: &mut Out<Self>) {
        out.emit(Summed { node: task.component(), key, sum: *sum });
    }
}

/// Keeps amounts in its state until a tick or the end.
struct Dam;

#[bolt(emits(Amount))]
impl Dam {
    fn execute(&mut self, #[key] _key: u64, amount: u64, #[state] sum: &mut u64) {
        *sum += amount;
    }

    fn tick(&mut self, #[key] key: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        self.finish(key, sum, out);
    }

    fn finish(&mut self, #[key] key: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        out.emit(Amount { key, amount: *sum });
        out.remove_state();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Amounts,
    Twice,
    Combine,
    Dam,
    Tally,
    Sink,
}

type Sums = (String, u64, u64);

struct Case {
    topology: Topology,
    sink: Collector<Sums>,
    expected: Vec<Sums>,
    /// The last bolt, which every other node feeds.
    last: String,
}

fn random_case(seed: u64, end: u64) -> Case {
    let dice = &mut Dice::seed_from_u64(seed);
    let (spouts, bolts) = (dice.random_range(1..=2), dice.random_range(1..=5));
    let (last, sink) = (spouts + bolts - 1, spouts + bolts);
    let (mut nodes, mut roles, mut edges, mut expected) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    // By node and key, the sum of what it emits.
    let mut flows = Vec::<Vec<u64>>::new();
    for index in 0..=last {
        let name = format!("n{index}");
        let (role, node) = match dice.random_range(0..5) {
            _ if index < spouts => (Role::Amounts, Node::new::<Amounts>(&name)),
            0 | 1 if index < last => (Role::Twice, Node::new::<Twice>(&name)),
            2 if index < last => (Role::Combine, Node::new::<Combine>(&name)),
            3 if index < last => (Role::Dam, Node::new::<Dam>(&name).tick(ms(3))),
            _ => (Role::Tally, Node::new::<Tally>(&name)),
        };
        let (counted, tasks) = random_counts(dice, node.clone());
        let keyed = matches!(role, Role::Dam | Role::Tally);
        let fused = role != Role::Amounts && !keyed && dice.random_bool(0.4);
        let mut senders = Vec::new();
        if role != Role::Amounts {
            senders.extend(
                (0..if fused { 1 } else { dice.random_range(1..=2) }).map(|_| dice.random_range(0..index)),
            );
        }
        if index == last {
            let is_leaf = |node: &usize| {
                !edges.iter().any(|edge: &storm_core::__private::Edge| edge.from == *node && edge.to != sink)
            };
            senders.extend((0..last).filter(is_leaf));
        }
        let global = index < last && dice.random_bool(0.2);
        let mut flow = vec![0; KEYS as usize];
        for from in senders {
            let grouping = match () {
                () if fused => Grouping::None,
                () if !keyed => random_grouping::<Amount>(dice),
                () if global => Grouping::Global,
                () => Grouping::Fields(vec!["key"]),
            };
            for (key, sum) in flow.iter_mut().enumerate() {
                *sum += flows[from][key] * copies(&grouping, key as u64, tasks);
            }
            edges.push(edge(from, "default", index, grouping));
        }
        match role {
            Role::Amounts => (0..end).for_each(|n| flow[(n % KEYS) as usize] += n + 1),
            Role::Twice => flow.iter_mut().for_each(|sum| *sum *= 2),
            Role::Tally => {
                let sums = (0..).zip(&flow).filter(|(_, sum)| **sum > 0);
                expected.extend(sums.map(|(key, &sum)| (name.clone(), key, sum)));
                edges.push(edge(index, "sums", sink, Grouping::Global));
            }
            _ => {}
        }
        nodes.push(if fused { node } else { counted });
        roles.push(role);
        flows.push(flow);
    }
    nodes.push(Node::new::<Collect<Sums>>("sink"));
    roles.push(Role::Sink);

    let (sink, inputs) = (Collector::new(), Arc::default());
    let collector = sink.clone();
    let topology = Topology::new("random", nodes, edges, move |node, _| {
        Ok(match roles[node] {
            Role::Amounts => {
                Box::new(Amounts { next: 0, end, tracked: (seed as usize + node).is_multiple_of(2) })
            }
            Role::Twice => Box::new(Twice(Arc::clone(&inputs))),
            Role::Combine => Box::new(Combine::default()),
            Role::Dam => Box::new(Dam),
            Role::Tally => Box::new(Tally),
            Role::Sink => Box::new(collector.sink()),
        })
    });
    let topology = topology.rollbacks(Retry::times(100).backoff(ms(1), ms(1))).checkpoint_interval(ms(2));
    Case { topology, sink, expected, last: format!("n{last}") }
}

#[test]
fn through_seeded_crashes_failures_and_rescaling() {
    let mut crashes = 0;
    for seed in seeds(24) {
        let Case { topology, sink, expected, last } = random_case(seed, 80);
        let mut run =
            TestRun::new(topology.max_pending([7, usize::MAX][seed as usize / 2 % 2])).seed(seed).crashes(5);
        run.inject_randomly(&last, 0.02, Injection::Delay(ms(1)));
        run.inject_once(&last, Injection::Panic("once".into()));
        run.advance(ms(seed % 8));
        run.step(seed as usize % 50);
        run.crash_and(|topology| topology.configure(&last, |node| node.executors(2).tasks(5)));
        run.finish().unwrap();
        assert_eq!(sink.take_sorted(), expected);
        crashes += run.crashed();
    }
    assert!(crashes > 48, "{crashes}");
}

#[test]
fn through_rollbacks_on_threads() {
    for seed in seeds(4) {
        let Case { topology, sink, expected, .. } = random_case(seed + 1000, 3000);
        let directory = tempfile::tempdir().unwrap();
        println!("seed {seed}");
        topology.state_dir(directory.path()).tuple_timeout(DAY).drain_timeout(HUNG).run().unwrap();
        assert_eq!(sink.take_sorted(), expected);
    }
}
