//! A server's address, and a connection to it that can be made again. No message holds a password.

use std::fmt;
use std::time::Duration;

use redis::{Client, Connection, ErrorKind, RedisError, RedisResult};

/// How long a connection or a reply may take before the server is taken to be gone.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait between tries to connect again.
pub(super) const PAUSE: Duration = Duration::from_millis(100);

/// A Redis server, from which spouts and bolts are made. It connects only when they open.
#[derive(Clone)]
#[must_use]
pub struct Redis {
    client: Result<Client, String>,
    pub(super) depth: usize,
    pub(super) patience: Duration,
}

impl Redis {
    /// `url` is `redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]` or `unix:///PATH`.
    pub fn new(url: &str) -> Self {
        let client = Client::open(url).map_err(|error| format!("its Redis URL cannot be used: {error}"));
        Self { client, depth: 256, patience: Duration::from_secs(60) }
    }

    /// How many commands a bolt sends before it needs their replies. The default is 256.
    pub fn pipeline_depth(self, commands: usize) -> Self {
        Self { depth: commands.max(1), ..self }
    }

    /// How long a bolt tries to reconnect before its inputs fail. The default is a minute.
    pub fn reconnect_for(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Says where something happened.
    pub(super) fn explain(&self, problem: impl fmt::Display) -> String {
        match &self.client {
            Ok(client) => format!("Redis at {}: {problem}", client.get_connection_info().addr()),
            Err(_) => problem.to_string(),
        }
    }

    /// Connects for the first time, which is tried once.
    pub(super) fn link(&self) -> Result<Link, String> {
        let mut link = Link { client: self.client.clone()?, connection: None };
        link.connection().map_err(|error| self.explain(error))?;
        Ok(link)
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.client.as_ref().map(|client| client.get_connection_info().addr().to_string());
        f.debug_struct("Redis").field("address", &address).finish_non_exhaustive()
    }
}

pub(super) struct Link {
    client: Client,
    connection: Option<Connection>,
}

impl Link {
    /// The connection, made anew if there is none.
    pub(super) fn connection(&mut self) -> RedisResult<&mut Connection> {
        match &mut self.connection {
            Some(connection) => Ok(connection),
            none => {
                let mut connection = self.client.get_connection_with_timeout(CONNECT_TIMEOUT)?;
                connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
                connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
                // This shows a missing password, and a server that is still loading its data.
                redis::cmd("PING").exec(&mut connection)?;
                Ok(none.insert(connection))
            }
        }
    }

    pub(super) fn disconnect(&mut self) {
        self.connection = None;
    }
}

/// Whether the server is away or not ready, rather than refusing the command.
pub(super) fn is_outage(error: &RedisError) -> bool {
    matches!(error.kind(), ErrorKind::Io | ErrorKind::Parse) || error.code().is_some_and(means_outage)
}

pub(super) fn means_outage(code: &str) -> bool {
    matches!(code, "LOADING" | "BUSY" | "READONLY" | "MASTERDOWN" | "TRYAGAIN")
}
