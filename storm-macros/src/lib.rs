//! The macros of storm-core.
