//! Looks for cliffs: times topologies of unusual shapes, each in a process of its own, and checks
//! their totals. With a shape's name, it runs only that.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use storm_core::prelude::*;

type Total = Arc<AtomicU64>;

/// Emits this task's share of `count` tuples, each from its number.
struct Source<F> {
    numbers: std::ops::Range<u64>,
    make: F,
}

fn source<F>(count: u64, task: &Context, make: F) -> Source<F> {
    let bound = |index: usize| count * index as u64 / task.count() as u64;
    Source { numbers: bound(task.index())..bound(task.index() + 1), make }
}

#[tuple]
struct Keyed {
    key: u64,
}

#[tuple]
struct Text {
    key: &str,
}

#[tuple]
struct Wide {
    key: u64,
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
    i: u64,
    j: f64,
    k: f64,
    l: f64,
    m: f64,
    n: f64,
    o: &str,
    p: &str,
    q: &str,
    r: &str,
    s: &str,
}

#[spout(emits(Keyed))]
impl Source<fn(u64) -> u64> {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(number) = self.numbers.next() else { return Next::Done };
        out.emit(Keyed { key: (self.make)(number) });
        Next::More
    }
}

struct Texts(Source<Arc<[String]>>);

#[spout(emits(Text))]
impl Texts {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(number) = self.0.numbers.next() else { return Next::Done };
        out.emit(Text { key: &self.0.make[(scatter(number) % self.0.make.len() as u64) as usize] });
        Next::More
    }
}

struct Wides(Source<()>);

#[spout(emits(Wide))]
impl Wides {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(key) = self.0.numbers.next() else { return Next::Done };
        let (x, text) = (key as f64, &"some text of any length"[key as usize % 16..]);
        #[rustfmt::skip]
        out.emit(Wide {
            key, a: key, b: key, c: key, d: key, e: key, f: key, g: key, h: key, i: key,
            j: x, k: x, l: x, m: x, n: x, o: text, p: text, q: text, r: text, s: text,
        });
        Next::More
    }
}

struct Silent;

#[spout(emits(Keyed))]
impl Silent {
    fn next_tuple(&mut self) -> Next {
        Next::Idle
    }
}

struct Count<K>(Total, std::marker::PhantomData<K>);

#[bolt]
impl<K: storm_core::Key> Count<K> {
    fn execute(&mut self, #[key] _key: &K, #[state] count: &mut u64) {
        *count += 1;
    }

    fn finish(&mut self, #[key] _key: &K, #[state] count: &mut u64) {
        self.0.fetch_add(*count, Relaxed);
    }
}

/// Counts tuples of any schema, for which every column is sent.
struct Sink(Total, u64);

#[bolt]
impl Sink {
    fn execute(&mut self, tuple: TupleView<'_>) {
        std::hint::black_box(tuple);
        self.1 += 1;
    }

    fn finish(&mut self) {
        self.0.fetch_add(self.1, Relaxed);
    }
}

topology! {
    fn numbers(count: u64, key: fn(u64) -> u64, total: Total) {
        spout source = |task| source(count, task, key), executors = 2;
        bolt count = Count(total.clone(), Default::default()), executors = 2;
        source -> count: fields(key);
    }
}

topology! {
    fn texts(count: u64, keys: Arc<[String]>, total: Total) {
        spout source = |task| Texts(source(count, task, keys.clone())), executors = 2;
        bolt count = Count(total.clone(), Default::default()), executors = 2;
        source -> count: fields(key);
    }
}

topology! {
    fn payloads(count: u64, payloads: Arc<[String]>, total: Total) {
        spout source = |task| Texts(source(count, task, payloads.clone())), executors = 2;
        bolt sink = Sink(total.clone(), 0), executors = 2;
        source -> sink: shuffle;
    }
}

topology! {
    fn wide(count: u64, total: Total) {
        spout source = |task| Wides(source(count, task, ())), executors = 2;
        bolt sink = Sink(total.clone(), 0), executors = 2;
        source -> sink: fields(key);
    }
}

topology! {
    fn broadcast(count: u64, total: Total) {
        spout source = |task| source(count, task, scatter as fn(u64) -> u64);
        bolt sink = Sink(total.clone(), 0), executors = 32;
        source -> sink: all;
    }
}

topology! {
    fn idle(total: Total) {
        spout source = Silent;
        bolt sink = Sink(total.clone(), 0), executors = 500;
        source -> sink: shuffle;
    }
}

fn scatter(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20
}

/// Keys of one routing hash: its first block multiplies by zero when its second word is this.
fn colliding_keys(count: u64) -> Arc<[Vec<u8>]> {
    (0..count).map(|n| [n.to_le_bytes(), 0x9e37_79b9_7f4a_7c15_u64.to_le_bytes()].concat()).collect()
}

struct Colliding(Source<Arc<[Vec<u8>]>>);

#[spout(emits(Bytes { key: &[u8] }))]
impl Colliding {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        let Some(number) = self.0.numbers.next() else { return Next::Done };
        out.emit(Bytes { key: &self.0.make[(scatter(number) % self.0.make.len() as u64) as usize] });
        Next::More
    }
}

topology! {
    fn colliding(count: u64, keys: Arc<[Vec<u8>]>, total: Total) {
        spout source = |task| Colliding(source(count, task, keys.clone())), executors = 2;
        bolt count = Count(total.clone(), Default::default()), executors = 2;
        source -> count: fields(key);
    }
}

const M: u64 = 1_000_000;
type Shape = fn(Total) -> (Topology, u64);

fn usual(total: Total) -> Topology {
    numbers(30 * M, |n| scatter(n) % 100_000, total)
}

/// Each with the total that it must reach.
const SHAPES: [(&str, Shape); 11] = [
    ("100,000 keys", |total| (usual(total), 30 * M)),
    ("64 executors to 64", |total| {
        let many = usual(total).configure("source", |node| node.executors(64));
        (many.configure("count", |node| node.executors(64)), 30 * M)
    }),
    ("1,000 tasks", |total| (usual(total).configure("count", |node| node.tasks(1000)), 30 * M)),
    ("one hot key", |total| (numbers(30 * M, |_| 7, total), 30 * M)),
    ("10 million keys", |total| (numbers(30 * M, |n| scatter(n % (10 * M)), total), 30 * M)),
    ("200-byte keys", |total| {
        (texts(5 * M, (0..100_000).map(|n| format!("{n:0200}")).collect(), total), 5 * M)
    }),
    ("colliding keys", |total| (colliding(10 * M, colliding_keys(100_000), total), 10 * M)),
    ("20 fields", |total| (wide(10 * M, total), 10 * M)),
    ("64 KB payloads", |total| (payloads(100_000, ["x".repeat(64 << 10)].into(), total), 100_000)),
    ("broadcast to 32", |total| (broadcast(5 * M, total), 32 * 5 * M)),
    ("ten tuples", |total| (numbers(10, |n| n, total), 10)),
];

fn proc_field(file: &str, name: &str) -> Result<f64> {
    let text = std::fs::read_to_string(file)?;
    let line = text.lines().find_map(|line| line.strip_prefix(name)).context("no such field")?;
    Ok(line.split_whitespace().next().context("no value")?.parse()?)
}

/// The time that all of this process's threads have run.
fn cpu_seconds() -> Result<f64> {
    let threads = std::fs::read_dir("/proc/self/task")?;
    threads.map(|thread| Ok(proc_field(&format!("{}/schedstat", thread?.path().display()), "")? / 1e9)).sum()
}

fn run(name: &str) -> Result<()> {
    let total = Total::default();
    let Some((_, shape)) = SHAPES.iter().find(|(shape, _)| *shape == name) else {
        ensure!(name == "idle", "there is no shape {name:?}");
        let running = idle(total).start()?;
        std::thread::sleep(Duration::from_millis(500));
        let (start, before) = (Instant::now(), cpu_seconds()?);
        std::thread::sleep(Duration::from_secs(3));
        let share = (cpu_seconds()? - before) / start.elapsed().as_secs_f64();
        println!("\nA polled idle spout and 500 idle executors use {:.2}% of a core.", share * 100.0);
        return Ok(running.stop().map(drop)?);
    };
    let mut times = Vec::new();
    for _ in 0..5 {
        let (topology, expected) = shape(total.clone());
        let start = Instant::now();
        topology.run()?;
        times.push((start.elapsed(), expected));
        ensure!(total.swap(0, Relaxed) == expected, "{name}: wrong total");
    }
    times.sort();
    let (time, tuples) = times[times.len() / 2];
    let (rate, memory) =
        (tuples as f64 / time.as_secs_f64() / 1e6, proc_field("/proc/self/status", "VmHWM:")? / 1e3);
    println!("| {name} | {tuples} | {:.1} | {rate:.2} | {memory:.0} |", time.as_secs_f64() * 1e3);
    Ok(())
}

fn main() -> Result<()> {
    if let Some(name) = std::env::args().nth(1) {
        return run(&name);
    }
    println!("| Shape | Tuples received | Median ms | Million a second | Peak MB |\n|---|--:|--:|--:|--:|");
    for name in SHAPES.iter().map(|(name, _)| *name).chain(["idle"]) {
        ensure!(Command::new(std::env::current_exe()?).arg(name).status()?.success(), "{name} failed");
    }
    Ok(())
}
