//! A running topology over HTTP: a live page, metrics, a health check and Storm's verbs.
//!
//! The command line's `--ui` does this for you. From code:
//!
//! ```no_run
//! # fn main() -> Result<(), storm_core::Error> {
//! # let topology: storm_core::Topology = unimplemented!();
//! let ui = storm_core::ui::Ui::bind(([127, 0, 0, 1], 8080), None)?;
//! let running = topology.start()?;
//! let _serving = ui.serve(running.handle())?;
//! running.wait()?;
//! # Ok(()) }
//! ```
//!
//! The server has one thread of its own, and only reads what executors publish anyway.

mod guard;
mod live;
mod routes;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::watch;

use crate::{Error, Handle};
use guard::Guard;
use live::Watcher;

/// How long answers that are under way get to finish when the server ends.
const GRACE: Duration = Duration::from_secs(1);

/// An address that is bound and not yet served. Binding comes first, so that a port which is taken
/// is found before any tuple flows.
#[derive(Debug)]
#[must_use = "call `serve`"]
pub struct Ui {
    listener: TcpListener,
    address: SocketAddr,
    guard: Guard,
}

impl Ui {
    /// Listens on `address`, where port 0 picks a free one. With a `token`, every request must have
    /// the header `Authorization: Bearer TOKEN`.
    ///
    /// # Errors
    /// The address is not loopback and there is no token, the token is empty or not printable
    /// ASCII, or the address cannot be bound.
    pub fn bind(address: impl Into<SocketAddr>, token: Option<&str>) -> Result<Self, Error> {
        let address = address.into();
        let guard = Guard::new(address, token).map_err(|mistake| Error::Invalid(vec![mistake]))?;
        let refused = |error| Error::System(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).map_err(refused)?;
        Ok(Self { address: listener.local_addr().map_err(refused)?, listener, guard })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves a run until the result is dropped.
    ///
    /// # Errors
    /// The operating system refuses a thread or the like.
    pub fn serve(self, run: &Handle) -> Result<Serving, Error> {
        self.spawn(run).map_err(|error| Error::System(format!("cannot start the UI: {error}")))
    }

    fn spawn(self, run: &Handle) -> std::io::Result<Serving> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        self.listener.set_nonblocking(true)?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(self.listener)?
        };
        let (watcher, (alive, mut ended)) = (Arc::new(Watcher::new(run.clone())), watch::channel(()));
        let mut closing = ended.clone();
        let server = axum::serve(listener, routes::all(Arc::clone(&watcher), self.guard))
            .with_graceful_shutdown(async move { drop(closing.changed().await) });
        let thread = std::thread::Builder::new().name("ui".to_owned()).spawn(move || {
            runtime.spawn(async move { watcher.keep_history().await });
            let server = runtime.spawn(server.into_future());
            runtime.block_on(async {
                let _ = ended.changed().await;
                let _ = tokio::time::timeout(GRACE, server).await;
            });
            runtime.shutdown_background();
        })?;
        tracing::info!("the UI is at http://{}", self.address);
        Ok(Serving(Some((alive, thread))))
    }
}

/// A server that is running. Dropping it closes its port.
#[derive(Debug)]
#[must_use = "dropping it ends the server"]
pub struct Serving(Option<(watch::Sender<()>, JoinHandle<()>)>);

impl Drop for Serving {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            let _ = thread.join();
        }
    }
}
