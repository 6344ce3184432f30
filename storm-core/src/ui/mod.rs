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

mod live;
mod routes;

use std::net::SocketAddr;
use std::sync::Arc;

use crate::http::Listener;
pub use crate::http::Serving;
use crate::{Error, Handle};
use live::Watcher;

/// An address that is bound and not yet served. Binding comes first, so that a port which is taken
/// is found before any tuple flows.
#[derive(Debug)]
#[must_use = "call `serve`"]
pub struct Ui(Listener);

impl Ui {
    /// Listens on `address`, where port 0 picks a free one. With a `token`, every request must have
    /// the header `Authorization: Bearer TOKEN`.
    ///
    /// # Errors
    /// The address is not loopback and there is no token, the token is empty or not printable
    /// ASCII, or the address cannot be bound.
    pub fn bind(address: impl Into<SocketAddr>, token: Option<&str>) -> Result<Self, Error> {
        Listener::bind(address.into(), token, "the UI", "set STORM_UI_TOKEN or --ui-token").map(Self)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// Serves a run until the result is dropped.
    ///
    /// # Errors
    /// The operating system refuses a thread or the like.
    pub fn serve(self, run: &Handle) -> Result<Serving, Error> {
        let watcher = Arc::new(Watcher::new(run.clone()));
        tracing::info!("the UI is at http://{}", self.address());
        let routes = routes::all(Arc::clone(&watcher), self.0.guard.clone());
        self.0.serve(routes, async move { watcher.keep_history().await })
    }
}
