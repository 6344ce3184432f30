//! How topologies behave when they run: on threads, and under the test kit.

mod kit;
mod parts;
