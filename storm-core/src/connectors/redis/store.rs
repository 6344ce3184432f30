//! A sink that turns each tuple into Redis commands, and acks it when all have succeeded.

use std::time::Duration;

use redis::{Cmd, ToRedisArgs, ToSingleRedisArg};

use super::Redis;
use super::pipeline::{Commands, Pipeline};
use crate::{Held, Out, Tuple, bolt};

/// The commands for one tuple. Each argument is text, bytes or a number, and is sent as data.
pub struct Writes<'a> {
    commands: &'a mut Commands,
    scratch: &'a mut Cmd,
}

impl Writes<'_> {
    /// Sets a string.
    pub fn set(&mut self, key: impl ToSingleRedisArg, value: impl ToSingleRedisArg) -> &mut Self {
        self.command("SET", (key, value))
    }

    /// Sets a field of a hash.
    pub fn hset(
        &mut self,
        key: impl ToSingleRedisArg,
        field: impl ToSingleRedisArg,
        value: impl ToSingleRedisArg,
    ) -> &mut Self {
        self.command("HSET", (key, field, value))
    }

    /// Adds a member to a set.
    pub fn sadd(&mut self, key: impl ToSingleRedisArg, member: impl ToSingleRedisArg) -> &mut Self {
        self.command("SADD", (key, member))
    }

    /// Sets the score of a member of a sorted set.
    pub fn zadd(
        &mut self,
        key: impl ToSingleRedisArg,
        member: impl ToSingleRedisArg,
        score: impl ToSingleRedisArg,
    ) -> &mut Self {
        self.command("ZADD", (key, score, member))
    }

    /// Has a key deleted after `time`.
    pub fn expire(&mut self, key: impl ToSingleRedisArg, time: Duration) -> &mut Self {
        self.command("PEXPIRE", (key, time.as_millis()))
    }

    /// Any command that has one reply: `command("RPUSH", (key, value))`. After a lost connection or
    /// a replay it runs again, so one such as `INCR` can count twice.
    #[inline]
    pub fn command(&mut self, name: &str, arguments: impl ToRedisArgs) -> &mut Self {
        self.scratch.clear();
        self.commands.push(self.scratch.arg(name).arg(arguments));
        self
    }
}

type Write<T> = Box<dyn FnMut(&<T as Tuple>::At<'_>, &mut Writes<'_>)>;

/// Writes each tuple of a stream of `T` to Redis. [`Redis::store`] makes one.
pub struct RedisStore<T: Tuple> {
    write: Write<T>,
    scratch: Cmd,
    pipeline: Pipeline<()>,
}

impl Redis {
    /// A sink that runs the commands which `write` gives for each tuple.
    pub fn store<T: Tuple + 'static>(
        &self,
        mut write: impl for<'w, 'c> FnMut(&T::At<'_>, &'w mut Writes<'c>) -> &'w mut Writes<'c> + 'static,
    ) -> RedisStore<T> {
        let write: Write<T> = Box::new(move |tuple, writes| {
            write(tuple, writes);
        });
        RedisStore { write, scratch: Cmd::new(), pipeline: Pipeline::new(self) }
    }
}

#[bolt(stateless)]
impl<T: Tuple + 'static> RedisStore<T> {
    fn prepare(&mut self) -> Result<(), String> {
        self.pipeline.connect()
    }

    fn execute(&mut self, #[whole] tuple: T::At<'_>, input: Held, out: &mut Out<Self>) {
        (self.write)(&tuple, &mut Writes { commands: self.pipeline.commands(), scratch: &mut self.scratch });
        if self.pipeline.push(input, ()) {
            out.extend_timeout(self.pipeline.longest_wait());
            self.pipeline.advance(|input, (), _| input.ack());
        }
        out.wake_after(Duration::ZERO);
    }

    fn wake(&mut self, out: &mut Out<Self>) {
        if self.pipeline.skip_wake() {
            return out.wake_after(Duration::ZERO);
        }
        self.pipeline.drain(|input, (), _| input.ack());
    }
}
