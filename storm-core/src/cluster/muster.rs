//! Connects every worker to every other, for one session.
//!
//! Followers call the leader and wait. Once all have, it invites them with everyone's address. Each
//! then calls those with a lower index, the leader last, so the leader's last call tells it that
//! the mesh is whole. An attempt that stalls is dropped by all, and another begins.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use crossbeam_utils::sync::Unparker;
use serde::{Deserialize, Serialize};

use super::door::{Door, Joiner};
use super::handshake::{self, Credentials, Lane, Purpose, Refused, Timed};
use crate::Error;
use crate::runtime::threads::spawn;

/// How often a muster looks for what no caller announces: a closed socket, or a process's exit.
const POLL: Duration = Duration::from_millis(50);
/// A wait longer than this is logged.
const NOTABLE: Duration = Duration::from_secs(2);

/// How a follower finds the leader.
pub(super) enum Locate {
    At(String),
    /// It started this process, and nothing will replace it.
    Parent(String),
    /// A scheduler may move it.
    #[cfg_attr(not(feature = "nimbus"), allow(dead_code))]
    Ask(Box<dyn Fn() -> Result<String, Error> + Send + Sync>),
}

/// What a worker keeps from one session to the next.
pub(super) struct Seat {
    pub(super) credentials: Arc<Credentials>,
    pub(super) door: Door,
    pub(super) address: String,
    pub(super) leader: Locate,
    /// The worker timeout, and the join timeout.
    pub(super) silence: Duration,
    pub(super) patience: Duration,
    /// Wakes the thread that oversees this worker.
    pub(super) bell: Unparker,
}

#[derive(Serialize, Deserialize)]
struct Invitation {
    session: u64,
    leader: u64,
    addresses: Vec<String>,
}

/// The connections of one session.
pub(super) struct Mesh {
    pub(super) sockets: BTreeMap<(usize, Lane), TcpStream>,
    pub(super) addresses: Vec<String>,
    /// Tells the leader's process from one that replaces it.
    pub(super) leader: u64,
    /// A follower has run tasks for another leader.
    pub(super) succession: bool,
}

pub(super) type Mustering = Receiver<Result<Mesh, Error>>;

fn is_open(socket: &TcpStream) -> bool {
    let peeked = socket.set_nonblocking(true).and_then(|()| socket.peek(&mut [0]));
    socket.set_nonblocking(false).is_ok()
        && peeked.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |bytes| bytes > 0)
}

impl Seat {
    /// Repeats `attempt` in the background until it has a mesh, fails for good, or runs out of time.
    /// An inner error says what is being waited for.
    pub(super) fn muster(
        self: &Arc<Self>,
        mut attempt: impl FnMut(&Self) -> Result<Result<Mesh, String>, Error> + Send + 'static,
    ) -> Result<Mustering, Error> {
        let (seat, (sender, mustering)) = (Arc::clone(self), crossbeam_channel::bounded(1));
        spawn("muster".to_owned(), move || {
            let (began, mut logged) = (Instant::now(), String::new());
            let result = loop {
                match attempt(&seat) {
                    Ok(Ok(mesh)) => break Ok(mesh),
                    Err(error) => break Err(error),
                    _ if seat.door.hall.arrivals.lock().closed => return,
                    Ok(Err(awaited)) if began.elapsed() >= seat.patience => {
                        break Err(Error::Cluster(format!(
                            "gave up waiting for {awaited} after {:?}",
                            seat.patience
                        )));
                    }
                    Ok(Err(awaited)) if began.elapsed() >= NOTABLE && awaited != logged => {
                        tracing::info!("waiting for {awaited}");
                        logged = awaited;
                    }
                    Ok(Err(_)) => {}
                }
            };
            let _ = sender.send(result);
            seat.bell.unpark();
        })?;
        Ok(mustering)
    }

    /// The leader's attempt. `id` is its own.
    pub(super) fn gather(&self, id: u64) -> Result<Mesh, String> {
        let (hall, followers) = (&self.door.hall, 1..self.credentials.workers);
        let mut arrivals = hall.arrivals.lock();
        arrivals.joiners.retain(|_, joiner| joiner.since.elapsed() < self.silence && is_open(&joiner.socket));
        let missing = followers.filter(|worker| !arrivals.joiners.contains_key(worker));
        let missing: Vec<_> = missing.map(|worker| format!("worker {worker}")).collect();
        if !missing.is_empty() {
            hall.changed.wait_for(&mut arrivals, POLL);
            return Err(missing.join(", "));
        }
        let joiners = std::mem::take(&mut arrivals.joiners);
        drop(arrivals);
        self.invite(id, joiners).map_err(|error| format!("the workers to connect ({error})"))
    }

    fn invite(&self, id: u64, joiners: BTreeMap<usize, Joiner>) -> io::Result<Mesh> {
        let succession = joiners.values().any(|joiner| joiner.served.is_some_and(|served| served != id));
        let addresses = joiners.values().map(|joiner| joiner.address.clone());
        let invitation = Invitation {
            session: u64::from_le_bytes(handshake::random()?),
            leader: id,
            addresses: [self.address.clone()].into_iter().chain(addresses).collect(),
        };
        let (bytes, mut sockets) = (handshake::counted(&invitation)?, BTreeMap::new());
        for (worker, mut joiner) in joiners {
            joiner.socket.write_all(&bytes)?;
            sockets.insert((worker, Lane::Control), joiner.socket);
        }
        self.await_calls(invitation.session, 1..self.credentials.workers, &mut sockets)?;
        Ok(Mesh { sockets, addresses: invitation.addresses, leader: id, succession })
    }

    /// Adds both lanes of each of `workers` to `sockets`, unless one of those closes first.
    fn await_calls(
        &self,
        session: u64,
        workers: Range<usize>,
        sockets: &mut BTreeMap<(usize, Lane), TcpStream>,
    ) -> io::Result<()> {
        let (hall, began) = (&self.door.hall, Instant::now());
        let mut arrivals = hall.arrivals.lock();
        loop {
            let arrived = arrivals.links.extract_if(.., |_, (of, _)| *of == session);
            sockets.extend(arrived.map(|(key, (_, socket))| (key, socket)));
            let is_missing = |&worker: &usize| {
                [Lane::Control, Lane::Data].iter().any(|&lane| !sockets.contains_key(&(worker, lane)))
            };
            let Some(missing) = workers.clone().find(is_missing) else { return Ok(()) };
            if arrivals.closed || began.elapsed() >= self.silence || !sockets.values().all(is_open) {
                return Err(io::Error::other(format!("worker {missing} did not")));
            }
            hall.changed.wait_for(&mut arrivals, POLL);
        }
    }

    /// A follower's attempt.
    pub(super) fn join(&self, served: Option<u64>) -> Result<Result<Mesh, String>, Error> {
        let located = match &self.leader {
            Locate::At(address) | Locate::Parent(address) => Ok(address.clone()),
            Locate::Ask(locate) => locate(),
        };
        let (index, orphan) = (self.credentials.index, matches!(self.leader, Locate::Parent(_)));
        let awaited = match located.map(|leader| (self.join_at(&leader, served), leader)) {
            Ok((Ok(mesh), _)) => return Ok(Ok(mesh)),
            Ok((Err(error), leader)) if error.get_ref().is_some_and(|cause| cause.is::<Refused>()) => {
                return Err(Error::Cluster(format!("worker 0 at {leader} refused worker {index}: {error}")));
            }
            Ok((Err(error), _)) if orphan && error.kind() == ErrorKind::ConnectionRefused => {
                return Err(Error::Cluster(format!("the process that started worker {index} has gone")));
            }
            Ok((Err(error), leader)) => format!("worker 0 at {leader} ({error})"),
            Err(error) => format!("the address of worker 0 ({error})"),
        };
        std::thread::sleep(if matches!(self.leader, Locate::Ask(_)) { 10 * POLL } else { POLL });
        Ok(Err(awaited))
    }

    fn join_at(&self, leader: &str, served: Option<u64>) -> io::Result<Mesh> {
        let Credentials { index, workers, .. } = *self.credentials;
        let joining = Purpose::Join { address: self.address.clone(), served };
        let socket = self.credentials.call(leader, 0, joining, self.silence)?;
        let invitation = Timed(&socket, Instant::now() + self.silence).counted();
        let invitation = invitation.map_err(|_| io::Error::other("it has not invited this worker"))?;
        let Invitation { session, leader: id, addresses } =
            postcard::from_bytes(&invitation).map_err(io::Error::other)?;
        if addresses.len() != workers {
            return Err(io::Error::other("its invitation is malformed"));
        }

        let call = |address: &str, worker, lane| {
            let socket =
                self.credentials.call(address, worker, Purpose::Link { session, lane }, self.silence);
            socket.map_err(|error| {
                io::Error::other(format!("cannot reach worker {worker} at {address}: {error}"))
            })
        };
        let mut sockets = BTreeMap::from([((0, Lane::Control), socket)]);
        for (worker, address) in addresses.iter().enumerate().take(index).skip(1) {
            for lane in [Lane::Control, Lane::Data] {
                sockets.insert((worker, lane), call(address, worker, lane)?);
            }
        }
        self.await_calls(session, index + 1..workers, &mut sockets)?;
        sockets.insert((0, Lane::Data), call(leader, 0, Lane::Data)?);
        Ok(Mesh { sockets, addresses, leader: id, succession: false })
    }
}
