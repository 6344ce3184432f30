//! A Redis server of one test's own, used with the redis crate alone.

use redis::{FromRedisValue, ToRedisArgs};
use storm_core::connectors::redis::Redis;

use super::Server;

pub struct Database {
    pub server: Server,
}

impl Database {
    pub fn start() -> Self {
        Self { server: Server::start("redis") }
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.server.address())
    }

    pub fn redis(&self) -> Redis {
        Redis::new(&self.url())
    }

    fn connect(&self) -> redis::Connection {
        redis::Client::open(self.url()).unwrap().get_connection().unwrap()
    }

    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, name: &str, arguments: impl ToRedisArgs) -> T {
        redis::cmd(name).arg(arguments).query(&mut self.connect()).unwrap()
    }

    /// Runs a command once for each of `values`, which is its last argument.
    pub fn each(&self, command: &[&str], values: impl IntoIterator<Item = impl ToRedisArgs>) {
        let mut commands = redis::pipe();
        for value in values {
            commands.cmd(command[0]).arg(&command[1..]).arg(value);
        }
        commands.exec(&mut self.connect()).unwrap();
    }

    pub fn add(&self, stream: &str, values: impl IntoIterator<Item = impl ToRedisArgs>) {
        self.each(&["XADD", stream, "*", "value"], values);
    }

    /// How many entries the group has been given and has not acked.
    pub fn pending(&self, stream: &str, group: &str) -> usize {
        self.ask::<Vec<redis::Value>>("XPENDING", (stream, group, "-", "+", 1_000_000)).len()
    }
}
