//! Ready-made spouts and sinks. They use only the public API, as yours would.

mod channel;
mod collect;
#[cfg(feature = "drpc")]
pub mod drpc;
mod file;
mod iter;
mod json;
#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "multilang")]
pub mod multilang;
mod print;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(any(feature = "kafka", feature = "redis"))]
mod remote;

pub use channel::{Channel, Receive};
pub use collect::{Collect, Collector};
pub use file::*;
pub use iter::{Item, Iter};
pub use print::Print;
