//! One generation's links to all other workers. Dropping it cuts them, and with them goes all that
//! they have yet to say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::handshake::Lane;
use super::link::{Link, News};
use super::message::Note;
use super::muster::{Mesh, Seat};
use crate::Error;
use crate::runtime::generation::Run;
use crate::runtime::remote::Remote;
use crate::runtime::threads::spawn;

pub(super) struct Session {
    /// By worker.
    pub(super) links: BTreeMap<usize, Arc<Link>>,
    pub(super) news: Receiver<News>,
    addresses: Vec<String>,
    /// The heartbeat lasts as long as this. It has a thread of its own, which nothing can delay.
    _alive: Sender<()>,
}

impl Session {
    /// Opens the links, and has the run's next generation use them.
    pub(super) fn open(seat: &Seat, run: &Run, mesh: Mesh) -> Result<Self, Error> {
        let ((sender, news), (alive, ended)) =
            (crossbeam_channel::unbounded(), crossbeam_channel::bounded(0));
        let Mesh { mut sockets, addresses, .. } = mesh;
        let mut session = Self { links: BTreeMap::new(), news, addresses, _alive: alive };
        for worker in 0..seat.credentials.workers {
            if let [Some(control), Some(data)] =
                [Lane::Control, Lane::Data].map(|lane| sockets.remove(&(worker, lane)))
            {
                let link = Link::open(worker, [control, data], seat.silence, (&sender, &seat.bell));
                let link =
                    link.map_err(|error| Error::System(format!("cannot link to worker {worker}: {error}")))?;
                run.remotes.lock()[worker] = Some(Arc::clone(&link) as Arc<dyn Remote>);
                session.links.insert(worker, link);
            }
        }
        let (links, period) = (session.links.clone(), (seat.silence / 8).min(Duration::from_millis(250)));
        spawn("heartbeat".to_owned(), move || {
            while ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                links.values().for_each(|link| link.beat());
            }
        })?;
        Ok(session)
    }

    pub(super) fn tell_all(&self, note: impl Fn() -> Note) {
        self.links.values().for_each(|link| link.note(note()));
    }

    /// Says that a worker was lost, and why.
    pub(super) fn loss(&self, worker: usize, why: &str) -> String {
        format!("worker {worker} at {} was lost: {why}", self.addresses[worker])
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.links.values().for_each(|link| link.cut());
    }
}
