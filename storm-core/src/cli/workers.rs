//! The flags that spread a run over processes and machines.

use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use humantime::parse_duration;

use crate::cluster::{Cluster, Secret};
use crate::{Error, Running, Topology};

/// No flag takes the secret itself, because any user can read a process's arguments.
const SECRET: &str = "STORM_WORKER_SECRET";

#[derive(Debug, Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster options")]
pub(super) struct Workers {
    /// Run on this many processes
    #[arg(id = "storm-workers", long = "workers", env = "STORM_WORKERS", value_name = "N")]
    count: Option<usize>,

    /// Be this one of the peers, from 0
    #[arg(
        id = "storm-worker",
        long = "worker",
        env = "STORM_WORKER",
        value_name = "I",
        requires = "storm-peers"
    )]
    index: Option<usize>,

    /// Every worker's address, in order
    #[arg(id = "storm-peers", long = "peers", env = "STORM_PEERS", value_name = "HOST:PORT,..")]
    #[arg(value_delimiter = ',', requires = "storm-worker")]
    peers: Vec<String>,

    /// Listen here instead of at this worker's address among the peers
    #[arg(id = "storm-worker-listen", long = "worker-listen", env = "STORM_WORKER_LISTEN")]
    #[arg(value_name = "HOST:PORT", requires = "storm-worker")]
    listen: Option<String>,

    /// A file with the secret that the peers share [default: the value of STORM_WORKER_SECRET]
    #[arg(id = "storm-worker-secret-file", long = "worker-secret-file", env = "STORM_WORKER_SECRET_FILE")]
    #[arg(value_name = "FILE")]
    secret_file: Option<PathBuf>,

    /// How long a worker may be silent before it counts as lost [default: 10s]
    #[arg(id = "storm-worker-timeout", long = "worker-timeout", env = "STORM_WORKER_TIMEOUT")]
    #[arg(value_name = "TIME", value_parser = parse_duration)]
    worker_timeout: Option<Duration>,

    /// How long to wait for a missing worker [default: 5m]
    #[arg(id = "storm-join-timeout", long = "join-timeout", env = "STORM_JOIN_TIMEOUT")]
    #[arg(value_name = "TIME", value_parser = parse_duration)]
    join_timeout: Option<Duration>,
}

impl Workers {
    pub(super) fn apply(&self, topology: Topology) -> Topology {
        let count = self.index.map(|_| self.peers.len()).or(self.count);
        count.into_iter().fold(topology, Topology::workers)
    }

    pub(super) fn with_timeouts(&self, cluster: Cluster) -> Cluster {
        let cluster = self.worker_timeout.into_iter().fold(cluster, Cluster::worker_timeout);
        self.join_timeout.into_iter().fold(cluster, Cluster::join_timeout)
    }

    pub(super) fn start(&self, topology: Topology) -> Result<Running, Error> {
        let Some(index) = self.index else { return self.with_timeouts(Cluster::local()).start(topology) };
        let mistake = |text: String| Error::Invalid(vec![text]);
        if let Some(count) = self.count.filter(|&count| count != self.peers.len()) {
            return Err(mistake(format!("--workers is {count}, but --peers lists {}", self.peers.len())));
        }
        let secret = match (&self.secret_file, std::env::var(SECRET)) {
            (Some(file), _) => Secret::from_file(file)?,
            (None, Ok(text)) => Secret::new(&text)?,
            (None, Err(_)) => {
                return Err(mistake(format!(
                    "peers need a shared secret: set {SECRET}, or give --worker-secret-file"
                )));
            }
        };
        let mut cluster = Cluster::worker(index, self.peers.iter().map(|peer| peer.trim()), secret);
        if let Some(address) = &self.listen {
            let listener = TcpListener::bind(address);
            cluster = cluster.listener(
                listener.map_err(|error| Error::Cluster(format!("cannot listen on {address}: {error}")))?,
            );
        }
        self.with_timeouts(cluster).start(topology)
    }
}
