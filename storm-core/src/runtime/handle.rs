//! Running a topology, and steering it while it runs.

use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_utils::sync::Parker;

use super::generation::Run;
use super::mail::{Event, Request};
use super::supervisor::Supervisor;
use super::threads::Overseer;
use super::{Error, Summary, store, threads};
use crate::topology::Topology;

impl Topology {
    fn supervisor(self) -> Result<(Supervisor, Parker), Error> {
        let (parker, store) = (Parker::new(), store::open(&self)?);
        Ok((Supervisor::new(self, store, parker.unparker().clone(), false)?, parker))
    }

    /// Runs until every spout is done and all that they emitted has been processed.
    ///
    /// # Errors
    /// The topology has a mistake, a task panics, a tuple fails and nothing can take it back, or
    /// the state directory cannot be used.
    pub fn run(self) -> Result<Summary, Error> {
        let (supervisor, parker) = self.supervisor()?;
        threads::supervise(supervisor, &parker)
    }

    /// Starts running in the background.
    ///
    /// # Errors
    /// The topology has a mistake, or the state directory cannot be used.
    pub fn start(self) -> Result<Running, Error> {
        let (supervisor, parker) = self.supervisor()?;
        Running::spawn(supervisor, parker)
    }
}

/// Steers a running topology from any thread. Once the run has ended, requests do nothing.
#[derive(Clone)]
pub struct Handle {
    pub(crate) run: Arc<Run>,
}

impl Handle {
    fn request(&self, request: Request) {
        self.run.events.send(Event::Request(request));
    }

    /// Stops reading, then drains, flushes and commits. With checkpoints it takes one and skips
    /// `finish`. If that outlasts the drain timeout, the run is aborted.
    pub fn stop(&self) {
        self.request(Request::Stop);
    }

    /// Stops at once. The run returns [`Error::Unfinished`].
    pub fn abort(&self) {
        self.request(Request::Abort);
    }

    /// Stops polling the spouts. What is in flight goes on, and so do acks.
    pub fn deactivate(&self) {
        self.request(Request::Activate(false));
    }

    /// Polls the spouts again.
    pub fn activate(&self) {
        self.request(Request::Activate(true));
    }

    /// What the run has done so far.
    pub fn summary(&self) -> Summary {
        self.run.counters.summary(&self.run.plan(), false)
    }
}

/// A topology that runs in the background. Dropping it stops the run and waits for it.
#[must_use = "dropping it stops the run: call `wait`"]
pub struct Running {
    handle: Handle,
    thread: Option<JoinHandle<Result<Summary, Error>>>,
}

impl Running {
    pub(crate) fn spawn(overseer: impl Overseer + Send + 'static, parker: Parker) -> Result<Self, Error> {
        let handle = Handle { run: Arc::clone(overseer.run()) };
        let thread = threads::spawn("supervisor".to_owned(), move || threads::supervise(overseer, &parker))?;
        Ok(Self { handle, thread: Some(thread) })
    }

    /// What steers the run.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Whether the run has ended, so that [`wait`](Self::wait) returns at once.
    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for the run to end.
    ///
    /// # Errors
    /// As [`Topology::run`], or the run was aborted.
    pub fn wait(mut self) -> Result<Summary, Error> {
        let thread = self.thread.take().expect("only `wait` and `drop` take the thread");
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Asks the run to [stop](Handle::stop), and waits for it.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub fn stop(self) -> Result<Summary, Error> {
        self.handle.stop();
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            if std::thread::panicking() {
                self.handle.abort()
            } else {
                self.handle.stop()
            }
            if let Ok(Err(error)) = thread.join() {
                tracing::error!("{error}");
            }
        }
    }
}
