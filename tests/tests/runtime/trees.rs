//! Each root is settled once, is acked only if its whole tree was, and nothing is left pending.
//!
//! The components keep books of their own on every tree, and the spouts hold the runtime to them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8};
use std::sync::{Arc, Mutex};

use rand::{RngExt, SeedableRng};
use storm_core::__private::{Edge, Grouping};
use storm_core::prelude::*;
use storm_core::testing::{Injection, TestRun};
use storm_core::{Node, Summary};

use crate::graphs::*;
use crate::parts::*;

#[tuple]
struct Hop {
    key: u64,
    roots: Vec<usize>,
}

impl Keyed for Hop {
    fn key(hop: &Self) -> u64 {
        hop.key
    }
}

#[derive(Default)]
struct Tree {
    /// Its tuples that have been emitted and not yet dealt with.
    open: AtomicI64,
    broken: AtomicBool,
    settled: AtomicU8,
}

struct Books {
    trees: Vec<Tree>,
    edges: Vec<Edge>,
    /// By node. A bolt that is fused has its sender's count, but then its edge makes one copy.
    tasks: Vec<usize>,
    /// Inputs that are kept for ever, if the test has a clock that can time them out.
    forgotten: Option<Mutex<Vec<Held>>>,
}

/// One task's way into the books.
struct Clerk {
    books: Arc<Books>,
    node: usize,
    dice: Dice,
}

impl Clerk {
    fn add(&self, roots: &[usize], tuples: i64) {
        roots.iter().for_each(|&root| _ = self.books.trees[root].open.fetch_add(tuples, SeqCst));
    }

    fn outputs(&self, stream: &'static str) -> impl Iterator<Item = &Edge> {
        self.books.edges.iter().filter(move |edge| edge.from == self.node && edge.stream == stream)
    }

    /// The next tuple for the ordinary stream, and how many tasks will get it.
    fn hop(&mut self, roots: &[usize]) -> (Hop, usize) {
        let key = self.dice.random_range(0..20);
        let each = |edge: &Edge| copies(&edge.grouping, key, self.books.tasks[edge.to]);
        let receivers: u64 = self.outputs("default").map(each).sum();
        self.add(roots, receivers as i64);
        (Hop { key, roots: roots.to_vec() }, receivers as usize)
    }

    /// The next tuple for the direct stream, if anything subscribes to it.
    fn aimed(&mut self, roots: &[usize], task: &Context) -> Option<(TaskId, Hop)> {
        let to = self.outputs("aimed").last()?.to;
        self.add(roots, 1);
        let tasks = task.tasks(&format!("n{to}"))?;
        Some((self.dice.random_range(tasks), Hop { key: 0, roots: roots.to_vec() }))
    }

    fn succeed(&self, roots: &[usize]) {
        self.add(roots, -1);
    }

    /// The input fails: into the `failures` stream, whose sink then closes it, or to its spouts.
    fn fail(&self, roots: &[usize]) {
        if self.outputs("failures").next().is_none() {
            self.break_trees(roots);
        }
    }

    fn break_trees(&self, roots: &[usize]) {
        roots.iter().for_each(|&root| self.books.trees[root].broken.store(true, SeqCst));
        self.add(roots, -1);
    }
}

struct Roots {
    clerk: Clerk,
    ids: std::iter::StepBy<std::ops::Range<usize>>,
    out: usize,
    max_pending: usize,
}

#[spout(emits(Hop, direct aimed = Hop), sees_task)]
impl Roots {
    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Next {
        assert!(self.out < self.max_pending, "polled at max pending");
        let Some(id) = self.ids.next() else { return Next::Done };
        self.out += 1;
        if self.clerk.dice.random_bool(0.7) {
            out.emit_with_id(id, self.clerk.hop(&[id]).0);
        } else {
            let mut root = out.with_id(id);
            (0..self.clerk.dice.random_range(0..3)).for_each(|_| root.emit(self.clerk.hop(&[id]).0));
            if let Some((task, hop)) = self.clerk.aimed(&[id], task) {
                root.emit_direct(task, hop);
            }
        }
        Next::More
    }

    fn ack(&mut self, id: usize) {
        let tree = &self.clerk.books.trees[id];
        assert_eq!((tree.open.load(SeqCst), tree.broken.load(SeqCst)), (0, false), "root {id} was acked");
        tree.settled.fetch_add(1, SeqCst);
        self.out -= 1;
    }

    fn fail(&mut self, id: usize, why: Failure) {
        let tree = &self.clerk.books.trees[id];
        assert!(tree.broken.load(SeqCst), "root {id} failed for nothing: {why}");
        tree.settled.fetch_add(1, SeqCst);
        self.out -= 1;
    }
}

struct Fan(Clerk);

#[bolt(emits(Hop, direct aimed = Hop))]
impl Fan {
    fn execute(
        &mut self,
        roots: &Vec<usize>,
        task: &Context,
        out: &mut Out<Self>,
    ) -> Result<(), &'static str> {
        let clerk = &mut self.0;
        match clerk.dice.random_range(0..200) {
            0 => (0..40).for_each(|_| out.emit(clerk.hop(roots).0)),
            1..20 => out.unanchored().emit(clerk.hop(&[]).0),
            20..40 => {
                let (hop, receivers) = clerk.hop(roots);
                assert_eq!(out.emit_routed(hop).len(), receivers);
            }
            40..80 => clerk.aimed(roots, task).into_iter().for_each(|(task, hop)| out.emit_direct(task, hop)),
            _ => (0..clerk.dice.random_range(0..3)).for_each(|_| out.emit(clerk.hop(roots).0)),
        }
        if roots.is_empty() || clerk.dice.random_bool(0.98) {
            clerk.succeed(roots);
            return Ok(());
        }
        clerk.fail(roots);
        if clerk.dice.random_bool(0.2) {
            // This unwinds like a panic, without printing.
            std::panic::resume_unwind(Box::new("unlucky"));
        }
        Err("unlucky")
    }
}

struct Gather(Clerk, Vec<(Vec<usize>, Held)>);

#[bolt(emits(Hop, direct aimed = Hop))]
impl Gather {
    fn execute(&mut self, roots: Vec<usize>, input: Held, out: &mut Out<Self>) {
        self.1.push((roots, input));
        if self.0.dice.random_bool(0.3) {
            self.flush(out);
        }
    }

    fn tick(&mut self, out: &mut Out<Self>) {
        self.flush(out);
    }

    fn flush(&mut self, out: &mut Out<Self>) {
        let (clerk, inputs) = (&mut self.0, std::mem::take(&mut self.1));
        let mut roots: Vec<_> = inputs.iter().flat_map(|(roots, _)| roots.clone()).collect();
        roots.sort_unstable();
        roots.dedup();
        if !inputs.is_empty() {
            out.anchored_to(inputs.iter().map(|(_, input)| input)).emit(clerk.hop(&roots).0);
        }
        for (roots, input) in inputs.into_iter().rev() {
            match (
                if roots.is_empty() { 99 } else { clerk.dice.random_range(0..150) },
                &clerk.books.forgotten,
            ) {
                (0, Some(forgotten)) => {
                    clerk.break_trees(&roots);
                    forgotten.lock().unwrap().push(input);
                }
                (how @ (1 | 2), _) => {
                    clerk.fail(&roots);
                    if how == 1 { input.fail("unlucky") } else { drop(input) }
                }
                _ => {
                    clerk.succeed(&roots);
                    input.ack();
                }
            }
        }
    }
}

struct Morgue(Clerk);

#[bolt]
impl Morgue {
    fn execute(&mut self, tuple: &str) {
        let mut tuple: serde_json::Value = serde_json::from_str(tuple).unwrap();
        self.0.succeed(&serde_json::from_value::<Vec<usize>>(tuple["roots"].take()).unwrap());
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Roots,
    Fan,
    Gather,
    Morgue,
}

struct Case {
    topology: Topology,
    books: Arc<Books>,
    bolts: Vec<String>,
}

fn random_case(seed: u64, roots: usize, simulated: bool) -> Case {
    let dice = &mut Dice::seed_from_u64(seed);
    let (spouts, bolts) = (dice.random_range(1..=2), dice.random_range(1..=5));
    let (mut nodes, mut roles, mut tasks, mut edges) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for index in 0..spouts + bolts {
        let name = format!("n{index}");
        let (role, node) = if index < spouts {
            (Role::Roots, Node::new::<Roots>(&name))
        } else if dice.random_bool(0.6) {
            let soon = Retry::times(u32::MAX).backoff(ms(1), ms(1));
            (Role::Fan, Node::new::<Fan>(&name).restart(soon))
        } else {
            let most = [2, 10, usize::MAX][dice.random_range(0..3)];
            (Role::Gather, Node::new::<Gather>(&name).tick(ms(20)).max_held(most))
        };
        let (counted, count) = random_counts(dice, node.clone());
        let fused = role != Role::Roots && dice.random_bool(0.2);
        if fused {
            edges.push(edge(dice.random_range(0..index), "default", index, Grouping::None));
        } else if role != Role::Roots {
            for _ in 0..dice.random_range(1..=2) {
                let from = dice.random_range(0..index);
                let aimed = dice.random_bool(0.15)
                    && !edges.iter().any(|edge: &Edge| edge.from == from && edge.to == index);
                let (stream, grouping) = if aimed {
                    ("aimed", Grouping::Direct)
                } else {
                    ("default", random_grouping::<Hop>(dice))
                };
                edges.push(edge(from, stream, index, grouping));
            }
        }
        nodes.push(if fused { node } else { counted });
        roles.push(role);
        tasks.push(count);
    }
    let wired: Vec<_> = (spouts..spouts + bolts).filter(|_| dice.random_bool(0.25)).collect();
    if !wired.is_empty() {
        edges.extend(wired.into_iter().map(|from| edge(from, "failures", nodes.len(), Grouping::Shuffle)));
        nodes.push(Node::new::<Morgue>("morgue"));
        roles.push(Role::Morgue);
    }

    let max_pending = [1, 5, 80, usize::MAX][dice.random_range(usize::from(!simulated) * 2..4)];
    let trees = (0..roots).map(|_| Tree::default()).collect();
    let books =
        Arc::new(Books { trees, edges: edges.clone(), tasks, forgotten: simulated.then(Mutex::default) });
    let (shared, built) = (Arc::clone(&books), AtomicI64::new(0));
    let topology = Topology::new("random", nodes, edges, move |node, task| {
        let dice = Dice::seed_from_u64(seed << 32 | built.fetch_add(1, SeqCst) as u64);
        let clerk = Clerk { books: Arc::clone(&shared), node, dice };
        Ok(match roles[node] {
            Role::Roots => {
                let ids = (node + spouts * task.index()..roots).step_by(spouts * task.count());
                Box::new(Roots { clerk, ids, out: 0, max_pending })
            }
            Role::Fan => Box::new(Fan(clerk)),
            Role::Gather => Box::new(Gather(clerk, Vec::new())),
            Role::Morgue => Box::new(Morgue(clerk)),
        })
    });
    let topology = topology.max_pending(max_pending).tuple_timeout(if simulated { SECOND * 2 } else { DAY });
    Case { topology, books, bolts: (spouts..spouts + bolts).map(|index| format!("n{index}")).collect() }
}

/// Returns how many roots were acked and how many failed.
fn audit(trees: &[Tree], summary: &Summary) -> [u64; 2] {
    for (id, tree) in trees.iter().enumerate() {
        assert_eq!((tree.settled.load(SeqCst), tree.open.load(SeqCst)), (1, 0), "root {id}");
    }
    let spouts = || summary.components.iter().filter(|component| component.spout).map(|spout| spout.total);
    let broken = trees.iter().filter(|tree| tree.broken.load(SeqCst)).count() as u64;
    let counted = [spouts().map(|spout| spout.acked).sum(), spouts().map(|spout| spout.failed).sum()];
    assert_eq!(counted, [trees.len() as u64 - broken, broken]);
    assert!(spouts().all(|spout| spout.pending == 0));
    counted
}

#[test]
fn over_random_graphs_failures_and_interleavings() {
    let mut totals = [0, 0];
    for seed in seeds(30) {
        let Case { topology, books, bolts } = random_case(seed, 60, true);
        let mut run = TestRun::new(topology).seed(seed);
        for bolt in bolts.iter().skip(seed as usize % 3).step_by(2) {
            run.inject_randomly(bolt, 0.02, Injection::Delay(ms(1)));
        }
        let [acked, failed] = audit(&books.trees, &run.finish().unwrap());
        totals = [totals[0] + acked, totals[1] + failed];
    }
    assert!(totals[0] > 500 && totals[1] > 50, "{totals:?}");
}

#[test]
fn over_random_graphs_on_threads() {
    for seed in seeds(8) {
        let Case { topology, books, .. } = random_case(seed + 1000, 600, false);
        println!("seed {seed}");
        audit(&books.trees, &topology.run().unwrap());
    }
}

struct Million(std::iter::StepBy<std::ops::Range<usize>>, Arc<[Tree]>);

#[spout(emits(Number))]
impl Million {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(id) = self.0.next() else { return Next::Done };
        self.1[id].open.store(2, SeqCst);
        out.emit_with_id(id, Number { n: id as u64 });
        Next::More
    }

    fn ack(&mut self, id: usize) {
        assert!(self.1[id].open.load(SeqCst) == 0 && !self.1[id].broken.load(SeqCst), "root {id} was acked");
        self.1[id].settled.fetch_add(1, SeqCst);
    }

    fn fail(&mut self, id: usize, _why: Failure) {
        assert!(self.1[id].broken.load(SeqCst), "root {id} failed for nothing");
        self.1[id].settled.fetch_add(1, SeqCst);
    }
}

struct Leaf(Arc<[Tree]>);

#[bolt]
impl Leaf {
    fn execute(&mut self, n: u64) -> Result<(), &'static str> {
        let tree = &self.0[n as usize];
        let fails = tree.open.fetch_sub(1, SeqCst) == 1 && n.is_multiple_of(101);
        tree.broken.fetch_or(fails, SeqCst);
        if fails { Err("unlucky") } else { Ok(()) }
    }
}

#[test]
fn a_million_roots_on_threads() {
    topology! {
        fn million(trees: Arc<[Tree]>) {
            spout roots = |task| Million((task.index()..trees.len()).step_by(task.count()), Arc::clone(&trees)), executors = 2;
            bolt pass = Pass, executors = 2;
            bolt leaf = Leaf(Arc::clone(&trees)), executors = 2, tasks = 3;
            roots -> pass: shuffle;
            roots -> leaf: shuffle;
            pass -> leaf: fields(n);
        }
    }
    let trees: Arc<[Tree]> = (0..1_000_000).map(|_| Tree::default()).collect();
    let summary = million(Arc::clone(&trees)).run().unwrap();
    assert_eq!(audit(&trees, &summary), [990_099, 9901]);
}
