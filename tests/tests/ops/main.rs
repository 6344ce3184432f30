//! Operating a topology: metrics, drawings, the command line and the live page.

#[cfg(feature = "ui")]
mod browser;
#[cfg(feature = "ui")]
mod chromium;
#[cfg(feature = "cli")]
mod cli;
mod graph;
mod jobs;
mod metrics;
#[cfg(feature = "ui")]
mod server;
