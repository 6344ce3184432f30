//! A spout that other threads feed.

use std::marker::PhantomData;
use std::sync::mpsc;
use std::task::Waker;
use std::time::Duration;

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError};

use crate::{Context, Next, Out, Tuple, spout};

/// The receiving end of a channel that a [`Channel`] spout can read: crossbeam's or the standard
/// library's.
pub trait Receive<T>: 'static {
    /// The next message, or else [`Next::Idle`] or, once no sender is left, [`Next::Done`].
    #[doc(hidden)]
    fn next(&self) -> Result<T, Next>;

    /// Has `waker` woken whenever there is a message after one was sent on the result.
    #[doc(hidden)]
    fn watch(&self, _waker: &Waker) -> Option<Sender<()>> {
        None
    }
}

impl<T: 'static> Receive<T> for mpsc::Receiver<T> {
    fn next(&self) -> Result<T, Next> {
        self.try_recv()
            .map_err(|error| if error == mpsc::TryRecvError::Empty { Next::Idle } else { Next::Done })
    }
}

impl<T: Send + 'static> Receive<T> for Receiver<T> {
    fn next(&self) -> Result<T, Next> {
        self.try_recv().map_err(|error| if error == TryRecvError::Empty { Next::Idle } else { Next::Done })
    }

    fn watch(&self, waker: &Waker) -> Option<Sender<()>> {
        let (messages, waker) = (self.clone(), waker.clone());
        let (ask, asked) = crossbeam_channel::bounded(1);
        // It only looks, so a message that the spout never reads stays in the channel.
        let watcher = move || {
            while asked.recv().is_ok() {
                let mut select = Select::new();
                let message = select.recv(&messages);
                select.recv(&asked);
                // Answering a second request with a wake would bring a third, for ever.
                if select.ready() == message {
                    waker.wake_by_ref();
                }
            }
        };
        std::thread::Builder::new().name("channel".to_owned()).spawn(watcher).ok().map(|_| ask)
    }
}

/// Emits the tuples sent on a channel, and ends when every sender has been dropped.
///
/// A crossbeam receiver wakes it at once, and may be cloned into several tasks. A standard one is
/// polled every few milliseconds, and needs a [`Once`](crate::Once) to reach its task.
pub struct Channel<R, T> {
    receiver: R,
    watcher: Option<Sender<()>>,
    tuple: PhantomData<fn() -> T>,
}

impl<R: Receive<T>, T: Tuple> Channel<R, T> {
    /// Reads from `receiver`.
    pub fn new(receiver: R) -> Self {
        Self { receiver, watcher: None, tuple: PhantomData }
    }
}

#[spout(emits(T), retries, stateless, first_worker)]
impl<R: Receive<T>, T: Tuple + 'static> Channel<R, T> {
    fn open(&mut self, task: &Context) {
        if !task.is_simulated() {
            self.watcher = self.receiver.watch(task.waker());
        }
    }

    fn next_tuple(&mut self, out: &mut Out<Self>) -> Next {
        match (self.receiver.next(), &self.watcher) {
            (Ok(tuple), _) => out.emit(tuple),
            (Err(Next::Idle), Some(watcher)) => {
                // A request that is still waiting serves for this one too.
                let _ = watcher.try_send(());
                out.wake_after(Duration::MAX);
                return Next::Idle;
            }
            (Err(next), _) => return next,
        }
        Next::More
    }
}
