//! SIGINT and SIGTERM: the first drains every run, and the second aborts them.
//!
//! A handler cannot be taken away again, so one thread listens for the rest of the process, and
//! while nothing runs it lets a signal do what it would have done.

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::{Error, Handle};

static LISTENERS: Mutex<Vec<Weak<Listener>>> = Mutex::new(Vec::new());

/// One run's claim on signals: whether one has come, and what steers the run once it has started.
#[derive(Default)]
pub(super) struct Listener(Mutex<(bool, Option<Handle>)>);

pub(super) fn listen() -> Result<Arc<Listener>, Error> {
    static THREAD: OnceLock<std::io::Result<()>> = OnceLock::new();
    let listener = Arc::default();
    LISTENERS.lock().push(Arc::downgrade(&listener));
    let thread = THREAD.get_or_init(|| {
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let thread = std::thread::Builder::new().name("signals".to_owned());
        thread.spawn(move || signals.forever().for_each(deliver)).map(drop)
    });
    thread.as_ref().map_err(|error| Error::System(format!("cannot listen for signals: {error}")))?;
    Ok(listener)
}

fn deliver(signal: i32) {
    let listeners: Vec<_> = LISTENERS.lock().iter().filter_map(Weak::upgrade).collect();
    if listeners.iter().filter(|listener| listener.hear()).count() == 0 {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}

impl Listener {
    /// The run has started.
    pub(super) fn steer(&self, handle: &Handle) {
        let (heard, steering) = &mut *self.0.lock();
        *steering = Some(handle.clone());
        if *heard {
            handle.stop();
        }
    }

    /// Says whether it could act: a run that has not started cannot be aborted.
    fn hear(&self) -> bool {
        let (heard, handle) = &mut *self.0.lock();
        if std::mem::replace(heard, true) {
            return handle.as_ref().map(Handle::abort).is_some();
        }
        handle.iter().for_each(Handle::stop);
        tracing::info!("draining; a second signal stops at once");
        true
    }
}
