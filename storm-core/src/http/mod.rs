//! What the UI and the DRPC server share: a guarded listener, served on a thread of its own.

mod guard;

use std::net::{SocketAddr, TcpListener};
use std::thread::JoinHandle;
use std::time::Duration;

use axum::serve::ListenerExt;
pub(crate) use guard::Guard;
use tokio::sync::watch;

use crate::Error;

/// How long requests that are under way get when a server ends.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Listener {
    socket: TcpListener,
    pub(crate) address: SocketAddr,
    pub(crate) guard: Guard,
}

impl Listener {
    /// Errors call the server `what`, and `advice` says how to give it a token.
    pub(crate) fn bind(
        address: SocketAddr,
        token: Option<&str>,
        what: &str,
        advice: &str,
    ) -> Result<Self, Error> {
        let guard =
            Guard::new(address, token, what, advice).map_err(|mistake| Error::Invalid(vec![mistake]))?;
        let refused = |error| Error::System(format!("cannot listen on {address}: {error}"));
        let socket = TcpListener::bind(address).map_err(refused)?;
        Ok(Self { address: socket.local_addr().map_err(refused)?, socket, guard })
    }

    /// `beside` runs on the server's thread for as long as the server does.
    pub(crate) fn serve(
        self,
        routes: axum::Router,
        beside: impl Future<Output = ()> + Send + 'static,
    ) -> Result<Serving, Error> {
        let address = self.address;
        self.spawn(routes, beside)
            .map_err(|error| Error::System(format!("cannot serve on {address}: {error}")))
    }

    fn spawn(
        self,
        routes: axum::Router,
        beside: impl Future<Output = ()> + Send + 'static,
    ) -> std::io::Result<Serving> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        self.socket.set_nonblocking(true)?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(self.socket)?.tap_io(|stream| drop(stream.set_nodelay(true)))
        };
        let (alive, mut ended) = watch::channel(());
        let mut closing = ended.clone();
        let server = axum::serve(listener, routes)
            .with_graceful_shutdown(async move { drop(closing.changed().await) });
        let thread = std::thread::Builder::new().name("http".to_owned()).spawn(move || {
            runtime.spawn(beside);
            let server = runtime.spawn(server.into_future());
            runtime.block_on(async {
                let _ = ended.changed().await;
                let _ = tokio::time::timeout(GRACE, server).await;
            });
            runtime.shutdown_background();
        })?;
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
