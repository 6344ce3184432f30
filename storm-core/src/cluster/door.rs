//! A worker's listening socket. It keeps the latest proven connection of each worker and purpose,
//! until a muster takes it; no caller can affect a session that is running.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::handshake::{Credentials, Lane, Purpose};
use crate::Error;
use crate::runtime::threads::spawn;

/// How long a caller has to prove itself, and how many may be doing so.
const HEARING: Duration = Duration::from_secs(5);
const MOST_CALLERS: usize = 512;

pub(super) struct Joiner {
    pub(super) socket: TcpStream,
    pub(super) address: String,
    pub(super) served: Option<u64>,
    pub(super) since: Instant,
}

#[derive(Default)]
pub(super) struct Arrivals {
    pub(super) joiners: BTreeMap<usize, Joiner>,
    /// Each with its session.
    pub(super) links: BTreeMap<(usize, Lane), (u64, TcpStream)>,
    pub(super) closed: bool,
}

#[derive(Default)]
pub(super) struct Hall {
    pub(super) arrivals: Mutex<Arrivals>,
    pub(super) changed: Condvar,
}

pub(super) struct Door {
    pub(super) hall: Arc<Hall>,
    address: SocketAddr,
    porter: Mutex<Option<JoinHandle<()>>>,
}

impl Door {
    pub(super) fn open(listener: TcpListener, credentials: &Arc<Credentials>) -> Result<Self, Error> {
        let address = listener.set_nonblocking(false).and_then(|()| listener.local_addr());
        let address = address.map_err(|error| Error::System(format!("cannot listen: {error}")))?;
        let hall = Arc::<Hall>::default();
        let (inside, credentials) = (Arc::clone(&hall), Arc::clone(credentials));
        let porter = spawn("door".to_owned(), move || {
            for accepted in listener.incoming().take_while(|_| !inside.arrivals.lock().closed) {
                match accepted.and_then(|socket| Ok((socket.peer_addr()?, socket))) {
                    // Each hearing has a reference to the hall.
                    Ok((caller, socket)) if Arc::strong_count(&inside) < MOST_CALLERS => {
                        let (hall, credentials) = (Arc::clone(&inside), Arc::clone(&credentials));
                        drop(spawn("handshake".to_owned(), move || hall.hear(&credentials, socket, caller)));
                    }
                    Ok(_) => {}
                    Err(_) => std::thread::sleep(Duration::from_millis(50)),
                }
            }
        })?;
        Ok(Self { hall, address, porter: Mutex::new(Some(porter)) })
    }

    /// Frees the port, and ends any muster.
    pub(super) fn close(&self) {
        let Some(porter) = self.porter.lock().take() else { return };
        *self.hall.arrivals.lock() = Arrivals { closed: true, ..Arrivals::default() };
        self.hall.changed.notify_all();
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        // Only a caller wakes `accept`.
        if TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_ok() {
            let _ = porter.join();
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.close();
    }
}

impl Hall {
    fn hear(&self, credentials: &Credentials, socket: TcpStream, caller: SocketAddr) {
        let (worker, purpose) = match credentials.answer(&socket, HEARING) {
            Ok(greeting) => greeting,
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return tracing::warn!("refused a worker at {caller}: {error}");
            }
            Err(error) => return tracing::debug!("refused a connection from {caller}: {error}"),
        };
        let arrivals = &mut *self.arrivals.lock();
        match purpose {
            Purpose::Join { address, served } => {
                arrivals.joiners.insert(worker, Joiner { socket, address, served, since: Instant::now() });
            }
            Purpose::Link { session, lane } => drop(arrivals.links.insert((worker, lane), (session, socket))),
        }
        self.changed.notify_all();
    }
}
