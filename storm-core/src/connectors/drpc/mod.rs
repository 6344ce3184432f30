//! Distributed RPC: a request enters at a spout, and its caller waits for the topology's answer.
//!
//! A request is a tuple tree, so it travels with its tuples unasked. The answer goes back to the
//! spout, and reaches the caller only if the whole tree succeeds.

mod components;
mod hub;
mod pull;
mod routes;

pub use components::{Answer, PerRequest, Request, Requests};
pub use hub::{Drpc, DrpcError};
pub use routes::DrpcServer;
