//! A worker that Storm has started as a task of the shell spout.
//!
//! Its index is its task's place among the spout's. Nimbus says where each task is; the leader
//! listens beside the port of its slot, and the others tell it where they listen. Storm's commands
//! are answered in lock-step, and the worker exits when they stop or its run fails, to be restarted.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::mem::ManuallyDrop;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::rpc::Client;
use super::{COMPONENT, digest, package};
use crate::cluster::muster::Locate;
use crate::cluster::{Cluster, Member, Secret, listen, listen_anywhere};
use crate::connectors::multilang::codec::{self, Handshake, Message, Verb};
use crate::{Error, Handle, Running, Topology};

/// The leader's port is this far above its slot's, which no other topology on that host has.
const PORT_OFFSET: i32 = 10_000;
/// Storm asks for tuples as fast as it is answered.
const PAUSE: Duration = Duration::from_millis(50);

/// What Storm's handshake says of this topology.
struct Assignment {
    id: String,
    seeds: Vec<String>,
    /// The spout's task ids, ascending.
    tasks: Vec<i64>,
    index: usize,
}

impl Assignment {
    fn of(handshake: &Handshake) -> Option<Self> {
        let (settings, context) = (&handshake.conf, &handshake.context);
        let port = settings.get("nimbus.thrift.port")?.as_i64()?;
        let seeds = settings.get("nimbus.seeds")?.as_array()?.iter().filter_map(Value::as_str);
        let tasks = context.components.iter().filter(|(_, name)| *name == COMPONENT);
        let tasks: Vec<_> = tasks.map(|(&task, _)| task).collect();
        Some(Self {
            id: settings.get("storm.id")?.as_str()?.to_owned(),
            seeds: seeds.map(|seed| format!("{seed}:{port}")).collect(),
            index: tasks.iter().position(|&task| task == context.taskid)?,
            tasks,
        })
    }

    /// A worker's host, and the address that it listens at if it leads.
    fn place(&self, worker: usize) -> Result<(String, String), Error> {
        let info = Client::leader(&self.seeds)?.call("getTopologyInfo", [self.id.as_str().into()])?;
        let executor = info
            .field(4)
            .items()
            .into_iter()
            .find(|it| self.tasks[worker] == i64::from(it.field(1).field(1).int()));
        let executor =
            executor.ok_or_else(|| Error::Cluster(format!("Storm has not placed worker {worker}")))?;
        let host = executor.field(3).text();
        Ok((host.clone(), format!("{host}:{}", executor.field(4).int() + PORT_OFFSET)))
    }
}

fn start(
    timeouts: &Cluster,
    topology: Topology,
    submitted: &str,
    handshake: &Handshake,
) -> Result<Running, Error> {
    if digest(&topology)?.0 != submitted {
        return Err(Error::Cluster(
            "this worker built another topology than was submitted: it has the same arguments, but not the same \
             environment or files, so give every setting as an argument"
                .to_owned(),
        ));
    }
    let assignment = Assignment::of(handshake)
        .ok_or_else(|| Error::Cluster("Storm's handshake is incomplete".to_owned()))?;
    let (index, workers) = (assignment.index, assignment.tasks.len());
    let (host, leading) = assignment.place(index)?;
    let (listener, address) = if index == 0 { (listen(&leading)?, leading) } else { listen_anywhere(&host)? };
    // While Nimbus is down nothing moves, so its last answer stands.
    let known = Mutex::new(None);
    let leader = Locate::Ask(Box::new(move || match assignment.place(0) {
        Ok((_, address)) => Ok(known.lock().insert(address).clone()),
        Err(error) => known.lock().clone().ok_or(error),
    }));
    let member = Member { index, listener, address, leader, secret: Secret::from_file(package::SECRET)? };
    timeouts.seat(topology.workers(workers), member, None)
}

/// Answers Storm until it has gone, or has been told why the run failed.
fn converse<T>(
    timeouts: &Cluster,
    topology: Topology,
    submitted: &str,
    started: impl FnOnce(&Handle) -> T,
) -> io::Result<Error> {
    let mut input = BufReader::new(File::open(package::FROM_STORM)?);
    let output = File::options().write(true).open(package::TO_STORM)?;
    let handshake = codec::accept(&mut input, &output)?;

    // Dropping the run would stop the other workers too. After one that ends well the process
    // stays, or Storm would start it again.
    let mut run = start(timeouts, topology, submitted, &handshake).map(|it| Some(ManuallyDrop::new(it)));
    let _kept = run.iter().flatten().next().map(|running| started(running.handle()));
    loop {
        let message: Message = codec::read(&mut input)?.ok_or(io::ErrorKind::UnexpectedEof)?;
        run = match run {
            Ok(Some(running)) if running.is_finished() => {
                ManuallyDrop::into_inner(running).wait().map(|_| None)
            }
            other => other,
        };
        match (&run, message.command) {
            (Err(error), _) => {
                codec::write(&output, &Message::error(error))?;
                codec::write(&output, &Message::new(Verb::Sync))?;
                return Ok(error.clone());
            }
            (Ok(Some(running)), Verb::Activate) => running.handle().activate(),
            (Ok(Some(running)), Verb::Deactivate) => running.handle().deactivate(),
            _ => std::thread::sleep(PAUSE),
        }
        codec::write(&output, &Message::new(Verb::Sync))?;
    }
}

pub(super) fn serve<T>(
    timeouts: &Cluster,
    topology: Topology,
    submitted: &str,
    started: impl FnOnce(&Handle) -> T,
) -> ! {
    let _ = match converse(timeouts, topology, submitted, started) {
        Ok(error) => writeln!(io::stderr(), "error: {error}"),
        Err(error) => writeln!(io::stderr(), "error: Storm's worker has gone: {error}"),
    };
    std::process::exit(1)
}
