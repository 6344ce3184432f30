//! Topologies on several workers, over real sockets: as threads of this process, and as processes.

mod losses;
mod mail;
mod processes;
mod steering;
mod strangers;
mod support;
