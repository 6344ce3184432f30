//! How topologies behave when they run: on threads, and under the test kit.

mod connectors;
mod exactness;
mod failures;
mod fields;
mod flow;
mod graphs;
mod groupings;
mod keys;
mod kit;
mod lifecycle;
mod parts;
mod rebalance;
mod retries;
mod routes;
mod rows;
mod siblings;
mod stopping;
mod tasks;
mod tracking;
mod trees;
