//! The spout that requests enter by, the bolt that answers them, and state per request between.

use std::collections::HashMap;
use std::time::Duration;

use super::hub::{Drpc, DrpcError, Taker};
use super::pull::{Pulling, Server, UNTAKEN};
use crate::{Component, Context, Failure, FailureKind, Next, Out, Tree, bolt, spout, tuple};

/// A call of a DRPC function.
#[tuple]
pub struct Request {
    /// The caller's arguments.
    pub args: &str,
}

/// Emits a [`Request`] for each call of one function, and seals its tree. A request that fails is
/// not tried again: its caller is told why.
pub struct Requests {
    drpc: Drpc,
    function: String,
    server: Option<Server>,
    taker: Option<Taker>,
    pulling: Option<Pulling>,
    running: HashMap<u64, Tree>,
}

impl Requests {
    /// Serves a function of a [`Drpc`] in this process.
    pub fn new(drpc: &Drpc, function: &str) -> Self {
        Self {
            drpc: drpc.clone(),
            function: function.to_owned(),
            server: None,
            taker: None,
            pulling: None,
            running: HashMap::new(),
        }
    }

    /// Serves a function of the server that [stands alone](Drpc::stand_alone) at `HOST:PORT`, along
    /// with any other topologies that pull it.
    pub fn pull(address: &str, token: Option<&str>, function: &str) -> Self {
        // The server has limits of its own.
        let local = Drpc::new([function]).max_size(usize::MAX).deadline(Duration::from_secs(600));
        Self { server: Some(Server::new(address, token)), ..Self::new(&local, function) }
    }
}

#[spout(emits(Request), stateless, sees_task)]
impl Requests {
    fn open(&mut self) -> Result<(), String> {
        self.taker = Some(self.drpc.taker(&self.function).map_err(|error| error.to_string())?);
        self.server.as_ref().map_or(Ok(()), |server| server.check(&self.function))
    }

    fn activate(&mut self) -> std::io::Result<()> {
        self.pulling =
            self.server.as_ref().map(|server| server.pull(&self.function, &self.drpc)).transpose()?;
        Ok(())
    }

    /// Gives what it has pulled and not emitted back to the server.
    fn deactivate(&mut self, task: &Context) {
        if let (Some(_), Some(taker)) = (self.pulling.take().map(drop), &self.taker) {
            while let Some((id, _)) = taker.take(task.waker()) {
                self.drpc.finish(id, Err(DrpcError::Unavailable(UNTAKEN.to_owned())));
            }
        }
    }

    fn next_tuple(&mut self, task: &Context, out: &mut Out<Self>) -> Next {
        let Some((id, args)) = self.taker.as_ref().and_then(|taker| taker.take(task.waker())) else {
            out.wake_after(Duration::MAX);
            return Next::Idle;
        };
        let mut out = out.with_id(id);
        out.emit(Request { args: &args });
        out.seal();
        self.running.extend(out.trees().map(|tree| (id, tree)));
        Next::More
    }

    fn ack(&mut self, id: u64, out: &mut Out<Self>) {
        let mut answers = self.running.remove(&id).map(|tree| out.take_replies(tree)).unwrap_or_default();
        let outcome = match answers.len() {
            1 => Ok(answers.remove(0)),
            count => {
                Err(DrpcError::Internal(format!("the topology gave {count} answers, where one is needed")))
            }
        };
        self.drpc.finish(id, outcome);
    }

    fn fail(&mut self, id: u64, why: Failure, task: &Context) {
        self.running.remove(&id);
        let error = match why.kind {
            FailureKind::Timeout => DrpcError::Timeout(task.tuple_timeout()),
            FailureKind::RolledBack => DrpcError::Unavailable(why.to_string()),
            _ => DrpcError::Failed(why.to_string()),
        };
        self.drpc.finish(id, Err(error));
    }

    fn close(&mut self, task: &Context) {
        self.deactivate(task);
        for (id, _) in self.running.drain() {
            self.drpc.finish(id, Err(DrpcError::Unavailable("the topology is stopping".to_owned())));
        }
    }
}

/// Answers the request that its input belongs to with the input's `result`.
pub struct Answer;

#[bolt]
impl Answer {
    fn execute(&mut self, result: &str, out: &mut Out<Self>) {
        out.reply(result);
    }
}

/// A bolt's state for each request that is running: fill it in `execute`, and take it in `gathered`,
/// which runs for every request however it ends.
#[derive(Debug, Default)]
pub struct PerRequest<S>(HashMap<Tree, S>);

impl<S: Default> PerRequest<S> {
    /// The state of the request that the input being handled belongs to.
    ///
    /// # Panics
    /// The input belongs to no request, or to several.
    pub fn get<C: Component>(&mut self, out: &Out<C>) -> &mut S {
        self.0.entry(only_tree(out)).or_default()
    }

    /// Removes that state, which is the default if the request brought this task no tuple.
    ///
    /// # Panics
    /// As [`get`](Self::get).
    pub fn take<C: Component>(&mut self, out: &Out<C>) -> S {
        self.0.remove(&only_tree(out)).unwrap_or_default()
    }

    /// Whether no request has state here.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn only_tree<C: Component>(out: &Out<C>) -> Tree {
    let mut trees = out.trees();
    trees
        .next()
        .filter(|_| trees.next().is_none())
        .expect("state per request needs an input of exactly one request")
}
