//! Operating a topology: metrics, drawings, the command line and the live page.

#[cfg(feature = "cli")]
mod cli;
mod graph;
mod jobs;
mod metrics;
