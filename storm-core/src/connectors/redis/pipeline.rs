//! A bolt's commands, sent in batches: one is filled while the server works on the one before.
//!
//! A batch leaves once the first reply to the one before has come, so the server does not wait while
//! the rest are read. If they do not all come, both are sent again, in order, on a new connection.

use std::time::{Duration, Instant};

use redis::{Cmd, RedisError, RedisResult, Value};

use super::Redis;
use super::link::{self, Link, PAUSE};
use crate::Held;

/// A batch leaves at this size, however few its commands.
const MOST_BYTES: usize = 1 << 20;

/// Commands in wire form.
#[derive(Default)]
pub(super) struct Commands {
    bytes: Vec<u8>,
    count: usize,
}

impl Commands {
    #[inline]
    pub(super) fn push(&mut self, command: &Cmd) {
        command.write_packed_command(&mut self.bytes);
        self.count += 1;
    }
}

struct Batch<P> {
    commands: Commands,
    /// Each with what its bolt keeps for it, and the number of commands up to the end of its own.
    inputs: Vec<(Held, P, usize)>,
    /// It went out on the present connection.
    is_out: bool,
}

impl<P> Default for Batch<P> {
    fn default() -> Self {
        Self { commands: Commands::default(), inputs: Vec::new(), is_out: false }
    }
}

impl<P> Batch<P> {
    fn send(&mut self, link: &mut Option<Link>) -> RedisResult<()> {
        if self.commands.count > 0 && !self.is_out {
            connection(link)?.send_packed_command(&self.commands.bytes)?;
            self.is_out = true;
        }
        Ok(())
    }
}

pub(super) struct Pipeline<P> {
    redis: Redis,
    link: Option<Link>,
    filling: Batch<P>,
    sent: Batch<P>,
    replies: Vec<Value>,
    /// A busy bolt is woken after each run of inputs and before the next. Waiting for every reply
    /// then would leave the server idle.
    wakes_to_skip: u8,
}

impl<P> Pipeline<P> {
    pub(super) fn new(redis: &Redis) -> Self {
        let (filling, sent) = Default::default();
        Self { redis: redis.clone(), link: None, filling, sent, replies: Vec::new(), wakes_to_skip: 0 }
    }

    /// How long it may wait for a server that is away. That is not the tuples' fault.
    pub(super) fn longest_wait(&self) -> Duration {
        self.redis.patience.saturating_add(Duration::from_secs(30))
    }

    pub(super) fn connect(&mut self) -> Result<(), String> {
        self.link = Some(self.redis.link()?);
        Ok(())
    }

    pub(super) fn commands(&mut self) -> &mut Commands {
        &mut self.filling.commands
    }

    /// Ends an input's commands, and says whether the batch is full.
    #[inline]
    pub(super) fn push(&mut self, input: Held, kept: P) -> bool {
        let Batch { commands, inputs, .. } = &mut self.filling;
        inputs.push((input, kept, commands.count));
        self.wakes_to_skip = if self.sent.is_out { 2 } else { 0 };
        commands.count.max(inputs.len()) >= self.redis.depth || commands.bytes.len() >= MOST_BYTES
    }

    /// Takes the replies to the batch that is out, and sends the next. Inputs whose commands were
    /// refused fail, and the others go to `settle` with their replies.
    pub(super) fn advance(&mut self, mut settle: impl FnMut(Held, P, &mut [Value])) {
        let received = self.receive();
        std::mem::swap(&mut self.filling, &mut self.sent);
        if received.is_ok() && self.sent.send(&mut self.link).is_err() {
            self.disconnect();
        }
        let Batch { commands, inputs, is_out } = &mut self.filling;
        commands.bytes.clear();
        (commands.count, *is_out) = (0, false);
        let mut start = 0;
        for (input, kept, end) in inputs.drain(..) {
            let replies =
                received.as_ref().map(|()| &mut self.replies[std::mem::replace(&mut start, end)..end]);
            match replies {
                Err(error) => input.fail(self.redis.explain(error)),
                Ok(replies) => match replies.iter().find_map(refusal) {
                    Some(error) => input.fail(self.redis.explain(error)),
                    None => settle(input, kept, replies),
                },
            }
        }
    }

    /// Counts a bolt's `wake`, and says whether it should ask for another rather than
    /// [`drain`](Self::drain), since more inputs may come at once.
    pub(super) fn skip_wake(&mut self) -> bool {
        self.wakes_to_skip.checked_sub(1).inspect(|&left| self.wakes_to_skip = left).is_some()
    }

    /// Settles every input.
    pub(super) fn drain(&mut self, mut settle: impl FnMut(Held, P, &mut [Value])) {
        while !(self.filling.inputs.is_empty() && self.sent.inputs.is_empty()) {
            self.advance(&mut settle);
        }
    }

    fn disconnect(&mut self) {
        self.link.iter_mut().for_each(Link::disconnect);
        (self.sent.is_out, self.filling.is_out) = (false, false);
    }

    fn receive(&mut self) -> RedisResult<()> {
        let mut since = None;
        loop {
            let Err(error) = self.try_receive() else { return Ok(()) };
            self.disconnect();
            let since = *since.get_or_insert_with(|| {
                tracing::warn!("reconnecting: {}", self.redis.explain(&error));
                let waiting = self.sent.inputs.iter().chain(&self.filling.inputs);
                waiting.for_each(|(input, ..)| input.extend(self.longest_wait()));
                Instant::now()
            });
            if !link::is_outage(&error) || since.elapsed() >= self.redis.patience {
                return Err(error);
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn try_receive(&mut self) -> RedisResult<()> {
        self.replies.clear();
        self.sent.send(&mut self.link)?;
        for _ in 0..self.sent.commands.count {
            match connection(&mut self.link)?.recv_response()? {
                Value::ServerError(error) if link::means_outage(error.code()) => return Err(error.into()),
                reply => self.replies.push(reply),
            }
            self.filling.send(&mut self.link)?;
        }
        Ok(())
    }
}

fn connection(link: &mut Option<Link>) -> RedisResult<&mut redis::Connection> {
    link.as_mut().expect("a bolt is prepared before it executes").connection()
}

fn refusal(reply: &Value) -> Option<RedisError> {
    if let Value::ServerError(error) = reply { Some(error.clone().into()) } else { None }
}
