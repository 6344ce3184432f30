//! `async` input handlers.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::rc::Rc;
use std::time::Duration;

use storm_core::connectors::{Collector, Iter};
use storm_core::prelude::*;
use storm_core::tokio::time::sleep;
use storm_core::{Simulation, tokio};

use crate::common::*;

/// Passes each number on after a delay, noting how many calls are in flight.
struct Slow {
    delay: fn(u64) -> u32,
    in_flight: Rc<Cell<usize>>,
    seen: Log<usize>,
}

fn slow(delay: fn(u64) -> u32, seen: &Log<usize>) -> Slow {
    Slow { delay, in_flight: Rc::default(), seen: seen.clone() }
}

#[bolt(emits(Number), stateless)]
impl Slow {
    async fn execute(&self, key: u64, n: u64, out: &mut Out<Self>) {
        // Held across the await, so the future is not `Send`.
        let in_flight = Rc::clone(&self.in_flight);
        in_flight.update(|calls| calls + 1);
        self.seen.push(in_flight.get());
        sleep((self.delay)(n) * MS).await;
        in_flight.update(|calls| calls - 1);
        out.emit(Number { key, n });
    }

    fn finish(&mut self) {
        assert_eq!(self.in_flight.get(), 0);
    }
}

topology! {
    fn summed(end: u64, delay: fn(u64) -> u32, seen: Log<usize>, totals: Totals) {
        spout source = numbers(end);
        bolt look_up = slow(delay, &seen);
        bolt sum = Sum, tasks = 3;
        bolt sink = totals.sink();

        source -> look_up: shuffle;
        look_up -> sum: fields(key);
        sum -> sink: global;
    }
}

#[test]
fn calls_overlap_up_to_the_cap() {
    for (cap, most) in [(None, 100), (Some(8), 8)] {
        let (seen, totals) = (Log::default(), Totals::new());
        let topology = summed(150, |_| 200, seen.clone(), totals.clone());
        let topology =
            topology.configure("look_up", |node| if let Some(cap) = cap { node.max_held(cap) } else { node });
        simulate(topology, 1).unwrap();
        assert_eq!(seen.get().into_iter().max(), Some(most));
        assert_eq!(totals.take_sorted(), sums(0..150));
    }
}

#[test]
fn timers_work_on_threads_with_checkpoints() {
    let (directory, totals) = (tempfile::tempdir().unwrap(), Totals::new());
    let topology = summed(2000, |n| n as u32 % 3, Log::default(), totals.clone());
    let topology = topology.configure("look_up", |node| node.executors(2).tasks(3));
    topology.state_dir(directory.path()).checkpoint_interval(MS).run().unwrap();
    assert_eq!(totals.take_sorted(), sums(0..2000));
}

#[test]
fn a_barrier_does_not_overtake_calls_in_flight() {
    for seed in 0..10 {
        let totals = Totals::new();
        let topology = || checkpointed(summed(100, |n| n as u32 * 7 % 20, Log::default(), totals.clone()));
        let mut simulation = Simulation::new(topology(), seed).unwrap();
        run_until(&mut simulation, (40 + 3 * seed as u32) * MS);
        assert!(simulation.handle().summary().checkpoints > 0);
        simulation.crash(topology()).unwrap();
        finish(&mut simulation).unwrap();
        assert_eq!(totals.take_sorted(), sums(0..100), "seed {seed}");
    }
}

#[test]
fn a_simulation_runs_inside_an_async_test() {
    let totals = Totals::new();
    let test = async { simulate(summed(10, |_| 3, Log::default(), totals.clone()), 0).unwrap() };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(test);
    assert_eq!(totals.take_sorted(), sums(0..10));
}

struct Keyed;

#[bolt(emits(Number))]
impl Keyed {
    async fn execute(&self, #[key] key: u64, n: u64, out: &mut Out<Self>) {
        sleep((60 - n as u32 % 50) * MS).await;
        out.emit(Number { key, n });
    }
}

topology! {
    fn keyed(rows: Totals) {
        // Each key's last call waits for longer than both timeouts.
        tuple_timeout = 70 * MS;
        spout source = numbers(70);
        bolt look_up = Keyed, tasks = 2;
        bolt sink = rows.sink();

        source -> look_up: fields(key);
        look_up -> sink: global;
    }
}

#[test]
fn calls_keep_their_order_within_a_key_only() {
    let rows = Totals::new();
    let mut simulation = Simulation::new(keyed(rows.clone()), 3).unwrap();
    finish(&mut simulation).unwrap();
    let mut rows = rows.take();
    rows.sort_by_key(|&(key, _)| key);
    let mut expected: Vec<_> = (0..70).map(|n| (n % KEYS, n)).collect();
    expected.sort_unstable();
    assert_eq!(rows, expected);
    assert!(simulation.now() < 700 * MS, "keys waited for each other: {:?}", simulation.now());
}

struct Trouble;

#[bolt(emits(Number))]
impl Trouble {
    async fn execute(&self, key: u64, n: u64, out: &mut Out<Self>) -> Result<(), &'static str> {
        sleep(MS).await;
        match n {
            3 => std::future::pending().await,
            5 => return Err("no answer"),
            12 => panic!("twelve"),
            _ => out.emit(Number { key, n }),
        }
        Ok(())
    }
}

topology! {
    fn troubled(end: u64, rows: Totals, failures: Log<String>) {
        spout source = Iter::new((0..end).map(|n| Number { key: 0, n })), retry = Retry::default();
        bolt look_up = Trouble, call_timeout = 50 * MS;
        bolt sink = rows.sink();
        bolt log = Causes(failures.clone());

        source -> look_up: shuffle;
        look_up -> sink: global;
        look_up.failures -> log: global;
    }
}

struct Causes(Log<String>);

#[bolt]
impl Causes {
    fn execute(&mut self, tuple: &str, cause: &str) {
        self.0.push(format!("{tuple} {cause}"));
    }
}

#[test]
fn an_error_or_a_timeout_fails_only_its_own_input() {
    let (rows, failures) = (Totals::new(), Log::default());
    simulate(troubled(7, rows.clone(), failures.clone()), 0).unwrap();
    assert_eq!(rows.take_sorted(), [(0, 0), (0, 1), (0, 2), (0, 4), (0, 6)]);
    let timeout = r#"{"key":0,"n":3} its call was still in flight after the timeout of 50ms"#;
    assert_eq!(failures.sorted(), [timeout, r#"{"key":0,"n":5} no answer"#]);
}

#[test]
fn a_panic_stops_the_run_with_calls_in_flight() {
    let topology = || troubled(20, Totals::new(), Log::default());
    assert_refused(simulate(topology(), 0), &["`look_up`", "panicked: twelve"]);
    assert_refused(topology().run(), &["`look_up`", "panicked: twelve"]);
}

struct FailsOnce(Log<u64>);

#[bolt]
impl FailsOnce {
    fn execute(&mut self, n: u64) -> Result<(), &'static str> {
        self.0.push(n);
        if self.0.get().iter().filter(|&&seen| seen == 4).count() == 1 && n == 4 {
            Err("once")
        } else {
            Ok(())
        }
    }
}

topology! {
    fn anchored(seen: Log<u64>) {
        spout source = Iter::new((0..8).map(|n| Number { key: 0, n })), retry = Retry::default();
        bolt look_up = slow(|n| 10 - n as u32, &Log::default());
        bolt sink = FailsOnce(seen.clone());

        source -> look_up: shuffle;
        look_up -> sink: global;
    }
}

#[test]
fn an_emit_is_anchored_to_the_input_of_its_own_call() {
    let seen = Log::default();
    simulate(anchored(seen.clone()), 0).unwrap();
    assert_eq!(seen.sorted(), [0, 1, 2, 3, 4, 4, 5, 6, 7]);
}

struct Lateness(Log<(u64, i64)>);

#[bolt]
impl Lateness {
    fn execute(&mut self, n: u64, out: &mut Out<Self>) {
        self.0.push((n, out.watermark()));
    }
}

topology! {
    fn timed(seen: Log<(u64, i64)>) {
        spout source = numbers(200), event_time(n) = Duration::ZERO;
        bolt look_up = slow(|n| if n % 10 == 0 { 40 } else { 1 }, &Log::default());
        bolt sink = Lateness(seen.clone());

        source -> look_up: shuffle;
        look_up -> sink: global;
    }
}

#[test]
fn a_watermark_does_not_overtake_calls_in_flight() {
    let seen = Log::default();
    simulate(timed(seen.clone()), 0).unwrap();
    let seen = seen.get();
    assert_eq!(seen.len(), 200);
    assert!(seen.iter().all(|&(n, watermark)| watermark <= n as i64), "{seen:?}");
    assert!(seen.iter().any(|&(_, watermark)| watermark > 100), "{seen:?}");
}

/// Asks a server to put each word in capitals.
struct Client {
    server: SocketAddr,
    ticks: Cell<u32>,
}

#[bolt(emits(Reply { text: &str, from: &str }))]
impl Client {
    async fn execute(&self, value: &str, tuple: TupleView<'_>, out: &mut Out<Self>) -> std::io::Result<()> {
        let socket = tokio::net::TcpStream::connect(self.server).await?;
        socket.writable().await?;
        socket.try_write(format!("{value}\n").as_bytes())?;
        let mut reply = [0; 16];
        let len = loop {
            socket.readable().await?;
            match socket.try_read(&mut reply) {
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                read => break read?,
            }
        };
        let receivers =
            out.emit_routed(Reply { text: &String::from_utf8_lossy(&reply[..len]), from: tuple.component() });
        assert_eq!(receivers.len(), 1);
        Ok(())
    }

    fn tick(&self) {
        self.ticks.update(|ticks| ticks + 1);
    }
}

topology! {
    fn shouted(server: SocketAddr, replies: Collector<(String, String)>) {
        spout words = Iter::values(["a", "bc", "def"].map(String::from));
        bolt client = Client { server, ticks: Cell::new(0) }, tick = MS, call_timeout = Duration::from_secs(3000);
        bolt sink = replies.sink();

        words -> client: shuffle;
        client -> sink: global;
    }
}

#[test]
fn sockets_work_on_threads_and_in_a_simulation() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, replies) = (listener.local_addr().unwrap(), Collector::new());
    let server = std::thread::spawn(move || {
        for socket in listener.incoming().take(6) {
            let (mut socket, mut word) = (socket.unwrap(), String::new());
            BufReader::new(&socket).read_line(&mut word).unwrap();
            socket.write_all(word.trim().to_uppercase().as_bytes()).unwrap();
        }
    });
    let expected = ["A", "BC", "DEF"].map(|text| (text.to_owned(), "words".to_owned()));
    shouted(address, replies.clone()).run().unwrap();
    assert_eq!(replies.take_sorted(), expected);
    simulate(shouted(address, replies.clone()), 0).unwrap();
    assert_eq!(replies.take_sorted(), expected);
    server.join().unwrap();
}

struct FanOut;

#[bolt(emits(Number))]
impl FanOut {
    async fn execute(&self, n: u64, out: &mut Out<Self>) {
        for n in n * 5000..(n + 1) * 5000 {
            out.emit(Number { key: n % KEYS, n });
            if n % 3000 == 0 {
                tokio::task::yield_now().await;
            }
        }
    }
}

topology! {
    fn fanned_out(totals: Totals) {
        spout source = numbers(4);
        bolt fan_out = FanOut;
        bolt pass = slow(|_| 0, &Log::default()), max_held = 1000;
        bolt sum = Sum;
        bolt sink = totals.sink();

        source -> fan_out: shuffle;
        fan_out -> pass: none;
        pass -> sum: fields(key);
        sum -> sink: global;
    }
}

#[test]
fn a_call_can_block_in_emit_on_a_fused_async_bolt() {
    let totals = Totals::new();
    fanned_out(totals.clone()).run().unwrap();
    assert_eq!(totals.take_sorted(), sums(0..20_000));
}
