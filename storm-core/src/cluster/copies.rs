//! Workers on one machine: copies of this program, which the first worker starts and replaces.
//!
//! A copy learns its index, the leader's address and a random secret from its environment. It never
//! returns to `main`, and it exits when the leader has gone.

use std::io::Write;
use std::process::{Child, Command};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::muster::Locate;
use super::{Cluster, Member, Secret, listen_anywhere};
use crate::runtime::threads::spawn;
use crate::{Error, Running, Topology};

const VARIABLE: &str = "STORM_WORKER_COPY";
const HOST: &str = "127.0.0.1";
/// How often a copy may end without having joined.
const TRIES: u32 = 5;

/// Whether this process was started as a worker by another.
#[cfg(feature = "cli")]
pub(crate) fn is_copy() -> bool {
    assignment().is_some()
}

/// A copy's index, its leader and the secret.
fn assignment() -> Option<(usize, String, Secret)> {
    let text = std::env::var(VARIABLE).ok()?;
    let [index, leader, secret] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
    Some((index.parse().ok()?, leader.to_owned(), Secret(secret.to_owned())))
}

pub(super) fn start(cluster: &Cluster, topology: Topology) -> Result<Running, Error> {
    static USED: AtomicBool = AtomicBool::new(false);
    if USED.swap(true, Relaxed) {
        let mistake = "a program can start workers on this machine only once, because each copy of it joins the \
                       first such run that it comes to";
        return Err(Error::Invalid(vec![mistake.to_owned()]));
    }
    let (listener, address) = listen_anywhere(HOST)?;
    if let Some((index, leader, secret)) = assignment() {
        let member = Member { index, listener, address, leader: Locate::Parent(leader), secret };
        if let Err(error) = cluster.seat(topology, member, None).and_then(serve) {
            let _ = writeln!(std::io::stderr(), "worker {index}: {error}");
            std::process::exit(1);
        }
        std::process::exit(0);
    }
    let secret = Secret::random()?;
    let slots = (1..topology.settings.workers.min(super::MAX_WORKERS)).map(|_| Slot::default());
    let copies =
        Copies { address: address.clone(), secret: secret.clone(), slots: Mutex::new(slots.collect()) };
    let member = Member { index: 0, listener, leader: Locate::At(address.clone()), address, secret };
    cluster.seat(topology, member, Some(copies))
}

/// A signal that reaches the whole process group must drain the run, not take a worker from it.
fn serve(running: Running) -> Result<(), Error> {
    let signals = Signals::new([SIGINT, SIGTERM]);
    let mut signals =
        signals.map_err(|error| Error::System(format!("cannot listen for signals: {error}")))?;
    let handle = running.handle().clone();
    spawn("signals".to_owned(), move || signals.forever().for_each(|_| handle.stop()))?;
    running.wait().map(drop)
}

#[derive(Default)]
struct Slot {
    child: Option<Child>,
    /// The starts since it was last in a session.
    tries: u32,
}

impl Slot {
    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

pub(super) struct Copies {
    address: String,
    secret: Secret,
    /// For workers 1 and up.
    slots: Mutex<Vec<Slot>>,
}

impl Copies {
    /// Starts a copy for each worker that has none.
    pub(super) fn replenish(&self) -> Result<(), Error> {
        for (slot, index) in self.slots.lock().iter_mut().zip(1..) {
            match slot.child.as_mut().map(Child::try_wait) {
                Some(Ok(None)) => continue,
                // Only one that was killed may do better the next time.
                Some(Ok(Some(status)))
                    if slot.tries > 0 && status.code().is_some() || slot.tries >= TRIES =>
                {
                    return Err(Error::Cluster(format!(
                        "worker {index} ended before it joined the run ({status})"
                    )));
                }
                _ => {}
            }
            let assignment = format!("{index} {} {}", self.address, self.secret.0);
            let child = std::env::current_exe().and_then(|program| {
                Command::new(program).args(std::env::args_os().skip(1)).env(VARIABLE, assignment).spawn()
            });
            slot.child =
                Some(child.map_err(|error| Error::System(format!("cannot start worker {index}: {error}")))?);
            slot.tries += 1;
        }
        Ok(())
    }

    pub(super) fn have_joined(&self) {
        self.slots.lock().iter_mut().for_each(|slot| slot.tries = 0);
    }

    /// Ends a worker that was lost, since it may only be frozen.
    pub(super) fn kill(&self, worker: usize) {
        self.slots.lock()[worker - 1].kill();
    }

    /// Lets the copies that were in the run exit, and ends the rest. None is started after this.
    pub(super) fn dismiss(&self) {
        let deadline = Instant::now() + Duration::from_secs(2);
        for mut slot in std::mem::take(&mut *self.slots.lock()) {
            while slot.tries == 0
                && Instant::now() < deadline
                && slot.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
            {
                std::thread::sleep(Duration::from_micros(500));
            }
            slot.kill();
        }
    }
}
