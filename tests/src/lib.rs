//! Components that the tests use from a second crate.
