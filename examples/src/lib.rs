//! Code that the example programs share.

pub mod in_order;
