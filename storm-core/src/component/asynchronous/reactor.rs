//! The tokio runtime whose timers, sockets and spawned tasks `async` handlers use.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

/// One for the process, so that a client which tasks share outlives any of them, and a rollback.
static SHARED: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("tokio").enable_all().build());

pub(super) struct Reactor {
    handle: Handle,
    /// Under a test: a runtime that runs only when told to, and the test's time that it has reached.
    paused: Option<(Runtime, Duration)>,
}

impl Reactor {
    pub(super) fn new(simulated: bool, now: Duration) -> Result<Self, String> {
        let refuse = |error: &std::io::Error| format!("cannot start tokio: {error}");
        if !simulated {
            return Ok(Self { handle: SHARED.as_ref().map_err(refuse)?.handle().clone(), paused: None });
        }
        let runtime = Builder::new_current_thread().enable_all().start_paused(true).build();
        let runtime = runtime.map_err(|error| refuse(&error))?;
        Ok(Self { handle: runtime.handle().clone(), paused: Some((runtime, now)) })
    }

    pub(super) fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Its handle. Under a test, its clock is first moved on to `now` and its sockets are polled.
    pub(super) fn at(&mut self, now: Duration) -> Handle {
        if let Some((runtime, reached)) = &mut self.paused {
            let time = now.saturating_sub(std::mem::replace(reached, now));
            let advance = || runtime.block_on(tokio::time::advance(time));
            // A test that is itself `async` may not block its thread on another runtime.
            if Handle::try_current().is_ok() {
                std::thread::scope(|scope| drop(scope.spawn(advance)));
            } else {
                advance();
            }
        }
        self.handle.clone()
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        if let Some((runtime, _)) = self.paused.take() {
            runtime.shutdown_background();
        }
    }
}
