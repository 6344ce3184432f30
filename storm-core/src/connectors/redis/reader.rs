//! The thread that reads a stream for a spout task, and acks there what the spout has finished.
//!
//! It keeps the entries that it holds from looking idle, however slow the topology, so only a dead
//! consumer's are claimed. It never hands over an entry that it holds already.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, RedisError, RedisResult, Value, cmd};

use super::Source;
use super::link::{self, Link, PAUSE};
use super::source::VALUE;
use crate::Context;
use crate::connectors::remote::{Background, CLOSE_TIMEOUT, Marks, token};

/// How many entries one command reads or names, and how many such batches may wait for the spout.
const BATCH: usize = 512;
const QUEUE: usize = 4;
/// The longest that the reader waits for entries before it looks for acks.
const STEP: Duration = Duration::from_millis(100);

/// Moves items from a list to a stream. They leave the list last, so an error loses none.
const TAKE: &str = "local items = redis.call('LRANGE', KEYS[1], 0, ARGV[1] - 1)
for _, item in ipairs(items) do redis.call('XADD', KEYS[2], '*', ARGV[2], item) end
redis.call('LTRIM', KEYS[1], #items, -1)
return #items";
/// Claims idle entries, but none from the tasks of this run, which are alive however long an outage
/// has kept them silent. It also removes consumers that are silent and hold nothing.
const CLAIM: &str = "local stream, group, run, task = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local tasks, silence, most, claimed = tonumber(ARGV[4]), ARGV[5], ARGV[6], {}
for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
  local name, holds, idle = consumer[2], consumer[4], consumer[6]
  local prefix, index = name:match('^(.*)%-(%d+)$')
  if prefix ~= run or tonumber(index) >= tasks then
    for _, held in ipairs(redis.call('XPENDING', stream, group, 'IDLE', silence, '-', '+', most, name)) do
      local entry = redis.call('XCLAIM', stream, group, run .. '-' .. task, 0, held[1])[1]
      claimed[#claimed + 1] = entry or {held[1], false}
    end
    if #claimed > 0 then break end
    if holds == 0 and idle >= tonumber(silence) then redis.call('XGROUP', 'DELCONSUMER', stream, group, name) end
  end
end
return claimed";

/// An entry's id, and its fields unless it has been deleted.
pub(super) type Raw = (String, Option<Vec<(Vec<u8>, Vec<u8>)>>);

/// What a spout and its reader share.
#[derive(Default)]
pub(super) struct Shared {
    /// The ids that the spout has finished, until Redis has confirmed their ack.
    pub(super) finished: Mutex<Vec<String>>,
    /// The owner's mark, once a durable checkpoint holds it.
    pub(super) mark: Mutex<Option<i64>>,
    /// Entries may be read: every task has opened, and so acked what its checkpoint covers.
    pub(super) active: AtomicBool,
    /// Redis is answering, and had no more to give.
    pub(super) caught_up: AtomicBool,
}

/// The spout's end of a reader.
pub(super) struct Feed {
    pub(super) batches: Receiver<Result<Vec<Raw>, String>>,
    pub(super) shared: Arc<Shared>,
    pub(super) thread: Background,
}

enum Problem {
    Redis(RedisError),
    Refused(String),
}

impl From<RedisError> for Problem {
    fn from(error: RedisError) -> Self {
        Self::Redis(error)
    }
}

struct Reader {
    source: Source,
    link: Link,
    /// What the consumer names of all tasks begin with, and this task's.
    run: String,
    consumer: String,
    task: Context,
    marks: Marks,
    has_opened: bool,
    /// The ids handed to the spout whose ack is not confirmed.
    held: BTreeSet<String>,
    /// How far it has read again what Redis has pending under its name, until it has read all.
    rereading: Option<String>,
    /// Dead consumers may have entries.
    claiming: bool,
    next_upkeep: Instant,
    shared: Arc<Shared>,
    batches: Sender<Result<Vec<Raw>, String>>,
}

/// Connects, acks the `covered` entries, and starts reading.
pub(super) fn spawn(
    source: &Source,
    task: &Context,
    marks: Marks,
    covered: &[String],
) -> Result<Feed, String> {
    let name = source.consumer.clone().unwrap_or_else(|| {
        let name = format!("{}-{}", task.topology(), task.component());
        // With checkpoints there is no other copy.
        if task.checkpoints() { name } else { format!("{name}-{:016x}", token()) }
    });
    let (batches, inbox) = crossbeam_channel::bounded(QUEUE + 1);
    let shared = Arc::<Shared>::default();
    let mut reader = Reader {
        source: source.clone(),
        link: source.redis.link()?,
        consumer: format!("{name}-{}", task.index()),
        run: name,
        task: task.clone(),
        marks,
        has_opened: false,
        held: BTreeSet::new(),
        rereading: None,
        claiming: false,
        next_upkeep: Instant::now(),
        shared: Arc::clone(&shared),
        batches,
    };
    let joined = reader.join().and_then(|()| Ok(reader.acknowledge(covered)?));
    joined.map_err(|problem| reader.explain(problem))?;
    reader.has_opened = true;
    let thread = Background::spawn(task, move |closing| reader.run(closing))?;
    Ok(Feed { batches: inbox, shared, thread })
}

impl Reader {
    fn run(mut self, closing: &AtomicBool) {
        let (mut joined, mut deadline) = (true, None);
        loop {
            let last = closing.load(Relaxed);
            let rejoined = if joined { Ok(()) } else { self.join() };
            match rejoined.and_then(|()| if last { self.leave() } else { self.step() }) {
                Ok(()) if last => return,
                Ok(()) => joined = true,
                // A server that restarts without its data has lost the group too.
                Err(Problem::Redis(error))
                    if link::is_outage(&error) || matches!(error.code(), Some("NOGROUP" | "UNBLOCKED")) =>
                {
                    if std::mem::take(&mut joined) {
                        tracing::warn!("reconnecting: {}", self.source.redis.explain(error));
                    }
                    self.link.disconnect();
                    self.set_caught_up(false);
                    if last && Instant::now() >= *deadline.get_or_insert(Instant::now() + CLOSE_TIMEOUT) {
                        return;
                    }
                    std::thread::sleep(PAUSE);
                }
                Err(problem) => {
                    // There is always room for this, unless the spout has gone.
                    let _ = self.batches.try_send(Err(self.explain(problem)));
                    return;
                }
            }
        }
    }

    fn explain(&self, problem: Problem) -> String {
        let key = self.source.list.as_ref().unwrap_or(&self.source.stream);
        self.source.redis.explain(match problem {
            Problem::Redis(error) => format!("`{key}` cannot be read: {error}"),
            Problem::Refused(reason) => format!("{reason}. To disown it, delete the key `{}`", self.owners()),
        })
    }

    fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        command.query(self.link.connection()?)
    }

    /// A command whose first arguments are the stream and the group.
    fn on_group(&self, name: &str) -> Cmd {
        cmd(name).arg(&self.source.stream).arg(&self.source.group).take()
    }

    /// The hash of the marks that own the group, by task.
    fn owners(&self) -> String {
        format!("{}:owner:{}", self.source.stream, self.source.group)
    }

    fn check_owners(&mut self) -> Result<(), Problem> {
        // Until a first resume, a task does not know the marks that the other tasks of its run leave.
        let marks: Vec<i64> = if self.has_opened && self.task.checkpoints() {
            self.query::<Option<i64>>(cmd("HGET").arg((self.owners(), self.task.index())))?
                .into_iter()
                .collect()
        } else {
            self.query(cmd("HVALS").arg(self.owners()))?
        };
        marks
            .into_iter()
            .try_for_each(|mark| self.marks.check(mark, &self.source.group))
            .map_err(Problem::Refused)
    }

    fn join(&mut self) -> Result<(), Problem> {
        self.check_owners()?;
        let Source { stream, group, .. } = &self.source;
        match self.query::<()>(&cmd("XGROUP").arg(("CREATE", stream, group, 0, "MKSTREAM")).take()) {
            Err(error) if error.code() != Some("BUSYGROUP") => return Err(error.into()),
            // A reply may have been lost with the last connection.
            _ => self.rereading = Some("0".to_owned()),
        }
        Ok(())
    }

    fn step(&mut self) -> Result<(), Problem> {
        self.confirm()?;
        if Instant::now() >= self.next_upkeep {
            self.upkeep()?;
        }
        if self.batches.len() >= QUEUE || !self.shared.active.load(Relaxed) {
            self.set_caught_up(false);
            // The spout unparks it when it takes a batch.
            std::thread::park_timeout(STEP);
            return Ok(());
        }
        let mut entries = match (self.rereading.clone(), self.claiming) {
            (Some(after), _) => {
                let entries = self.read(&after, None)?;
                self.rereading = entries.last().map(|(id, _)| id.clone());
                entries
            }
            (None, true) => self.claim()?,
            (None, false) => self.read_new()?,
        };
        entries.retain(|(id, _)| self.held.insert(id.clone()));
        if !entries.is_empty() {
            self.set_caught_up(false);
            // There is room, unless the spout has gone.
            let _ = self.batches.try_send(Ok(entries));
            self.task.waker().wake_by_ref();
        }
        Ok(())
    }

    fn set_caught_up(&self, caught_up: bool) {
        if self.shared.caught_up.swap(caught_up, Relaxed) != caught_up {
            self.task.waker().wake_by_ref();
        }
    }

    fn read(&mut self, after: &str, wait: Option<Duration>) -> RedisResult<Vec<Raw>> {
        let mut command = cmd("XREADGROUP");
        command.arg(("GROUP", &self.source.group, &self.consumer, "COUNT", BATCH));
        command.arg(wait.map(|wait| ("BLOCK", wait.as_millis()))).arg((
            "STREAMS",
            &self.source.stream,
            after,
        ));
        // One pair of the stream's name and its entries: in a map, or with the older protocol a list.
        let pair = match self.query(&command)? {
            Value::Map(mut streams) => streams.pop().map(|(_, entries)| entries),
            streams => Vec::<Vec<Value>>::from_redis_value(streams)?.pop().and_then(|mut pair| pair.pop()),
        };
        entries(pair.unwrap_or_default())
    }

    fn read_new(&mut self) -> RedisResult<Vec<Raw>> {
        let Some(list) = self.source.list.clone() else {
            let entries = self.read(">", Some(STEP))?;
            self.set_caught_up(entries.is_empty());
            return Ok(entries);
        };
        let entries = self.read(">", None)?;
        let take = cmd("EVAL").arg((TAKE, 2, &list, &self.source.stream, BATCH, VALUE)).take();
        if entries.is_empty() && self.query::<usize>(&take)? == 0 {
            self.set_caught_up(true);
            // Moving an item to where it is waits for one without taking it.
            self.query::<()>(cmd("BLMOVE").arg((&list, &list, "LEFT", "LEFT", STEP.as_secs_f64())))?;
        }
        Ok(entries)
    }

    fn claim(&mut self) -> RedisResult<Vec<Raw>> {
        let mut command = cmd("EVAL");
        command.arg((CLAIM, 1, &self.source.stream, &self.source.group, &self.run));
        command.arg((self.task.index(), self.task.count(), self.source.claim_after.as_millis(), BATCH));
        let claimed = entries(self.query(&command)?)?;
        self.claiming = !claimed.is_empty();
        Ok(claimed)
    }

    fn upkeep(&mut self) -> Result<(), Problem> {
        self.check_owners()?;
        // With checkpoints there is nobody else to claim them.
        if !self.task.checkpoints() {
            self.set_idle(Duration::ZERO)?;
        }
        self.claiming = true;
        if self.task.index() == 0 {
            let lag = self.lag()?;
            self.task.source_lag().set(lag.unwrap_or(f64::NAN));
        }
        self.next_upkeep = Instant::now() + (self.source.claim_after / 4).clamp(STEP, Duration::from_secs(5));
        Ok(())
    }

    /// How many entries the group has yet to be given, if Redis knows.
    fn lag(&mut self) -> RedisResult<Option<f64>> {
        if let Some(list) = self.source.list.clone() {
            return self.query(cmd("LLEN").arg(list));
        }
        let groups: Vec<BTreeMap<String, Option<String>>> =
            self.query(&cmd("XINFO").arg(("GROUPS", &self.source.stream)).take())?;
        let own = groups.iter().find(|group| group.get("name") == Some(&Some(self.source.group.clone())));
        Ok(own.and_then(|group| group.get("lag")?.as_ref()?.parse().ok()))
    }

    /// Says how long the entries that it holds have been idle.
    fn set_idle(&mut self, idle: Duration) -> RedisResult<()> {
        let held: Vec<_> = self.held.iter().collect();
        for ids in held.chunks(BATCH) {
            let mut command = self.on_group("XCLAIM");
            command.arg((&self.consumer, 0)).arg(ids).arg(("IDLE", idle.as_millis(), "JUSTID"));
            command.exec(self.link.connection()?)?;
        }
        Ok(())
    }

    fn acknowledge(&mut self, ids: &[String]) -> RedisResult<()> {
        for ids in ids.chunks(BATCH) {
            let mut commands = redis::pipe();
            commands.add_command(self.on_group("XACK")).arg(ids);
            if self.source.list.is_some() {
                commands.atomic().cmd("XDEL").arg(&self.source.stream).arg(ids);
            }
            commands.exec(self.link.connection()?)?;
        }
        Ok(())
    }

    /// Acks what the spout has finished, once it is sure that the group is its own.
    fn confirm(&mut self) -> Result<(), Problem> {
        let finished = self.shared.finished.lock().clone();
        if finished.is_empty() {
            return Ok(());
        }
        let mark = *self.shared.mark.lock();
        if let Some(mark) = mark {
            self.query::<()>(cmd("HSETNX").arg((self.owners(), self.task.index(), mark)))?;
            self.check_owners()?;
        }
        self.acknowledge(&finished)?;
        self.shared.finished.lock().drain(..finished.len());
        for id in &finished {
            self.held.remove(id);
        }
        Ok(())
    }

    /// Acks what is finished, and lets anyone claim the rest at once.
    fn leave(&mut self) -> Result<(), Problem> {
        self.confirm()?;
        Ok(self.set_idle(self.source.claim_after)?)
    }
}

fn entries(list: Value) -> RedisResult<Vec<Raw>> {
    let entries = Vec::<Value>::from_redis_value(list)?.into_iter();
    Ok(entries.map(Raw::from_redis_value).collect::<Result<_, _>>()?)
}
