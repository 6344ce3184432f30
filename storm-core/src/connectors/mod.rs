//! Ready-made spouts and sinks. They use only the public API, as yours would.

mod channel;
mod collect;
mod file;
mod iter;
mod json;
#[cfg(feature = "kafka")]
pub mod kafka;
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
