//! One topology on several processes and machines. `docs/clusters.md` is the manual.
//!
//! Every worker runs the same program, plans the whole topology, and runs its own share of the
//! executors. Worker 0, the *leader*, also runs the supervisor and alone writes checkpoints.
//!
//! Each generation has connections of its own, its *session*, so no frame of one can reach another.
//! A session starts only when every worker has joined it, and a worker joins only when its earlier
//! tasks have closed. A worker that asks to join during a session waits: it cannot end one, so a
//! stale worker and its replacement do not keep ending each other's.

mod copies;
mod door;
mod follower;
#[cfg(test)]
mod fuzz;
mod handshake;
mod leader;
mod link;
mod message;
mod muster;
#[cfg(feature = "nimbus")]
mod nimbus;
mod reports;
mod rows;
mod session;
mod wire;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::sync::Parker;

use crate::runtime::store::{Memory, Store};
use crate::runtime::supervisor::Supervisor;
use crate::topology::plan::Plan;
use crate::{Error, Running, Summary, Topology};
use copies::Copies;
#[cfg(feature = "cli")]
pub(crate) use copies::is_copy;
use door::Door;
use follower::Follower;
use handshake::Credentials;
pub use handshake::Secret;
use leader::Leader;
use muster::{Locate, Seat};
#[cfg(feature = "nimbus")]
pub use nimbus::{Nimbus, Submitted};

/// Each pair of workers has two connections and four threads at either end.
const MAX_WORKERS: usize = 256;

/// Where a topology's workers are, and how long they wait for each other.
#[derive(Debug)]
#[must_use = "call `run` or `start`"]
pub struct Cluster {
    place: Place,
    worker_timeout: Duration,
    join_timeout: Duration,
}

#[derive(Debug)]
enum Place {
    Local,
    Member { index: usize, peers: Vec<String>, secret: Secret, listener: Option<TcpListener> },
}

impl Cluster {
    fn new(place: Place) -> Self {
        Self { place, worker_timeout: Duration::from_secs(10), join_timeout: Duration::from_secs(300) }
    }

    /// As many processes on this machine as the topology has [workers](Topology::workers).
    ///
    /// This process is the first. It starts copies of the program with the same arguments, and
    /// replaces any that dies or freezes. A copy runs `main` up to [`start`](Self::start) and exits
    /// there when the run ends, so what comes before must build the same topology each time, and
    /// what comes after happens once. For that reason a program can do this only once.
    pub fn local() -> Self {
        Self::new(Place::Local)
    }

    /// Worker `index` of those that listen at `peers`, each `HOST:PORT`. Start one with each index,
    /// in any order. They all return the run's result.
    pub fn worker(index: usize, peers: impl IntoIterator<Item = impl ToString>, secret: Secret) -> Self {
        let peers = peers.into_iter().map(|peer| peer.to_string()).collect();
        Self::new(Place::Member { index, peers, secret, listener: None })
    }

    /// Has a [`worker`](Self::worker) listen here instead of at its address among the peers.
    pub fn listener(mut self, socket: TcpListener) -> Self {
        if let Place::Member { listener, .. } = &mut self.place {
            *listener = Some(socket);
        }
        self
    }

    /// How long a worker may be silent before it counts as lost. The default is 10 s. A busy
    /// handler does not make its worker silent.
    pub fn worker_timeout(self, timeout: Duration) -> Self {
        Self { worker_timeout: timeout, ..self }
    }

    /// How long to wait for a missing worker, at the start or after a loss. The default is 5 minutes.
    pub fn join_timeout(self, timeout: Duration) -> Self {
        Self { join_timeout: timeout, ..self }
    }

    /// Runs this process's part of `topology` until the whole has ended.
    ///
    /// # Errors
    /// As [`Topology::run`], or a worker is refused, stays missing, or is lost with state or tuples
    /// that nothing can bring back.
    pub fn run(self, topology: Topology) -> Result<Summary, Error> {
        self.start(topology)?.wait()
    }

    /// Starts running in the background. The handle steers and shows the whole topology.
    ///
    /// # Errors
    /// The topology or the addresses have a mistake, or this worker cannot listen.
    pub fn start(mut self, topology: Topology) -> Result<Running, Error> {
        match std::mem::replace(&mut self.place, Place::Local) {
            Place::Local if topology.settings.workers <= 1 => topology.start(),
            Place::Local => copies::start(&self, topology),
            Place::Member { index, peers, secret, listener } => {
                check_peers(index, &peers).map_err(|mistake| Error::Invalid(vec![mistake]))?;
                let listener = listener.map_or_else(|| listen(&peers[index]), Ok)?;
                let (address, leader) = (peers[index].clone(), peers[0].clone());
                let member = Member { index, listener, address, leader: Locate::At(leader), secret };
                self.seat(topology.workers(peers.len()), member, None)
            }
        }
    }

    /// Starts one worker.
    fn seat(&self, topology: Topology, member: Member, copies: Option<Copies>) -> Result<Running, Error> {
        let workers = topology.settings.workers;
        if workers > MAX_WORKERS {
            return Err(Error::Invalid(vec![format!(
                "{workers} workers are past the limit of {MAX_WORKERS}"
            )]));
        } else if self.worker_timeout.is_zero() {
            return Err(Error::Invalid(vec!["the worker timeout must be more than zero".to_owned()]));
        }
        // The leader opens the real store once it knows whether it replaces another.
        let store =
            topology.settings.state_dir.is_some().then(|| Arc::new(Memory::default()) as Arc<dyn Store>);
        let parker = Parker::new();
        let supervisor = Supervisor::new(topology, store, parker.unparker().clone(), false)?;
        *supervisor.run.remotes.lock() = vec![None; workers];

        let Member { index, listener, address, leader, secret } = member;
        let credentials = Arc::new(Credentials::new(secret, index, &supervisor.run.plan())?);
        let seat = Arc::new(Seat {
            door: Door::open(listener, &credentials)?,
            credentials,
            address,
            leader,
            silence: self.worker_timeout,
            patience: self.join_timeout,
            bell: parker.unparker().clone(),
        });
        if index == 0 {
            Running::spawn(Leader::new(supervisor, seat, copies)?, parker)
        } else {
            Running::spawn(Follower::new(supervisor, seat), parker)
        }
    }
}

/// One worker's place in its cluster.
struct Member {
    index: usize,
    listener: TcpListener,
    /// Where the others reach the listener.
    address: String,
    leader: Locate,
    secret: Secret,
}

fn listen(address: &str) -> Result<TcpListener, Error> {
    TcpListener::bind(address).map_err(|error| Error::Cluster(format!("cannot listen on {address}: {error}")))
}

/// Listens at a port of the system's choosing, and says which address that is.
fn listen_anywhere(host: &str) -> Result<(TcpListener, String), Error> {
    let listener = listen(&format!("{host}:0"))?;
    let address = listener.local_addr().map_err(|error| Error::System(error.to_string()))?;
    Ok((listener, address.to_string()))
}

fn check_peers(index: usize, peers: &[String]) -> Result<(), String> {
    for (at, peer) in peers.iter().enumerate() {
        let port =
            peer.rsplit_once(':').filter(|(host, _)| !host.is_empty()).map(|(_, port)| port.parse::<u16>());
        if !matches!(port, Some(Ok(1..))) {
            return Err(format!("the peer `{peer}` is not HOST:PORT"));
        } else if peers[..at].contains(peer) {
            return Err(format!("two workers have the address {peer}"));
        }
    }
    if index >= peers.len() {
        return Err(format!("there is no worker {index} among {} peers, which count from 0", peers.len()));
    }
    Ok(())
}

/// What would be lost if all tasks were built anew after a worker is lost, if anything would.
fn harm_of_restart(plan: &Plan) -> Option<String> {
    let checkpoints = plan.info.checkpoints;
    plan.topology.nodes.iter().find_map(|node| {
        let (name, is) = (&node.name, &node.description);
        let redelivers = is.hears_acks && (checkpoints || is.commits || is.stateless);
        match (is.spout, is.task_state.is_some()) {
            (true, _) if redelivers => None,
            (true, false) => Some(format!("`{name}` cannot emit again the tuples that were in flight")),
            _ if checkpoints => None,
            (true, true) => {
                Some(format!("without a state directory `{name}` has no position to resume from"))
            }
            (false, _) => (!node.approximate && (is.is_stateful() || !is.stateless))
                .then(|| format!("without a state directory the state of `{name}` would be lost")),
        }
    })
}
