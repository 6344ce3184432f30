//! The first bytes of a connection, in which both ends prove the secret and compare builds.
//!
//! Each end sends a random challenge. The caller then sends its greeting, and the listener its
//! answer, each with an HMAC-SHA-256 over its role, both challenges and the message. Nothing from a
//! stranger is decoded, none of it sizes an allocation past [`MAX_GREETING`], and the listener signs
//! nothing for one.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;
use crate::topology::plan::Plan;

const MAGIC: &[u8; 8] = b"stormrs1";
const MAX_GREETING: usize = 1 << 17;
const SHORTEST_SECRET: usize = 16;

/// What the workers of a cluster prove to each other. It is never sent or printed.
#[derive(Clone)]
pub struct Secret(pub(super) String);

impl Secret {
    /// Takes a secret, without any white space or byte-order mark around it.
    ///
    /// # Errors
    /// It is shorter than 16 bytes.
    pub fn new(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() < SHORTEST_SECRET {
            return Err(Error::Invalid(vec![format!(
                "the cluster's secret must have at least {SHORTEST_SECRET} bytes: `openssl rand -hex 32` makes one"
            )]));
        }
        Ok(Self(text.to_owned()))
    }

    /// Reads the secret from a text file.
    ///
    /// # Errors
    /// The file cannot be read, or the secret is too short.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::new(&std::fs::read_to_string(path).map_err(|error| {
            Error::Invalid(vec![format!("cannot read the secret in {}: {error}", path.display())])
        })?)
    }

    pub(super) fn random() -> Result<Self, Error> {
        let bytes = random::<32>().map_err(|error| Error::System(error.to_string()))?;
        Ok(Self(bytes.iter().map(|byte| format!("{byte:02x}")).collect()))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

pub(super) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(format!("no random numbers: {error}")))?;
    Ok(bytes)
}

/// Rows have a connection of their own, so that nothing else waits behind them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Lane {
    Control,
    Data,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Purpose {
    /// To be in the leader's next session. `served` is the leader that it last ran tasks for.
    Join {
        address: String,
        served: Option<u64>,
    },
    Link {
        session: u64,
        lane: Lane,
    },
}

/// What must be the same on every worker.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Build {
    /// The executable's length and checksum.
    program: (u64, u32),
    plan: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    build: Build,
    from: usize,
    to: usize,
    purpose: Purpose,
}

pub(super) struct Credentials {
    secret: Secret,
    build: Build,
    pub(super) index: usize,
    pub(super) workers: usize,
}

fn program() -> Result<(u64, u32), Error> {
    static SUM: OnceLock<io::Result<(u64, u32)>> = OnceLock::new();
    let sum = SUM.get_or_init(|| {
        let bytes = std::fs::read(std::env::current_exe()?)?;
        Ok((bytes.len() as u64, crc32fast::hash(&bytes)))
    });
    sum.as_ref().copied().map_err(|error| Error::System(format!("cannot read this program: {error}")))
}

/// A digest of all that gives meaning to the numbers in a frame.
pub(super) fn digest(plan: &Plan) -> [u8; 32] {
    let settings = &plan.topology.settings;
    let run = (&plan.topology.name, settings.workers, plan.info.checkpoints, settings.tuple_timeout);
    let nodes = plan.topology.nodes.iter().zip(&plan.nodes);
    let nodes = nodes.map(|(node, planned)| (&node.name, &node.type_name, planned.retry, &node.event_time));
    let executors = plan.executors.iter().map(|executor| (executor.node, &executor.tasks, executor.worker));
    let edges = plan.edges.iter().map(|edge| {
        let route = std::mem::discriminant(&edge.route);
        (edge.from, edge.to, edge.stream, edge.input, route, &edge.columns, edge.source.schema.to_string())
    });
    let text =
        format!("{:?}", (run, Vec::from_iter(nodes), Vec::from_iter(executors), Vec::from_iter(edges)));
    Sha256::digest(text).into()
}

/// A socket whose reads all end by one time, however slowly the bytes come.
pub(super) struct Timed<'a>(pub(super) &'a TcpStream, pub(super) Instant);

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.1.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.0.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => ErrorKind::TimedOut.into(),
            _ => error,
        })
    }
}

impl Timed<'_> {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    /// Reads what [`counted`] made.
    pub(super) fn counted(&mut self) -> io::Result<Vec<u8>> {
        let len = u32::from_le_bytes(self.array()?) as usize;
        if len > MAX_GREETING {
            return Err(io::Error::other(format!("its greeting of {len} bytes is past the limit")));
        }
        let mut bytes = vec![0; len];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    fn challenge(&mut self) -> io::Result<[u8; 32]> {
        if self.array()? != *MAGIC {
            return Err(io::Error::other("it is not a worker"));
        }
        self.array()
    }
}

/// A message after its length.
pub(super) fn counted(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let bytes = postcard::to_vec(message).map_err(io::Error::other)?;
    Ok([&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat())
}

/// One handshake, once both challenges are known.
struct Exchange<'a> {
    socket: Timed<'a>,
    keyed: Hmac<Sha256>,
}

const CALLER: u8 = 0;
const LISTENER: u8 = 1;

impl<'a> Exchange<'a> {
    fn begin(mut socket: Timed<'a>, secret: &Secret, role: u8) -> io::Result<Self> {
        let own = random::<32>()?;
        socket.0.set_nodelay(true)?;
        socket.0.write_all(&[&MAGIC[..], &own].concat())?;
        let mut challenges = [own, socket.challenge()?];
        challenges.rotate_left(role.into());
        let keyed = Hmac::<Sha256>::new_from_slice(secret.0.as_bytes()).expect("HMAC takes any key");
        Ok(Self { socket, keyed: keyed.chain_update(challenges.as_flattened()) })
    }

    fn send(&mut self, role: u8, message: &impl Serialize) -> io::Result<()> {
        let bytes = counted(message)?;
        let proof = self.keyed.clone().chain_update([role]).chain_update(&bytes[4..]).finalize().into_bytes();
        self.socket.0.write_all(&[&bytes[..], &proof[..]].concat())
    }

    /// `None` if its proof is wrong.
    fn receive<T: DeserializeOwned>(&mut self, role: u8) -> io::Result<Option<T>> {
        let (bytes, proof) = (self.socket.counted()?, self.socket.array::<32>()?);
        let proven =
            self.keyed.clone().chain_update([role]).chain_update(&bytes).verify_slice(&proof).is_ok();
        proven.then(|| postcard::from_bytes(&bytes).map_err(io::Error::other)).transpose()
    }
}

fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, Refused(why.into()))
}

/// The cause of an error that trying again will not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Refused(String);

impl Credentials {
    pub(super) fn new(secret: Secret, index: usize, plan: &Plan) -> Result<Self, Error> {
        let build = Build { program: program()?, plan: digest(plan) };
        Ok(Self { secret, build, index, workers: plan.topology.settings.workers })
    }

    /// Connects to worker `to`.
    pub(super) fn call(
        &self,
        address: &str,
        to: usize,
        purpose: Purpose,
        within: Duration,
    ) -> io::Result<TcpStream> {
        let socket = connect(address, within)?;
        let mut exchange = Exchange::begin(Timed(&socket, Instant::now() + within), &self.secret, CALLER)?;
        exchange.send(CALLER, &Greeting { build: self.build, from: self.index, to, purpose })?;
        match exchange.receive::<Result<(), String>>(LISTENER)? {
            Some(Ok(())) => Ok(socket),
            Some(Err(why)) => Err(refusal(why)),
            None => Err(refusal("their secrets differ")),
        }
    }

    /// Hears a caller out, and returns its index and what it wants.
    pub(super) fn answer(&self, mut socket: &TcpStream, within: Duration) -> io::Result<(usize, Purpose)> {
        let mut exchange = Exchange::begin(Timed(socket, Instant::now() + within), &self.secret, LISTENER)?;
        let Some(Greeting { build, from, to, purpose }) = exchange.receive(CALLER)? else {
            // An empty message with a proof that cannot be right.
            socket.write_all(&[0; 4 + 32])?;
            return Err(refusal("their secrets differ"));
        };
        let verdict = if build.program != self.build.program {
            Err("they are different builds of the program".to_owned())
        } else if build.plan != self.build.plan {
            Err("their topologies differ in components, counts, workers, timeout or checkpoints".to_owned())
        } else if to != self.index || from <= to || from >= self.workers {
            Err(format!("worker {from} called worker {to} and reached worker {}", self.index))
        } else {
            Ok(())
        };
        exchange.send(LISTENER, &verdict)?;
        verdict.map(|()| (from, purpose)).map_err(refusal)
    }
}

/// Connects to the first of a name's addresses that answers in time.
pub(super) fn connect(address: &str, within: Duration) -> io::Result<TcpStream> {
    let unknown = Err(io::Error::other("the name has no address"));
    let addresses = address.to_socket_addrs()?;
    let socket =
        addresses.fold(unknown, |socket, at| socket.or_else(|_| TcpStream::connect_timeout(&at, within)))?;
    socket.set_write_timeout(Some(within))?;
    Ok(socket)
}
