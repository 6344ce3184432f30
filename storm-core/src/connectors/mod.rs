//! Ready-made spouts and sinks. They use only the public API, as yours would.

mod channel;
mod collect;
mod file;
mod iter;
mod json;
mod print;

pub use channel::{Channel, Receive};
pub use collect::{Collect, Collector};
pub use file::*;
pub use iter::{Item, Iter};
pub use print::Print;
