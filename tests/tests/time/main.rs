//! Event time, windows, joins, rankings and combiners.

mod batch;
mod combine;
mod common;
mod freeing;
mod joins;
mod properties;
mod top;
mod watermarks;
mod windows;
