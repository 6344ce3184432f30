//! Where requests wait between their callers and the spouts that serve them.
//!
//! A request is here exactly as long as its caller's [`Ticket`] lives, so one that passes its
//! deadline, or whose caller hangs up, leaves nothing behind.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Why a request got no answer. Over HTTP, each has Storm's name and status.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DrpcError {
    /// A bolt failed it (400).
    #[error("{0}")]
    Failed(String),
    /// There is no function of this name (404).
    #[error("there is no function `{0}`")]
    Unknown(String),
    /// Its arguments are longer than this many bytes (413).
    #[error("the arguments are longer than {0} bytes")]
    TooLarge(usize),
    /// The topology gave it no answer, or several (500).
    #[error("{0}")]
    Internal(String),
    /// Too many are waiting, or the topology is stopping (503).
    #[error("{0}")]
    Unavailable(String),
    /// Its deadline passed (504).
    #[error("no answer came within {0:?}")]
    Timeout(Duration),
}

pub(super) type Outcome = Result<String, DrpcError>;

#[derive(Default)]
struct Function {
    /// The requests that no spout has, oldest first.
    queue: BTreeMap<u64, Arc<str>>,
    /// Of those who found it empty, by a key of their own.
    wakers: HashMap<u64, Waker>,
}

struct Waiting {
    function: String,
    args: Arc<str>,
    answer: Box<dyn FnOnce(Outcome) + Send>,
}

#[derive(Default)]
struct State {
    next: u64,
    functions: HashMap<String, Function>,
    waiting: HashMap<u64, Waiting>,
}

/// A set of functions that topologies serve. Clones share it.
///
/// Give one to the topology for its [`Requests`](super::Requests) spouts, and then [`call`](Self::call) it, or
/// [`listen`](Self::listen) for HTTP.
#[derive(Clone)]
#[must_use]
pub struct Drpc {
    state: Arc<Mutex<State>>,
    pub(super) deadline: Duration,
    pub(super) max_size: usize,
    max_waiting: usize,
}

/// A caller's claim on its request.
pub(super) struct Ticket<'a>(&'a Drpc, u64);

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let state = &mut *self.0.state.lock();
        if let Some(function) =
            state.waiting.remove(&self.1).and_then(|gone| state.functions.get_mut(&gone.function))
        {
            function.queue.remove(&self.1);
        }
    }
}

/// A place among those who take a function's requests.
pub(super) struct Taker {
    drpc: Drpc,
    function: String,
    key: u64,
}

impl Taker {
    /// The oldest request. If there is none, `waker` is woken when one comes.
    pub(super) fn take(&self, waker: &Waker) -> Option<(u64, Arc<str>)> {
        let mut state = self.drpc.state.lock();
        let function = state.functions.get_mut(&self.function)?;
        function.queue.pop_first().or_else(|| {
            function.wakers.insert(self.key, waker.clone());
            None
        })
    }
}

impl Drop for Taker {
    fn drop(&mut self) {
        self.drpc
            .state
            .lock()
            .functions
            .get_mut(&self.function)
            .map(|function| function.wakers.remove(&self.key));
    }
}

impl Drpc {
    /// Offers functions of these names.
    pub fn new(functions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let functions = functions.into_iter().map(|name| (name.into(), Function::default())).collect();
        // Ids start at random, so that an answer meant for an earlier server finds no request here.
        let next = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) >> 12;
        let state = Arc::new(Mutex::new(State { next, functions, waiting: HashMap::new() }));
        Self { state, deadline: Duration::from_secs(30), max_size: 1 << 20, max_waiting: 10_000 }
    }

    /// How long a caller waits. The default is 30 s.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// The longest arguments, in bytes. The default is 1 MiB.
    pub fn max_size(self, max_size: usize) -> Self {
        Self { max_size, ..self }
    }

    /// How many requests may be unanswered before more are refused. The default is 10,000.
    pub fn max_waiting(self, max_waiting: usize) -> Self {
        Self { max_waiting, ..self }
    }

    /// Calls a function, and waits for its answer.
    ///
    /// # Errors
    /// The request is refused, fails, or passes its deadline.
    pub fn call(&self, function: &str, args: &str) -> Result<String, DrpcError> {
        let (sender, answer) = crossbeam_channel::bounded(1);
        let _ticket = self.submit(function, args, move |outcome| drop(sender.send(outcome)))?;
        answer.recv_timeout(self.deadline).unwrap_or(Err(DrpcError::Timeout(self.deadline)))
    }

    pub(super) fn submit(
        &self,
        function: &str,
        args: &str,
        answer: impl FnOnce(Outcome) + Send + 'static,
    ) -> Result<Ticket<'_>, DrpcError> {
        let mut state = self.state.lock();
        if !state.functions.contains_key(function) {
            return Err(DrpcError::Unknown(function.to_owned()));
        } else if args.len() > self.max_size {
            return Err(DrpcError::TooLarge(self.max_size));
        } else if state.waiting.len() >= self.max_waiting {
            return Err(DrpcError::Unavailable(format!("{} requests are waiting already", self.max_waiting)));
        }
        state.next += 1;
        let id = state.next;
        state.waiting.insert(
            id,
            Waiting { function: function.to_owned(), args: args.into(), answer: Box::new(answer) },
        );
        drop(state);
        self.enqueue(id);
        Ok(Ticket(self, id))
    }

    /// Offers a waiting request to spouts: at first, or when one gives it back.
    pub(super) fn enqueue(&self, id: u64) {
        let state = &mut *self.state.lock();
        if let Some(request) = state.waiting.get(&id)
            && let Some(function) = state.functions.get_mut(&request.function)
        {
            function.queue.insert(id, Arc::clone(&request.args));
            function.wakers.drain().for_each(|(_, waker)| waker.wake());
        }
    }

    pub(super) fn taker(&self, function: &str) -> Result<Taker, DrpcError> {
        let mut state = self.state.lock();
        if !state.functions.contains_key(function) {
            return Err(DrpcError::Unknown(function.to_owned()));
        }
        state.next += 1;
        Ok(Taker { drpc: self.clone(), function: function.to_owned(), key: state.next })
    }

    /// Answers a request, if its caller still waits.
    pub(super) fn finish(&self, id: u64, outcome: Outcome) {
        let request = self.state.lock().waiting.remove(&id);
        if let Some(request) = request {
            (request.answer)(outcome);
        }
    }
}
