//! Storm's multilang protocol, both ways: components in other languages in a `topology!`, and Rust
//! components in a Java topology.

mod bolt;
mod child;
pub mod codec;
mod serve;
mod spout;

pub use bolt::ShellBolt;
pub use child::Shell;
pub use serve::{serve_bolt, serve_spout};
pub use spout::ShellSpout;
