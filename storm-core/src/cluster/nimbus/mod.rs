//! Apache Storm as the cluster manager.
//!
//! Storm sees a topology of one shell spout that emits nothing. Each of its tasks is one of our
//! workers, which Storm places, starts and restarts. Tuples go directly between them.

mod hosted;
mod package;
mod rpc;

use std::time::{Duration, Instant};

use serde_json::json;
use thrift::protocol::TType;

use super::{Cluster, MAX_WORKERS, Secret, handshake, harm_of_restart};
use crate::topology::plan::Plan;
use crate::{Error, Handle, Topology};
use rpc::{Client, Value};

const DEFAULT_PORT: u16 = 6627;
/// The shell spout's name in Storm.
const COMPONENT: &str = "worker";
/// A setting that only our topologies have.
const MARK: &str = "storm-core.version";
const WAIT: &str = "topology.message.timeout.secs";
/// Nimbus takes frames of up to 1 MiB.
const CHUNK: usize = 512 << 10;

/// The way to an Apache Storm cluster.
#[derive(Debug)]
pub struct Nimbus {
    seeds: Vec<String>,
    /// Only its timeouts count.
    pub(crate) timeouts: Cluster,
}

/// A topology that a Storm cluster has.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Submitted {
    /// The name that it was submitted under.
    pub name: String,
    /// `ACTIVE`, `INACTIVE`, `REBALANCING` or `KILLED`.
    pub status: String,
    /// How many of Storm's slots it has.
    pub workers: usize,
    /// The time since it was submitted.
    pub uptime: Duration,
    /// The errors that Storm keeps of its components, newest first.
    pub errors: Vec<String>,
}

fn mistake(text: String) -> Error {
    Error::Invalid(vec![text])
}

fn seconds(time: Option<Duration>) -> Value {
    time.map_or(Value::Nothing, |time| Value::Int(time.as_secs_f64().ceil() as i32))
}

/// What tells whether a worker has built the topology that was submitted, for any number of workers.
fn digest(topology: &Topology) -> Result<(String, Plan), Error> {
    let state_dir = &topology.settings.state_dir;
    let plan = Plan::new(topology.clone().workers(1), state_dir.is_some()).map_err(Error::Invalid)?;
    let state_dir = state_dir.as_ref().map_or(&[][..], |path| path.as_os_str().as_encoded_bytes());
    Ok((format!("{:08x}", crc32fast::hash(&[&handshake::digest(&plan)[..], state_dir].concat())), plan))
}

fn check_count(workers: usize) -> Result<(), Error> {
    let in_range = (1..=MAX_WORKERS).contains(&workers);
    if in_range { Ok(()) } else { Err(mistake(format!("`workers` must be from 1 to {MAX_WORKERS}"))) }
}

impl Nimbus {
    /// `seeds` is `HOST` or `HOST:PORT`, or several with commas between. Nothing is sent yet.
    pub fn new(seeds: &str) -> Self {
        let with_port = |seed: &str| match seed.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some(_) => seed.to_owned(),
            None => format!("{seed}:{DEFAULT_PORT}"),
        };
        Self { seeds: seeds.split(',').map(str::trim).map(with_port).collect(), timeouts: Cluster::local() }
    }

    /// Uploads this program, for Storm to run on as many [workers](Topology::workers) as `topology` has.
    ///
    /// Each is a copy of the program with the same arguments, but not the same environment or
    /// working directory. It runs `main` up to this call, and never returns from it.
    ///
    /// # Errors
    /// The topology has a mistake or would lose something when Storm restarts a worker, its state
    /// directory is a relative path, or Nimbus does not answer or refuses.
    pub fn submit(&self, name: &str, topology: Topology) -> Result<(), Error> {
        self.submit_with(name, topology, |_| ())
    }

    /// In a worker, `started` is called once that has started, and its result is kept.
    pub(crate) fn submit_with<T>(
        &self,
        name: &str,
        topology: Topology,
        started: impl FnOnce(&Handle) -> T,
    ) -> Result<(), Error> {
        if let Ok(submitted) = std::env::var(package::VARIABLE) {
            hosted::serve(&self.timeouts, topology, &submitted, started);
        }
        let ((digest, plan), settings) = (digest(&topology)?, &topology.settings);
        check_count(settings.workers)?;
        if let Some(harm) = harm_of_restart(&plan) {
            return Err(mistake(format!("Storm restarts workers, and {harm}")));
        } else if let Some(path) = settings.state_dir.as_ref().filter(|path| path.is_relative()) {
            let path = path.display();
            return Err(mistake(format!(
                "the state directory {path} must be an absolute path that every Supervisor shares"
            )));
        }
        let mut client = Client::leader(&self.seeds)?;
        if client.find(name)?.is_some() {
            return Err(Error::Cluster(format!(
                "Storm already has a topology `{name}`: kill it, or use another name"
            )));
        }
        let package = package::build(&digest, &Secret::random()?);
        let package =
            package.map_err(|error| Error::System(format!("cannot package this program: {error}")))?;
        let location = client.upload(&package)?;
        client.submit(name, &location, settings.workers, settings.drain_timeout.as_secs().clamp(1, 3600))
    }

    /// The cluster's topologies, ours or not, by name.
    ///
    /// # Errors
    /// Nimbus does not answer.
    pub fn list(&self) -> Result<Vec<Submitted>, Error> {
        let mut client = Client::leader(&self.seeds)?;
        let summaries = client.call("getTopologySummaries", [])?;
        let mut all = Vec::new();
        for summary in summaries.items() {
            // It may have gone meanwhile.
            let info = client.call("getTopologyInfo", [summary.field(1).clone()]).unwrap_or(Value::Nothing);
            let mut errors: Vec<_> = info.field(6).items().into_iter().flat_map(Value::items).collect();
            errors.sort_by_key(|error| std::cmp::Reverse(error.field(2).int()));
            all.push(Submitted {
                name: summary.field(2).text(),
                status: summary.field(7).text(),
                workers: summary.field(5).int().try_into().unwrap_or_default(),
                uptime: Duration::from_secs(summary.field(6).int().try_into().unwrap_or_default()),
                errors: errors.iter().map(|error| error.field(1).text()).collect(),
            });
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// Calls a method on the topology called `name`.
    fn ask(&self, method: &str, name: &str, options: Value) -> Result<(), Error> {
        let mut client = Client::leader(&self.seeds)?;
        client.id_of(name)?;
        client.call(method, [name.into(), options]).map(drop)
    }

    /// Polls a topology's spouts again.
    ///
    /// # Errors
    /// There is no such topology, or Nimbus does not answer or refuses.
    pub fn activate(&self, name: &str) -> Result<(), Error> {
        self.ask("activate", name, Value::Nothing)
    }

    /// Stops polling a topology's spouts.
    ///
    /// # Errors
    /// As [`activate`](Self::activate).
    pub fn deactivate(&self, name: &str) -> Result<(), Error> {
        self.ask("deactivate", name, Value::Nothing)
    }

    /// Has Storm deactivate a topology, and end its workers after `wait`: by default, its drain timeout.
    ///
    /// # Errors
    /// As [`activate`](Self::activate).
    pub fn kill(&self, name: &str, wait: Option<Duration>) -> Result<(), Error> {
        self.ask("killTopologyWithOpts", name, Value::of([seconds(wait)]))
    }

    /// Has Storm deactivate a topology, and spread its workers over the Supervisors anew after `wait`.
    ///
    /// # Errors
    /// As [`activate`](Self::activate).
    pub fn rebalance(&self, name: &str, wait: Option<Duration>) -> Result<(), Error> {
        self.ask("rebalance", name, Value::of([seconds(wait)]))
    }

    /// Gives a topology of ours another number of workers, which Storm's own rebalance cannot. It
    /// is [killed](Self::kill), and the program that Storm has is submitted again, to resume.
    ///
    /// # Errors
    /// As [`activate`](Self::activate), or the topology is not one of ours.
    pub fn rescale(&self, name: &str, workers: usize, wait: Option<Duration>) -> Result<(), Error> {
        check_count(workers)?;
        let mut client = Client::leader(&self.seeds)?;
        let id = client.id_of(name)?;
        let settings = client.call("getTopologyConf", [id.as_str().into()])?;
        let settings: serde_json::Value = serde_json::from_slice(settings.bytes()).unwrap_or_default();
        let (true, Some(usual_wait)) = (settings[MARK].is_string(), settings[WAIT].as_u64()) else {
            return Err(Error::Cluster(format!("`{name}` was not submitted by a program of this kind")));
        };
        let package = client.download(&format!("{id}-stormjar.jar"))?;
        let location = client.upload(&package)?;

        self.kill(name, wait)?;
        let deadline =
            Instant::now() + wait.unwrap_or(Duration::from_secs(usual_wait)) + Duration::from_secs(120);
        let mut again = || {
            while client.find(name)?.is_some() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(250));
            }
            client.submit(name, &location, workers, usual_wait)
        };
        again().map_err(|error| {
            Error::Cluster(format!("`{name}` was killed and must be submitted again: {error}"))
        })
    }
}

impl Client {
    /// The id of the topology called `name`.
    fn find(&mut self, name: &str) -> Result<Option<String>, Error> {
        let summaries = self.call("getTopologySummaries", [])?;
        Ok(summaries.items().iter().find(|it| it.field(2).text() == name).map(|it| it.field(1).text()))
    }

    fn id_of(&mut self, name: &str) -> Result<String, Error> {
        self.find(name)?.ok_or_else(|| Error::Cluster(format!("Storm has no topology `{name}`")))
    }

    /// Returns where Nimbus has put it.
    fn upload(&mut self, package: &[u8]) -> Result<Value, Error> {
        let location = self.call("beginFileUpload", [])?;
        for chunk in package.chunks(CHUNK) {
            self.call("uploadChunk", [location.clone(), Value::Bytes(chunk.to_vec())])?;
        }
        self.call("finishFileUpload", [location.clone()]).map(|_| location)
    }

    fn download(&mut self, key: &str) -> Result<Vec<u8>, Error> {
        let (session, mut bytes) =
            (self.call("beginBlobDownload", [key.into()])?.field(2).clone(), Vec::new());
        loop {
            match self.call("downloadBlobChunk", [session.clone()])?.bytes() {
                [] => return Ok(bytes),
                chunk => bytes.extend_from_slice(chunk),
            }
        }
    }

    /// `wait` is how many seconds Storm leaves between deactivating and killing, unless told.
    fn submit(&mut self, name: &str, location: &Value, workers: usize, wait: u64) -> Result<(), Error> {
        let settings = json!({
            MARK: env!("CARGO_PKG_VERSION"),
            WAIT: wait,
            "topology.workers": workers,
            "topology.acker.executors": 0,
            "topology.eventlogger.executors": 0,
        });
        let by_name = |pairs| Value::Map(TType::String, TType::Struct, pairs);
        let no_inputs = Value::Map(TType::Struct, TType::Struct, Vec::new());
        let common = Value::of([no_inputs, by_name(Vec::new()), Value::Int(workers as i32), "{}".into()]);
        let shell = Value::of([Value::Nothing, Value::of(["sh".into(), package::SCRIPT.into()])]);
        let spouts = by_name(vec![(COMPONENT.into(), Value::of([shell, common]))]);
        let topology = Value::of([spouts, by_name(Vec::new()), by_name(Vec::new())]);
        self.call(
            "submitTopology",
            [name.into(), location.clone(), settings.to_string().as_str().into(), topology],
        )
        .map(drop)
    }
}
