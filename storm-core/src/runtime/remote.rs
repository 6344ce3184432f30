//! Where mail leaves the process.
//!
//! A worker of a cluster plans the whole topology and has a port for every executor, but runs only
//! its own. The ports of the others hand their mail to a [`Remote`].

use std::sync::Arc;

use super::generation::Generation;
use super::mail::{Control, Envelope};

/// The way to the executors of another worker, for one generation. No method waits for the far side.
pub(crate) trait Remote: Send + Sync {
    /// Comes before any mail.
    fn attach(&self, generation: &Arc<Generation>);
    /// Keeps the envelope, and so its credit, until executor `to` has dropped its copy.
    fn deliver(&self, to: usize, envelope: Envelope);
    fn tell(&self, to: usize, control: Control);
}
