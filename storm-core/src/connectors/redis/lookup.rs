//! A bolt that asks Redis about each tuple, and emits what the reply gives, in the inputs' order.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, ToRedisArgs, ToSingleRedisArg, Value};

use super::Redis;
use super::pipeline::Pipeline;
use crate::{Held, Out, Tuple, bolt};

/// A command whose reply is read as `R`.
#[must_use]
pub struct Query<R> {
    command: Cmd,
    reply: PhantomData<fn() -> R>,
}

impl<R: FromRedisValue> Query<R> {
    /// Any command that has one reply: `Query::<u64>::command("SCARD", key)`.
    pub fn command(name: &str, arguments: impl ToRedisArgs) -> Self {
        Self { command: redis::cmd(name).arg(arguments).take(), reply: PhantomData }
    }
}

impl<V: FromRedisValue> Query<Option<V>> {
    /// A string.
    pub fn get(key: impl ToSingleRedisArg) -> Self {
        Self::command("GET", key)
    }

    /// A field of a hash.
    pub fn hget(key: impl ToSingleRedisArg, field: impl ToSingleRedisArg) -> Self {
        Self::command("HGET", (key, field))
    }
}

impl<V: FromRedisValue> Query<BTreeMap<String, V>> {
    /// A whole hash.
    pub fn hgetall(key: impl ToSingleRedisArg) -> Self {
        Self::command("HGETALL", key)
    }
}

impl Query<bool> {
    /// Whether a set has this member.
    pub fn sismember(key: impl ToSingleRedisArg, member: impl ToSingleRedisArg) -> Self {
        Self::command("SISMEMBER", (key, member))
    }
}

impl<V: FromRedisValue> Query<Vec<V>> {
    /// The members of a set.
    pub fn smembers(key: impl ToSingleRedisArg) -> Self {
        Self::command("SMEMBERS", key)
    }
}

impl Query<Option<f64>> {
    /// The score of a member of a sorted set.
    pub fn zscore(key: impl ToSingleRedisArg, member: impl ToSingleRedisArg) -> Self {
        Self::command("ZSCORE", (key, member))
    }
}

/// Emits the tuples for an input and its reply, or says why the reply cannot be read.
type Answer<I, O> = Box<dyn FnMut(I, Value, &mut dyn FnMut(O)) -> Result<(), String>>;

/// Looks up each tuple of a stream of `I`, and emits tuples of `O`. [`Redis::lookup`] makes one.
pub struct RedisLookup<I, O> {
    ask: Box<dyn FnMut(&I) -> Cmd>,
    answer: Answer<I, O>,
    pipeline: Pipeline<I>,
}

impl Redis {
    /// A bolt that runs the query which `ask` gives for each input, and emits what `answer` makes of
    /// the reply: an `Option` or a `Vec` of tuples. Inputs wait for their replies, so `I` owns its
    /// fields: it has `String` for `&str`.
    pub fn lookup<I, O, R, A>(
        &self,
        mut ask: impl FnMut(&I) -> Query<R> + 'static,
        mut answer: impl FnMut(I, R) -> A + 'static,
    ) -> RedisLookup<I, O>
    where
        I: for<'a> Tuple<At<'a> = I>,
        O: Tuple,
        R: FromRedisValue,
        A: IntoIterator<Item = O>,
    {
        RedisLookup {
            ask: Box::new(move |input| ask(input).command),
            answer: Box::new(move |input, reply, emit| {
                let reply = R::from_redis_value(reply).map_err(|error| error.to_string())?;
                answer(input, reply).into_iter().for_each(emit);
                Ok(())
            }),
            pipeline: Pipeline::new(self),
        }
    }
}

impl<I: for<'a> Tuple<At<'a> = I> + 'static, O: Tuple + 'static> RedisLookup<I, O> {
    fn settle<'a>(answer: &'a mut Answer<I, O>, out: &'a mut Out<Self>) -> impl FnMut(Held, I, &mut [Value]) {
        move |held, input, replies| {
            let mut anchored = out.anchored_to([&held]);
            let answered = answer(input, std::mem::take(&mut replies[0]), &mut |tuple| anchored.emit(tuple));
            drop(anchored);
            match answered {
                Ok(()) => held.ack(),
                Err(problem) => held.fail(format_args!("the reply from Redis cannot be read: {problem}")),
            }
        }
    }
}

#[bolt(emits(O), stateless)]
impl<I: for<'a> Tuple<At<'a> = I> + 'static, O: Tuple + 'static> RedisLookup<I, O> {
    fn prepare(&mut self) -> Result<(), String> {
        self.pipeline.connect()
    }

    fn execute(&mut self, #[whole] tuple: I::At<'_>, input: Held, out: &mut Out<Self>) {
        self.pipeline.commands().push(&(self.ask)(&tuple));
        if self.pipeline.push(input, tuple) {
            out.extend_timeout(self.pipeline.longest_wait());
            self.pipeline.advance(Self::settle(&mut self.answer, out));
        }
        out.wake_after(Duration::ZERO);
    }

    fn wake(&mut self, out: &mut Out<Self>) {
        if self.pipeline.skip_wake() {
            return out.wake_after(Duration::ZERO);
        }
        self.pipeline.drain(Self::settle(&mut self.answer, out));
    }
}
