//! Where checkpoints are kept.

mod directory;
mod format;
mod json;

use std::sync::Arc;

use parking_lot::Mutex;

use super::Error;
use super::snapshot::Snapshot;
use crate::topology::Topology;
pub use json::print_snapshot;

pub(crate) trait Store: Send + Sync {
    /// The newest whole snapshot, if there is one.
    fn load(&self) -> Result<Option<Snapshot>, Error>;
    /// No snapshot here, whole or not, has a higher number.
    fn last_number(&self) -> Result<u64, Error>;
    /// Makes a snapshot durable: all of it or, after a crash, none.
    fn save(&self, snapshot: &Snapshot) -> Result<(), Error>;
}

/// The store of a topology's state directory, if it has one.
pub(crate) fn open(topology: &Topology) -> Result<Option<Arc<dyn Store>>, Error> {
    match &topology.settings.state_dir {
        Some(path) => Ok(Some(Arc::new(directory::Directory::open(path, topology)?))),
        None => Ok(None),
    }
}

/// As [`open`], for a worker that replaces one which may be frozen with the directory locked.
#[cfg(feature = "cluster")]
pub(crate) fn take_over(topology: &Topology) -> Result<Option<Arc<dyn Store>>, Error> {
    let Some(path) = &topology.settings.state_dir else { return Ok(None) };
    // The first try fails if the other completes a checkpoint meanwhile, which it can do only once.
    let open = || directory::Directory::open_as(path, topology, true);
    Ok(Some(Arc::new(open().or_else(|_| open())?)))
}

/// Keeps the last snapshot in memory, for simulated runs.
#[derive(Default)]
pub(crate) struct Memory(Mutex<Option<Snapshot>>);

impl Store for Memory {
    fn load(&self) -> Result<Option<Snapshot>, Error> {
        Ok(self.0.lock().clone())
    }

    fn last_number(&self) -> Result<u64, Error> {
        Ok(self.0.lock().as_ref().map_or(0, |snapshot| snapshot.number))
    }

    fn save(&self, snapshot: &Snapshot) -> Result<(), Error> {
        *self.0.lock() = Some(snapshot.clone());
        Ok(())
    }
}
