//! Workers as threads, and a relay that can fail as a network does.

use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use storm_core::cluster::{Cluster, Secret};
use storm_core::prelude::*;
use storm_core::{Error, Running, Summary};

pub fn secret() -> Secret {
    Secret::new("known to the workers of these tests").unwrap()
}

pub fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// The sockets of a cluster. They stay bound, so a worker can be started again.
pub struct Sockets {
    listeners: Vec<TcpListener>,
    pub peers: Vec<SocketAddr>,
}

impl Sockets {
    pub fn new(workers: usize) -> Self {
        let listeners: Vec<_> = (0..workers).map(|_| listener()).collect();
        Self { peers: listeners.iter().map(|it| it.local_addr().unwrap()).collect(), listeners }
    }

    pub fn worker_with(&self, index: usize, secret: Secret) -> Cluster {
        Cluster::worker(index, &self.peers, secret).listener(self.listeners[index].try_clone().unwrap())
    }

    pub fn worker(&self, index: usize) -> Cluster {
        self.worker_with(index, secret()).worker_timeout(Duration::from_secs(60))
    }

    pub fn start(&self, topology: &Topology) -> Vec<Running> {
        (0..self.peers.len()).map(|index| self.worker(index).start(topology.clone()).unwrap()).collect()
    }
}

pub fn results(workers: Vec<Running>) -> Vec<Result<Summary, Error>> {
    workers.into_iter().map(Running::wait).collect()
}

/// Waits for workers that must all end well, and with one summary.
pub fn finish(workers: Vec<Running>) -> Summary {
    let summaries: Vec<_> = results(workers).into_iter().map(Result::unwrap).collect();
    summaries.iter().for_each(|summary| assert_eq!(*summary, summaries[0]));
    summaries[0].clone()
}

pub fn run(workers: usize, topology: &Topology) -> Summary {
    finish(Sockets::new(workers).start(topology))
}

/// Polls for something that another thread or process is bound to bring about.
pub fn until(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Stands between one worker and those that call it.
pub struct Relay {
    pub address: SocketAddr,
    target: Arc<Mutex<SocketAddr>>,
    open: Arc<Mutex<Vec<TcpStream>>>,
}

impl Relay {
    pub fn before(sockets: &mut Sockets, index: usize) -> Self {
        let relay = Self::to(sockets.peers[index]);
        sockets.peers[index] = relay.address;
        relay
    }

    pub fn to(target: SocketAddr) -> Self {
        let (door, target, open) = (listener(), Arc::new(Mutex::new(target)), Arc::default());
        let relay = Self {
            address: door.local_addr().unwrap(),
            target: Arc::clone(&target),
            open: Arc::clone(&open),
        };
        std::thread::spawn(move || {
            for near in door.incoming().flatten() {
                let Ok(far) = TcpStream::connect(*target.lock().unwrap()) else { continue };
                open.lock().unwrap().push(near.try_clone().unwrap());
                for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
                {
                    std::thread::spawn(move || {
                        let _ = to.set_nodelay(true).and_then(|()| std::io::copy(&mut from, &mut to));
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        relay
    }

    /// Sends later callers elsewhere, as a name does when its host is replaced.
    pub fn point_at(&self, target: SocketAddr) {
        *self.target.lock().unwrap() = target;
    }

    /// Breaks the connections that there are. Later ones go through.
    pub fn cut(&self) {
        for socket in self.open.lock().unwrap().drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

/// Emits the numbers below a bound that a test raises, and ends at `end`.
pub struct Tap {
    pub next: u64,
    pub bound: Arc<std::sync::atomic::AtomicU64>,
    pub end: u64,
}

#[spout(emits(Number { n: u64, class: u64 }))]
impl Tap {
    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        if self.next == self.end {
            return Next::Done;
        } else if self.next >= self.bound.load(std::sync::atomic::Ordering::SeqCst) {
            return Next::Idle;
        }
        out.emit(Number { n: self.next, class: self.next % 7 });
        self.next += 1;
        Next::More
    }

    fn save(&mut self) -> u64 {
        self.next
    }

    fn restore(&mut self, saved: Saved<u64>) {
        self.next = saved.mine().sum();
    }
}

pub struct Add;

#[bolt(emits(Sum { class: u64, sum: u64 }))]
impl Add {
    fn execute(&mut self, #[key] _class: u64, n: u64, #[state] sum: &mut u64) {
        *sum += n;
    }

    fn finish(&mut self, #[key] class: u64, #[state] sum: &mut u64, out: &mut Out<Self>) {
        out.emit(Sum { class, sum: *sum });
    }
}

/// Sums by class, as far as the test allows.
#[derive(Clone, Default)]
pub struct Sums {
    bound: Arc<std::sync::atomic::AtomicU64>,
    sums: storm_core::connectors::Collector<(u64, u64)>,
}

topology! {
    fn sums(job: Sums) {
        spout tap = Tap { next: 0, bound: Arc::clone(&job.bound), end: Sums::END };
        bolt add = Add, executors = 3, tasks = 6;
        bolt collect = job.sums.sink();

        tap -> add: fields(class);
        add -> collect: global;
    }
}

impl Sums {
    pub const END: u64 = 20_000;

    pub fn topology(&self) -> Topology {
        sums(self.clone())
    }

    pub fn allow(&self, bound: u64) {
        self.bound.store(bound, std::sync::atomic::Ordering::SeqCst);
    }

    pub fn assert_exact_below(&self, bound: u64) {
        let expected: Vec<_> = (0..7).map(|class| (class, (class..bound).step_by(7).sum())).collect();
        assert_eq!(self.sums.take_sorted(), expected);
    }
}
